//! `cacheguard.bf-aliases`: the `BF.*` names, and living beside a module that holds them.

use super::helpers::{Steps, assert_in_step, start};
use std::path::{Path, PathBuf};
use std::process::Command;
use testkit::{Server, module_path};

const ALIASES: &str = "--cacheguard.bf-aliases yes";

fn beside_this_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(file!()).with_file_name(name)
}

/// A server, not yet started, that first loads a module which holds `BF.ADD`.
fn with_the_names_taken() -> Server {
    let server = Server::prepare("--loadmodule ./stand_in.so");
    server.build_module(&beside_this_file("stand_in.c"));
    server
}

#[test]
fn the_aliases_are_the_same_commands_and_a_replica_needs_none() {
    let (server, mut client) = start(ALIASES);
    let replica = server.replica("");
    client.play(
        "BF.RESERVE f 1e-9 2 => OK
         BF.ADD f a => 1
         bf.madd f a b c => 0 1 1
         BF.INSERT f ITEMS d => 1
         BF.ADD implicit a => 1
         BF.EXISTS f a => 1
         BF.MEXISTS f d z => 1 0
         PBF.MEXISTS f d z => 1 0
         BF.CARD f => 4
         BF.INFO f FILTERS => 2
         COMMAND GETKEYS BF.MADD f a b => f
         BF.DEBUG f => ERR unknown command...
         BF.DEL f a => ERR unknown command...",
    );
    for (cursor, data) in client.chunks("f") {
        assert_eq!(client.send(&testkit::cmd!("BF.LOADCHUNK", "copy", cursor, data)).text(), "OK");
    }
    assert_eq!(client.run("BF.SCANDUMP f 0"), client.run("PBF.SCANDUMP f 0"));
    assert_in_step(&server, &replica);
    replica.client().refused("BF.EXISTS f a", "unknown command");
}

#[test]
fn by_default_the_module_loads_beside_one_that_holds_the_names() {
    let mut server = with_the_names_taken();
    server.command.extend(["--loadmodule".into(), module_path().display().to_string()]);
    server.restart();
    server.client().play("BF.ADD f a => stand-in \n PBF.ADD f a => 1");
}

#[test]
fn with_the_names_taken_the_aliases_fail_the_load_and_the_log_says_why() {
    let mut server = with_the_names_taken();
    let module = module_path().display();
    server.restart();
    server.client().play(&format!(
        "MODULE LOADEX {module} CONFIG cacheguard.bf-aliases yes => ERR ...
         PBF.ADD f a => ERR unknown command...
         BF.ADD f a => stand-in
         FLUSHALL => OK
         DEBUG RELOAD => OK"
    ));

    server.kill();
    std::fs::remove_file(server.dir.path().join("redis.log")).unwrap();
    server.command.extend(format!("--loadmodule {module} {ALIASES}").split(' ').map(String::from));
    let log = server.try_restart().expect_err("the server exits");
    let explains =
        |line: &str| line.contains("bf-aliases") && line.to_lowercase().contains("bf.add");
    assert!(log.lines().any(explains), "{log}");
}

/// Runs a script with the client libraries that `make test-aliases` has installed.
fn run_script(interpreter: &str, script: &str) {
    let server = Server::with(ALIASES);
    let mut command = Command::new(interpreter);
    command.arg(beside_this_file(script)).arg(server.socket());
    assert!(command.status().expect("the interpreter runs").success());
}

#[test]
#[ignore = "needs redis-py: make test-aliases"]
fn the_typed_helpers_of_redis_py_work_unchanged() {
    run_script("python3", "redis_py.py");
}

#[test]
#[ignore = "needs node-redis: make test-aliases"]
fn the_typed_helpers_of_node_redis_work_unchanged() {
    run_script("node", "node_redis.cjs");
}
