//! The guard on a server that is at `maxmemory`.

use testkit::guard::*;
use testkit::{Server, cmd, wait_until};

#[test]
fn with_nothing_left_to_evict_misses_are_shed_and_the_advice_says_why() {
    for size in [10, 1000] {
        let server = Server::with("--maxmemory 8mb --maxmemory-policy volatile-lru");
        let mut guard = Guard::enforcing(&server, "");
        guard.run("DEBUG POPULATE 4000 bulk 1000");
        let value = vec![b'x'; size];
        let mut keys = 0..;
        while guard.send(&cmd!("SET", keys.next(), value)).text() == "OK" {}
        let words: Vec<String> = (0..900).map(|_| guard.word(1)).collect();
        assert_eq!(words.iter().filter(|word| *word == "SHED").count(), 900);
        assert_has(&guard.stat("advice"), "maxmemory with nothing that it may evict");
        assert_eq!(guard.total("memory_full"), 1);

        guard.pipeline((0..1000).map(|key| format!("DEL bulk:{key}")));
        guard.cache(1, "row");
        assert_eq!(guard.stat("advice"), "");
    }
}

#[test]
fn parked_callers_stay_under_a_twentieth_of_maxmemory() {
    let server = Server::with("--maxmemory 21000000 --maxmemory-policy allkeys-lru");
    let mut loader = Guard::enforcing(&server, LONG_LEASE);
    // Those that were answered, timed out or left have given their places back.
    for (id, ending) in [(1, "fill"), (2, "hang up"), (3, "fill")] {
        let token = loader.miss(id);
        loader.pipeline([line("GET", id, "BLOCK 1")]);
        let busy = loader.count("busy");
        let mut waiters: Vec<Guard> = (0..50).map(|_| Guard::on(&server)).collect();
        waiters.iter_mut().for_each(|waiter| waiter.post(&line("GET", id, "BLOCK 0")));
        wait_until("the rest have been answered", || loader.count("busy") >= busy + 20);
        assert_eq!(loader.info::<u32>("clients", "blocked_clients"), 30);
        if ending == "fill" {
            loader.set(id, &token, "row");
            let answers: Vec<String> = waiters.iter_mut().map(Guard::receive).collect();
            assert_eq!((tally(&answers, "HIT"), tally(&answers, "BUSY")), (30, 20));
        }
        drop(waiters);
        wait_until("they have left", || loader.info::<u32>("clients", "connected_clients") == 1);
    }
}

#[test]
fn memory_usage_counts_the_log_and_the_loads() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, LONG_LEASE);
    let usage = |guard: &mut Guard| guard.get::<u64>("MEMORY USAGE f");
    let before = usage(&mut guard);
    (0..128).for_each(|id| _ = guard.run(&format!("GUARD.SET f {id:01000} k void row")));
    let with_log = usage(&mut guard);
    assert_within(with_log - before, 128_000..=140_000);
    assert_eq!(tally(&guard.read_all(0..1000), "MISS"), 1000);
    assert_within(usage(&mut guard) - with_log, 50_000..=150_000);
}
