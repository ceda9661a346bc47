//! Routing, pipelines and typed errors.

use cacheguard::link::{Client, Error, Link, Options, Request};
use cacheguard::{Keys, State, Stats};
use cacheguard_core::protocol::Error as ModuleError;
use redis::Value;
use std::time::Duration;
use testkit::{Cluster, Sentinel, Server, cmd, wait_until};

/// A link that can be cancelled has no timeout on its sockets, so the exit of another test's child
/// does not interrupt a read, and no command is sent twice.
fn open(url: &str) -> Result<Link, Error> {
    let (timeout, cancel) = (Duration::from_secs(60), Some(Default::default()));
    Client::open(url, Options { timeout, cancel, ..Options::default() })?.link()
}

#[test]
fn replies_and_errors_are_typed() {
    let server = Server::start();
    let mut link = open(&server.url()).unwrap();
    let replies = link.call_all(
        &[
            cmd!("PBF.RESERVE", "f", 0.001, 500, "SHARD", 2, 8),
            cmd!("PBF.RESERVE", "f", 0.001, 500),
            cmd!("PBF.BEGIN", "f"),
        ]
        .map(|cmd| Request::new(b"f", &cmd)),
    );
    let [Ok(Value::Okay), Err(exists), Ok(Value::Int(build))] = &replies[..] else {
        panic!("{replies:?}")
    };
    assert!(exists.is(&ModuleError::Exists) && !exists.is(&ModuleError::NotFound));
    let short = link.call::<()>(b"f", &cmd!("PBF.COMMIT", "f", build, 9)).unwrap_err();
    assert!(short.is(&ModuleError::Short { received: 1, expected: 2 }) && !short.is_uncertain());

    let stats: Stats = link.call(b"f", &cmd!("GUARD.STATS", "f")).unwrap();
    assert_eq!((stats.state(), stats.capacity(), stats.error_rate()), (State::Warming, 500, 0.001));
    assert_eq!((stats.build(), stats.shard().unwrap().count()), (Some(*build as u64), 8));
    assert_eq!(server.client_resp3().get::<Stats>("GUARD.STATS f"), stats);
}

#[test]
fn a_pipeline_reaches_every_node_and_outlives_the_one_that_it_was_given() {
    let mut cluster = Cluster::start();
    let mut link = open(&cluster.url(0)).unwrap();
    let keys = Keys::new("users", 12);
    let count: Vec<Request> =
        keys.filters().iter().map(|key| Request::new(key, &cmd!("INCR", key))).collect();
    let replies = link.call_all(&count).into_iter().map(Result::unwrap);
    assert_eq!(replies.collect::<Vec<_>>(), vec![Value::Int(1); 12]);
    let sizes: Vec<u32> = link.call_primaries(&cmd!("DBSIZE")).unwrap();
    assert_eq!((sizes.len(), sizes.iter().sum::<u32>()), (3, 12));

    // This link has used no other node. Without patience, only the dead node's keys fail.
    let mut fresh = open(&cluster.url(0)).unwrap();
    let names = keys.filters().iter().map(|key| str::from_utf8(key).unwrap());
    let on_first: Vec<bool> = names.map(|key| cluster.owner(key) == 0).collect();
    let set_timeout = |cluster: &Cluster, ms: u32| {
        let set = format!("CONFIG SET cluster-node-timeout {ms}");
        cluster.nodes[1..].iter().for_each(|node| node.client().ok(&set));
    };
    set_timeout(&cluster, 600_000);
    cluster.nodes[0].kill();
    link.patience = Duration::ZERO;
    let failed: Vec<bool> = link.call_all(&count).iter().map(Result::is_err).collect();
    assert_eq!(failed, on_first);
    set_timeout(&cluster, 3000);
    assert!(fresh.call_all(&count).iter().all(Result::is_ok));
}

#[test]
fn a_link_goes_where_the_sentinels_point() {
    let mut group = Sentinel::start();
    let dead = testkit::free_port();
    let url = group.url().replace("://", &format!("://127.0.0.1:{dead},")) + "/2";
    let mut link = open(&url).unwrap();
    let mut port = || {
        let info: redis::InfoDict = link.call(b"", &cmd!("INFO", "server")).unwrap();
        link.call::<()>(b"k", &cmd!("SET", "k", 1)).unwrap();
        info.get::<u16>("tcp_port").unwrap()
    };
    assert_eq!(port(), group.nodes[0].port);
    assert!(group.nodes[0].client().run("INFO keyspace").contains("db2:keys=1"));
    group.fail_over();
    wait_until("the link has moved", || port() == group.nodes[1].port);
    group.kill_primary();
    assert_eq!(port(), group.nodes[0].port);

    for (url, cause) in [
        (group.url().replace("mymaster", "other"), "watches no primary `other`"),
        (format!("redis+sentinel://127.0.0.1:{}/x", group.nodes[0].port), "is not a Sentinel"),
        (format!("redis+sentinel://127.0.0.1:{dead}/x"), "cannot connect"),
        (format!("redis+sentinel://127.0.0.1:{dead}"), "/NAME"),
    ] {
        let error = open(&url).err().expect("an error").to_string();
        assert!(error.contains(cause), "{error}");
    }
}
