//! What is particular to this library. The scenario that all libraries pass has the rest.

use cacheguard::{Cache, Error};
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use testkit::{Cluster, Server};

type Row = (String, u32);

fn never<T>() -> Result<T, &'static str> {
    Err("no query is needed")
}

#[test]
fn rows_are_json_and_a_row_that_does_not_decode_is_an_error() {
    let server = Server::start();
    let mut redis = server.client();
    let users = Cache::<Row>::new("users");
    let ada = Some(("Ada".to_string(), 36));
    assert_eq!(users.get(&mut redis.0, 7, || Ok::<_, ()>(ada.clone())).unwrap(), ada);
    assert_eq!(redis.run("GET users:7"), r#"["Ada",36]"#);
    assert_eq!(users.get(&mut redis.0, 7, never).unwrap(), ada);
    redis.ok("SET users:7 junk");
    assert!(matches!(users.get(&mut redis.0, 7, never), Err(Error::Codec(_))));
}

#[test]
fn a_load_that_panics_gives_its_lease_back() {
    let server = Server::start();
    let mut redis = server.client();
    let users = Cache::<Row>::new("users");
    let load = || -> Result<_, ()> { panic!("a bug in the query") };
    assert!(catch_unwind(AssertUnwindSafe(|| users.get(&mut redis.0, 7, load))).is_err());
    let stats = redis.map("GUARD.STATS users");
    assert_eq!([&stats["failed_loads"], &stats["loads_in_flight"]], ["1", "0"]);
}

#[test]
fn a_template_is_filled_in_once() {
    let cache = Cache::<Row>::new("t").shards(1).lower().key("{item}/{filter}/{item}{x}").unwrap();
    assert_eq!(cache.key_of("{Filter}É"), "{filter}é/{t:0}/{filter}é{x}");
    assert!(Cache::<Row>::new("t").key("{filter}").is_err());
}

#[test]
fn the_redis_crates_cluster_connection_reads_a_page_with_one_query() {
    let cluster = Cluster::start();
    let redis = &mut cluster.client();
    let lengths = Cache::<usize>::new("words").shards(8).lower();
    let words = ["a", "A", "bb", "none", "ccc", "dddd", "eeeee", "ffffff", "ggggggg"];
    let mut queries = Vec::new();
    let found = lengths.get_many(redis, words, |missing| {
        queries.push(missing.len());
        Ok::<_, ()>(
            missing.into_iter().filter(|word| *word != "none").map(|word| (word, word.len())),
        )
    });
    let rows = words.into_iter().filter(|word| *word != "none").map(|word| (word, word.len()));
    let rows: HashMap<_, _> = rows.collect();
    assert_eq!((&found.unwrap(), queries), (&rows, vec![8]));
    assert_eq!(lengths.get_many(redis, words, |_| never::<Vec<_>>()).unwrap(), rows);
}
