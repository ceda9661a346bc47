//! A thread for each call: a plain connection to one node, and a link to anything else.

use crate::call::{Call, Outcome, Setup, only_row};
use cacheguard::link::{Client, Options};
use cacheguard::{Connection, Error, WithReplica};
use redis::Commands;
use std::sync::Arc;
use std::time::Duration;

pub fn starter(setup: Arc<Setup>) -> Box<dyn Fn(Call)> {
    let url = match setup.topology.as_str() {
        "sentinel" => format!("redis+sentinel://127.0.0.1:{}/mymaster", setup.port),
        _ => setup.url.clone(),
    };
    let options = Options { timeout: Duration::from_secs(10), ..Options::default() };
    let client = Client::open(&url, options).expect("an address");
    let first = Arc::new(std::sync::Mutex::new(client.link().expect("the server is up")));
    Box::new(move |call| {
        let (setup, first) = (setup.clone(), first.clone());
        std::thread::spawn(move || {
            call.end(match setup.topology.as_str() {
                "node" => on_node(&setup, &call),
                _ => {
                    let mut link = first.lock().unwrap().fork(None);
                    run(&setup, &call, &mut link)
                }
            });
        });
    })
}

fn on_node(setup: &Setup, call: &Call) -> Outcome {
    let connect = |url: &str| redis::Client::open(url)?.get_connection();
    let mut primary = connect(&setup.url).map_err(|cause| match call.verb.as_str() {
        "get" | "get_many" => Error::TryLater { wait: Duration::ZERO, cause: Some(cause) },
        _ => cause.into(),
    })?;
    if call.verb == "gets" {
        (0..call.count).try_for_each(|_| primary.get::<_, String>(&call.ids[0]).map(drop))?;
        return Ok(None);
    }
    match setup.replica.as_deref().map(connect) {
        Some(Ok(replica)) => run(setup, call, &mut WithReplica { primary, replica }),
        _ => run(setup, call, &mut primary),
    }
}

fn run(setup: &Setup, call: &Call, redis: &mut impl Connection) -> Outcome {
    let cache = setup.cache(call.count);
    if call.verb == "get_many" {
        let rows = cache.get_many(redis, call.ids.clone(), |ids| call.ask("load", &ids))?;
        return Ok(Some(rows.into_iter().collect()));
    }
    let id = &call.ids[0];
    let load = || call.ask("load", &call.ids).map(only_row);
    match call.verb.as_str() {
        "get" => return Ok(call.found(cache.get(redis, id, load)?)),
        "hits" => (0..call.count).try_for_each(|_| cache.get(redis, id, load).map(drop))?,
        "insert" => drop(cache.insert(redis, id, || call.ask("commit", &[]))?),
        "announce" => cache.announce(redis, id)?,
        "add" => cache.add(redis, id)?,
        "invalidate" => cache.invalidate(redis, id)?,
        "retire" => cache.retire(redis, id)?,
        verb => panic!("no such call: {verb}"),
    }
    Ok(None)
}
