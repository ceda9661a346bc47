//! Whole pages, slow databases, outages and hot rows. The timelines have the exact figures.

use std::collections::VecDeque;
use std::time::{Duration, Instant};
use testkit::guard::*;
use testkit::{Server, wait_until};

fn page(guard: &mut Guard, ids: impl Iterator<Item = u32>) -> Vec<String> {
    let pairs = Vec::from_iter(ids.map(|id| format!("{id} k:{id}"))).join(" ");
    let answers: Vec<redis::Value> = guard.get(&format!("GUARD.MGET f {pairs}"));
    answers.into_iter().map(|answer| testkit::Reply(answer).text()).collect()
}

#[test]
fn cold_pages_take_two_round_trips_and_one_place_each() {
    let server = Server::start();
    let replica = server.replica("");
    let mut guard = Guard::enforcing(&server, &format!("max-loads 20 {LONG_LEASE}"));
    let answers: Vec<String> = (0..8).flat_map(|n| page(&mut guard, n * 50..n * 50 + 50)).collect();
    assert_eq!((tally(&answers, "MISS"), guard.count("loads_in_flight")), (400, 8));
    let fill = |(id, it): (u32, &String)| line("SET", id, &format!("{} row", payload("MISS", it)));
    assert!(guard.pipeline((0..350).zip(&answers).map(fill)).iter().all(|reply| reply == "1"));
    assert_eq!(guard.count("loads_in_flight"), 1);
    assert_eq!(tally(&page(&mut guard, 0..50), "HIT"), 50);
    replica.catch_up_with(&server);
    assert_eq!(replica.client().run("DEBUG DIGEST"), guard.run("DEBUG DIGEST"));
}

#[test]
fn a_page_gives_every_answer_and_a_repeated_key_the_same_one() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, &format!("item-format int item-min 1 {LONG_LEASE}"));
    guard.cache(1, "row");
    guard.cache_null(2);
    guard.miss(3);
    let answers = page(&mut guard, [0, 1, 2, 3, 4, ABSENT].repeat(2).into_iter());
    let words: Vec<&str> = answers.iter().map(|answer| split(answer).0).collect();
    assert_eq!(words[..6], ["INVALID", "HIT", "NULL", "BUSY", "MISS", "BLOCKED"]);
    assert_eq!(answers[..6], answers[6..]);

    guard.run("RPUSH k:5 a");
    let reply = guard.run("GUARD.MGET f 5 k:5 1 k:1");
    assert!(reply.starts_with("WRONGTYPE") && reply.ends_with("HIT row"), "{reply}");
    let before = guard.fingerprint();
    for (rest, error) in
        [("7", "number"), ("7 f", "different keys"), (&format!("7 {:02000}", 7), "longer")]
    {
        assert_has(&guard.run(&format!("GUARD.MGET f 6 k:6 {rest}")), error);
    }
    assert_eq!(guard.fingerprint(), before);
}

/// Cold reads in front of a database that is no more than a list of when each query will end.
struct Shop {
    guard: Guard,
    filters: u32,
    /// Each query's end, and its fill.
    queries: VecDeque<(Instant, String)>,
    began: Instant,
    reads: u32,
    shed: u32,
}

impl Shop {
    fn open(server: &Server, filters: u32) -> Self {
        let mut guard = Guard::on(server);
        (0..filters).for_each(|filter| guard.ok(&format!("PBF.RESERVE f{filter} 0.01 100000")));
        Self { guard, filters, queries: VecDeque::new(), began: Instant::now(), reads: 0, shed: 0 }
    }

    /// Keeps up 200 reads a second, on queries of `query_ms` that have `pool` connections.
    fn step(&mut self, query_ms: u64, pool: usize) {
        let now = Instant::now();
        while let Some((_, fill)) = self.queries.front().filter(|(end, _)| *end <= now) {
            self.guard.run(fill);
            self.queries.pop_front();
        }
        while u128::from(self.reads) * 5 < self.began.elapsed().as_millis() {
            self.reads += 1;
            let names = format!("f{} {1} k:{1}", self.reads % self.filters, self.reads);
            let answer = self.guard.run(&format!("GUARD.GET {names}"));
            if split(&answer).0 == "SHED" {
                self.shed += 1;
                continue;
            }
            let ahead = self.queries.len().checked_sub(pool).map(|place| self.queries[place].0);
            let end = ahead.unwrap_or(now).max(now) + Duration::from_millis(query_ms);
            self.queries
                .push_back((end, format!("GUARD.SET {names} {} row", payload("MISS", &answer))));
        }
    }
}

#[test]
fn a_slow_database_keeps_a_short_queue_under_one_filter_or_twenty() {
    for filters in [1, 20] {
        let server = Server::start();
        let mut shop = Shop::open(&server, filters);
        // Fewer than a hundred queries are under a second of work, and 16 keep it 80% busy.
        let mut good_from = 0;
        wait_until("the queue has been short for 400 reads", || {
            shop.step(200, 20);
            if shop.shed == 0 || !(16..100).contains(&shop.queries.len()) {
                good_from = shop.reads;
            }
            shop.reads - good_from >= 400
        });
        assert!(shop.guard.total("filters_slow") >= 1);
        let advice = |filter| shop.guard.map(&format!("GUARD.STATS f{filter}")).remove("advice");
        assert_has(&String::from_iter((0..filters).filter_map(advice)), "The database is slow");
    }
}

#[test]
fn slow_queries_that_do_not_queue_are_served() {
    let server = Server::start();
    let mut shop = Shop::open(&server, 1);
    let (mut shed, mut good_from) = (0, 0);
    wait_until("nothing has been shed for 1,000 reads", || {
        shop.step(2000, usize::MAX);
        if std::mem::replace(&mut shed, shop.shed) < shop.shed {
            good_from = shop.reads;
        }
        shop.reads - good_from >= 1000
    });
}

#[test]
fn one_reader_refreshes_a_hot_key_while_the_others_hit() {
    let server = Server::start();
    let replica = server.replica("");
    let mut guard = Guard::enforcing(&server, LONG_LEASE);
    let token = guard.miss(1);
    guard.let_pass(1500);
    guard.set(1, &token, "old");
    assert_eq!(guard.read(1), "HIT old");
    let steps =
        ["MULTI", "PEXPIRE k:1 2999", "GUARD.GET f 1 k:1", "GUARD.GET f 1 k:1", "MGET k:1", "EXEC"];
    let reply = guard.pipeline(steps.map(String::from)).remove(5);
    let token = reply.strip_prefix("1 MISS ").and_then(|it| it.strip_suffix(" HIT old old"));
    assert_eq!(guard.set(1, token.expect(&reply), "new"), "1");
    assert_eq!((guard.read(1), guard.count("refreshes")), ("HIT new".into(), 1));
    replica.catch_up_with(&server);
    assert_eq!(replica.client().run("DEBUG DIGEST"), guard.run("DEBUG DIGEST"));
}

#[test]
fn keys_of_one_name_in_two_databases_each_have_one_refresh() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "");
    for db in 0..2 {
        guard.ok(&format!("SELECT {db}"));
        guard.run("PBF.ADD f 1");
        guard.configure(&format!("{LONG_LEASE} stale-ttl 3600"));
        guard.cache(1, "old");
        let expires_at_ms: u64 = guard.get("PEXPIRETIME k:1");
        // Into its stale period, by a round time that keeps the deadline's mark.
        guard.run(&format!("PEXPIREAT k:1 {}", expires_at_ms - 5_600_000));
    }
    let words = [0, 1, 0, 1].map(|db| {
        guard.ok(&format!("SELECT {db}"));
        guard.word(1)
    });
    assert_eq!(words, ["MISS", "MISS", "HIT", "HIT"]);
}

#[test]
fn a_stale_value_outlasts_an_outage_but_not_an_invalidation() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, &format!("value-ttl 1 stale-ttl 600 {LONG_LEASE}"));
    (0..20).for_each(|id| guard.cache(id, "old"));
    guard.let_pass(1200);
    for id in 0..20 {
        let token = guard.miss(id);
        assert_eq!(guard.read(id), "HIT old");
        assert_eq!(guard.fail(id, &token), "1");
        assert_eq!(guard.run(&format!("MGET k:{id}")), "old");
    }
    assert_eq!((guard.count("stale"), guard.total("filters_failing")), (20, 1));
    assert_has(&guard.stat("advice"), "The database is failing");

    for (id, invalidation) in [(0, "DEL k:0"), (1, "GUARD.ADD f 1 k:1"), (2, "SET k:2 new KEEPTTL")]
    {
        let token = guard.miss_after("HIT", id);
        guard.run(invalidation);
        assert_eq!(guard.set(id, &token, "older"), "0", "{invalidation}");
    }
    assert_eq!(guard.run("MGET k:0 k:1 k:2"), "nil nil new");
}

#[test]
fn a_waiter_on_a_churning_row_gets_a_load_that_began_after_it_did() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, &format!("max-loads 4 {LONG_LEASE}"));
    let began = Instant::now();
    guard.let_pass(3);
    for version in 1..=3 {
        let token = guard.miss(1);
        guard.run("DEL k:1");
        assert_eq!(guard.set(1, &token, &format!("v{version}")), "0");
        guard.let_pass(1);
    }
    let waited = format!("WAITED {}", began.elapsed().as_millis());
    assert_eq!(guard.run(&line("GET", 1, &waited)), "HIT v3");
    payload("MISS", &guard.run(&line("GET", 1, "WAITED 0")));

    guard.run("DEL k:1");
    guard.wait("BUSY", 1);
    assert_eq!(tally(&guard.read_all(2..5), "MISS"), 3, "other keys keep their share");
    assert_has(&guard.stat("advice"), "The key 'k:1' is churning");
    let mut elsewhere = Guard::on(&server);
    elsewhere.ok("SELECT 1");
    assert_ne!(split(&elsewhere.run(&line("GET", 1, &waited))).0, "HIT");
}

#[test]
fn a_flood_of_cold_reads_passes_in_an_even_flow() {
    let server = Server::start();
    let mut guard = Guard::warming(&server, "load-rate 1000 max-loads 0 jitter 0 adaptive-loads 0");
    // A placeholder's deadline says when its load began.
    let (mut next, mut times) = (0, Vec::<i64>::new());
    wait_until("2,500 loads have passed", || {
        let ids = next..next + 100;
        next = ids.end;
        let missed = ids.clone().zip(guard.read_all(ids)).filter(|(_, it)| it.starts_with("MISS"));
        let deadlines = guard.pipeline(missed.map(|(id, _)| format!("PEXPIRETIME k:{id}")));
        times.extend(deadlines.iter().map(|at_ms| at_ms.parse::<i64>().unwrap()));
        times.len() >= 2500
    });
    assert!(times.windows(1001).all(|run| run[1000] - run[0] >= 990));
    assert!(times.windows(701).all(|run| run[700] - run[0] >= 150));
}
