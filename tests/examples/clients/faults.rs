//! What every library does when Redis is in trouble. All go through each fault together. This uses
//! the ids from 50.

use super::app::{App, each};
use testkit::{Client, Cluster, wait_until};

/// Enough ids to reach every node of a cluster.
const SPREAD: [u32; 16] = [80, 81, 82, 83, 84, 85, 86, 87, 88, 89, 90, 91, 92, 93, 94, 95];

/// A row that was loaded is served even if it cannot be stored.
pub fn full_memory(apps: &mut [App], redis: &mut Client) {
    let calls: Vec<_> = apps.iter_mut().map(|app| app.expect("get 1000 50", "load 50")).collect();
    redis.ok("CONFIG SET maxmemory 1");
    for (app, call) in apps.iter_mut().zip(calls) {
        app.answer(call, "rows 50=unstored", "found 50=unstored");
        assert_eq!(app.on(50, "MGET KEY"), "nil");
    }
    redis.ok("CONFIG SET maxmemory 0");
}

/// Hits go on while the primary refuses writes with `code`. Needs the rows of `calls::all`.
pub fn refused_writes(apps: &mut [App], code: &str) {
    each(apps, |app| {
        app.expect("get 1000 1", "found 1=Zoë");
        app.expect("get_many 1000 1 3 10", "found 1=Zoë 3= 10=a");
        app.expect("get 1000 51", &format!("later {code}"));
        app.expect("get_many 1000 1 51", &format!("later {code}"));
        app.expect("insert 1000 52", &format!("error {code}")); // with no commit
        app.expect("invalidate 1000 1", &format!("error {code}"));
    });
}

pub fn outage(apps: &mut [App]) {
    each(apps, |app| {
        app.expect("get 1000 1", "later");
        app.expect("get_many 1000 1 2 3", "later");
        app.expect("invalidate 1000 1", "error");
    });
}

/// Caches rows that `after_failover` then changes.
pub fn before_failover(apps: &mut [App], row: &str) {
    each(apps, |app| {
        // A client may send a command twice, and so take a lease that nobody will report on.
        app.configure("lease-ms 2000");
        app.read_eventually(&SPREAD, row);
    });
}

/// Reads find the new primary, with no wrong answer on the way, and so do writes.
pub fn after_failover(apps: &mut [App], old_row: &str, new_row: &str) {
    each(apps, |app| {
        app.read_eventually(&SPREAD, old_row);
        for id in SPREAD {
            app.write_eventually(&format!("{} 1000 {id}", ["add", "invalidate"][id as usize % 2]));
        }
        app.read_eventually(&SPREAD, new_row);
    });
}

/// While the slot of 60 moves, key by key, a guard command with a missing key gets TRYAGAIN.
pub fn slot_move(apps: &mut [App], cluster: &Cluster) {
    let beside = |app: &App, from: u32| {
        (from..).find(|&id| app.filter(id) == app.filter(60)).expect("a shared shard")
    };
    each(apps, |app| {
        app.load(60, "cached");
        app.load(beside(app, 61), "old");
    });
    let moves: Vec<_> = apps.iter().map(|app| cluster.begin_move(&app.filter(60))).collect();
    each(apps, |app| {
        let changed = beside(app, 61);
        app.expect("get 1000 60", "found 60=cached");
        app.expect(&format!("invalidate 1000 {changed}"), "done");
        app.expect(&format!("get 30 {changed}"), "later");
    });
    let begin = |app: &mut App| {
        let read = format!("get_many 60000 1 60 {}", beside(app, 61));
        (app.driver.begin(&read), app.driver.begin(&format!("add 60000 {}", beside(app, 200))))
    };
    let calls: Vec<_> = apps.iter_mut().map(begin).collect();
    moves.iter().for_each(|slot| slot.move_keys());
    each(apps, |app| {
        app.expect("get 60000 60", "found 60=cached"); // by ASK
        // This outlasts the client's own retries, so the calls above have met the move too.
        app.expect(&format!("get 30 {}", beside(app, 61)), "later");
    });
    moves.into_iter().for_each(|slot| slot.finish());
    for (app, (read, add)) in apps.iter_mut().zip(calls) {
        let (id, added) = (beside(app, 61), beside(app, 200));
        app.expect_next(add, "done");
        app.expect_next(read, &format!("load {id}"));
        app.answer(read, &format!("rows {id}=new"), &format!("found 1=Zoë 60=cached {id}=new"));
        assert_eq!(app.on(added, "PBF.EXISTS FILTER ITEM"), "1");
    }
}

/// Makes the next save fail, after which the server refuses writes.
pub fn fail_a_save(redis: &mut Client, dir: &std::path::Path) {
    std::fs::create_dir(dir.join("dump.rdb")).expect("a folder in the file's place");
    redis.send(&testkit::cmd!("CONFIG", "SET", "save", "3600 1"));
    redis.run("BGSAVE");
    wait_until("the save has failed", || redis.run("PING").starts_with("MISCONF"));
}
