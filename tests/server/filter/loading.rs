//! Loading the module, its configs, and what it tells the server about its commands.

use super::helpers::{Steps, restart, start};
use super::sample;
use redis::Value;
use std::collections::HashMap;
use std::process::{Command, Stdio};
use testkit::{Client, Reply, Server, module_path};

#[test]
fn module_load_gives_a_working_module_that_cannot_be_unloaded() {
    let server = Server::bare("");
    let (mut client, module) = (server.client(), module_path().display());
    client.play(&format!(
        "MODULE LOAD {module} => OK
         MODULE LOAD {module} => ERR ...
         MODULE UNLOAD cacheguard => ERR ..."
    ));
    assert!(client.run("MODULE LIST").contains("name cacheguard"));
    sample::write(&mut client);
    client.ok("DEBUG RELOAD");
    sample::check(&mut client);
}

#[test]
fn loadex_takes_configs_and_a_bad_one_fails_the_load_harmlessly() {
    let server = Server::bare("");
    let (mut client, module) = (server.client(), module_path().display());
    for bad in ["CONFIG cacheguard.jitter 1000", "CONFIG cacheguard.default-error-rate 1", "ARGS a"]
    {
        client.refused(&format!("MODULE LOADEX {module} {bad}"), "ERR");
        client.refused("PBF.CARD f", "unknown command");
    }
    client.play(&format!(
        "MODULE LOADEX {module} CONFIG cacheguard.default-capacity 7 CONFIG cacheguard.bf-aliases yes => OK
         BF.ADD f a => 1
         PBF.INFO f CAPACITY => 7"
    ));
}

#[test]
fn a_mistyped_config_in_loadex_is_an_error_and_the_server_goes_on() {
    let server = Server::bare("");
    let mut client = testkit::guard::Guard::on(&server);
    // Valkey 9.1 dies of an unknown name whatever the module, so there the value is mistyped.
    let is_valkey = client.run("INFO server").contains("valkey_version");
    let config = if is_valkey { "load-rate five" } else { "loadrate 5" };
    let load = format!("MODULE LOADEX {} CONFIG cacheguard.{config}", module_path().display());
    client.refused(&load, "ERR");
    // Nothing that the load left behind may fire.
    client.let_pass(1200);
    client.ok("SET still here");
}

/// The module-wide configs: the default, another valid value, and an invalid one.
const CONFIGS: [(&str, &str, &str, &str); 8] = [
    ("max-filter-bytes", "4294967296", "1000000", "0"),
    ("max-key-length", "1024", "64", "0"),
    ("max-deleted-items", "1000000", "0", "-1"),
    ("build-idle-seconds", "3600", "60", "0"),
    ("trust-restored-filters", "no", "yes", "maybe"),
    ("default-error-rate", "0.01", "0.125", "1"),
    ("default-capacity", "100", "500", "0"),
    ("default-expansion", "2", "4", "32769"),
];

fn config(client: &mut Client, name: &str) -> String {
    client.map(&format!("CONFIG GET cacheguard.{name}")).into_values().next().expect("a value")
}

#[test]
fn configs_have_their_defaults_check_their_ranges_and_outlast_a_rewrite() {
    let mut server = Server::prepare("");
    let file = format!("loadmodule {}\n", module_path().display());
    std::fs::write(server.dir.path().join("redis.conf"), file).unwrap();
    let first_option = server.command.iter().position(|word| word == "--save").unwrap();
    server.command.insert(first_option, "redis.conf".into());
    let mut client = restart(&mut server);
    for (name, default, valid, invalid) in CONFIGS {
        client.refused(&format!("CONFIG SET cacheguard.{name} {invalid}"), name);
        assert_eq!(config(&mut client, name), default);
        client.ok(&format!("CONFIG SET cacheguard.{name} {valid}"));
    }
    client.refused("CONFIG SET cacheguard.bf-aliases yes", "immutable");
    client.ok("CONFIG REWRITE");

    let mut client = restart(&mut server);
    for (name, _, valid, _) in CONFIGS {
        assert_eq!(config(&mut client, name), valid);
    }
    client.play("PBF.ADD f a => 1 \n PBF.INFO f CAPACITY => 500 \n PBF.INFO f EXPANSION => 4");
    assert_eq!(client.stat("f", "error_rate"), "0.125");
}

/// The commands that write nothing.
const READS: [&str; 8] = [
    "pbf.exists",
    "pbf.mexists",
    "pbf.test",
    "pbf.card",
    "pbf.info",
    "pbf.scandump",
    "guard.stats",
    "guard.log",
];
/// The commands whose third argument is a cache key.
const WITH_CACHE_KEY: [&str; 6] =
    ["guard.get", "guard.mget", "guard.set", "guard.null", "guard.fail", "guard.add"];

fn command_names(client: &mut Client) -> Vec<String> {
    let names: Vec<String> = client.get("COMMAND LIST FILTERBY MODULE cacheguard");
    assert!(READS.iter().chain(&WITH_CACHE_KEY).all(|name| names.iter().any(|n| n == name)));
    // It has no key and no argument.
    names.into_iter().filter(|name| name != "guard.list").collect()
}

#[test]
fn every_command_declares_its_keys_and_whether_it_writes() {
    let (_server, mut client) = start("");
    for name in command_names(&mut client) {
        let (info,): (Vec<Value>,) = client.get(&format!("COMMAND INFO {name}"));
        let info: Vec<String> = info.into_iter().map(|field| Reply(field).text()).collect();
        let [_, arity, flags, first, last, step, ..] = &info[..] else { panic!("{info:?}") };
        let (reads, has_cache_key) = (READS.contains(&&*name), WITH_CACHE_KEY.contains(&&*name));
        assert_eq!(
            (flags.contains("readonly"), flags.contains("write")),
            (reads, !reads),
            "{name}"
        );
        assert!(!flags.contains("movablekeys"), "{name}: {flags}");
        let places = match &*name {
            "guard.mget" => ["1", "-1", "2"],
            "guard.feed" => ["1", "-2", "1"],
            _ if has_cache_key => ["1", "3", "2"],
            _ => ["1"; 3],
        };
        assert_eq!([first, last, step], places, "{name}");

        let count = arity.parse::<i32>().unwrap().unsigned_abs() as usize - 1;
        let arguments = ["a", "b", "c", "d", "e"][..count].join(" ");
        let keys = client.run(&format!("COMMAND GETKEYSANDFLAGS {name} {arguments}"));
        let access = if reads { "RO access" } else { "RW access update" };
        let cache_key = if has_cache_key { format!(" c {access}") } else { String::new() };
        assert_eq!(keys, format!("a {access}{cache_key}"), "{name}");
    }
}

#[test]
fn every_command_has_docs_in_both_protocols() {
    let server = Server::start();
    for mut client in [server.client(), server.client_resp3()] {
        for name in command_names(&mut client) {
            let mut docs: HashMap<String, HashMap<String, Value>> =
                client.get(&format!("COMMAND DOCS {name}"));
            let mut docs = docs.remove(&name).expect("an entry");
            let mut field = |field: &str| Reply(docs.remove(field).expect(field)).text();
            assert_eq!(field("module"), "cacheguard");
            assert!(field("summary").ends_with('.') && field("complexity").starts_with("O("));
            assert!(field("arguments").contains("type key"), "{name}");
        }
        let reserve = client.run("COMMAND DOCS pbf.reserve");
        assert!(reserve.contains("token EXPANSION") && reserve.contains("token NONSCALING"));
    }
}

/// Builds the module with a command that panics, and gives the file.
fn module_with_panic_probe() -> String {
    let arguments = "build --locked --quiet --lib --features panic-probe \
                     --message-format json-render-diagnostics";
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(arguments.split_whitespace()).current_dir(env!("CARGO_MANIFEST_DIR"));
    let output = cargo.stderr(Stdio::inherit()).output().expect("cargo runs");
    assert!(output.status.success(), "the module builds");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    let artifact = messages
        .map(Result::<serde_json::Value, _>::unwrap)
        .find(|message| message["target"]["crate_types"][0] == "cdylib");
    artifact.expect("a library")["filenames"][0].as_str().expect("a path").into()
}

#[test]
fn a_panic_becomes_an_error_reply_and_the_server_goes_on() {
    let server = Server::bare(&format!("--loadmodule {}", module_with_panic_probe()));
    server.client().play(
        "PBF.ADD f a => 1
         PBF.PANIC f => ERR internal error in cacheguard...
         MULTI => OK
         PBF.PANIC f => QUEUED
         PBF.EXISTS f a => QUEUED
         EXEC => ERR internal error in cacheguard: see the server's log 1",
    );
    assert!(server.log().contains("PBF.PANIC was called"));
    Server::start().client().refused("PBF.PANIC f", "unknown command");
}
