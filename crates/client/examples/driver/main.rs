//! The driver of the scenario that every client library passes; see clients/README.md.

mod aio;
mod blocking;
mod call;

use cacheguard::Keys;
use call::{Call, Setup};
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};

fn main() {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [client, protocol, topology, port, table, shards, replica] = &args[..] else {
        panic!("usage: driver CLIENT PROTOCOL TOPOLOGY PORT TABLE SHARDS REPLICA_PORT");
    };
    let url = |port: &str| format!("redis://127.0.0.1:{port}?protocol=resp{protocol}");
    let setup = Arc::new(Setup {
        topology: topology.clone(),
        port: port.clone(),
        url: url(port),
        replica: (replica != "0").then(|| url(replica)),
        table: table.clone(),
        shards: shards.parse().expect("a number of shards"),
    });
    let start = match client.as_str() {
        "redis-rs" => blocking::starter(setup.clone()),
        _ => aio::starter(setup.clone()),
    };

    let mut calls: HashMap<String, Sender<Vec<String>>> = HashMap::new();
    for line in std::io::stdin().lines().map_while(Result::ok) {
        let mut words: Vec<String> = line.split(' ').map(String::from).collect();
        let number = words.remove(0);
        match &words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["rows" | "fail", ..] => calls[&number].send(words).expect("the call waits"),
            ["shard", shards, item] => {
                let keys = Keys::new(table, shards.parse().expect("a number"));
                println!("{number} {}", keys.shard_of(item.as_bytes()));
            }
            ["key", template, id] => match setup.cache(0).lower().key(template) {
                Ok(cache) => println!("{number} {}", cache.key_of(id)),
                Err(error) => println!("{number} error {error}"),
            },
            _ => {
                let (sender, answers) = channel();
                calls.insert(number.clone(), sender);
                start(Call::new(number, words, answers));
            }
        }
    }
}
