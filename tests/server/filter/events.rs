//! `WATCH` and keyspace events fire exactly when a filter changes.

use super::helpers::{Steps, start};

/// Commands in order, on the key `f`, each with whether it changes it. `ID` is the build's id.
const COMMANDS: [(&str, bool); 25] = [
    ("PBF.EXISTS f 1", false),
    ("PBF.DEL f 1", false),
    ("PBF.RESERVE f 1e-9 2", true),
    ("PBF.RESERVE f 1e-9 2", false),
    ("PBF.ADD f 1", true),
    ("PBF.ADD f 1", false),
    ("PBF.MADD f 1 2 3", true),
    ("PBF.MADD f 1 2", false),
    ("PBF.INSERT f ITEMS 4", true),
    ("PBF.LOAD f ITEMS 5", true),
    ("PBF.LOAD f ITEMS 5", false),
    ("PBF.MEXISTS f 1 9", false),
    ("PBF.CARD f", false),
    ("PBF.INFO f", false),
    ("PBF.SCANDUMP f 0", false),
    ("PBF.DEL f 1", true),
    ("PBF.DEL f 1", false),
    ("PBF.ENFORCE f", true),
    ("GUARD.GET f 9 k", false),
    ("PBF.BEGIN f", true),
    ("PBF.COMMIT f ID 1", false),
    ("PBF.COMMIT f ID 0", true),
    ("PBF.COMMIT f ID 0", false),
    ("PBF.BEGIN f", true),
    ("PBF.ABORT f ID", true),
];

/// Runs the commands, and has `observe` run each one and check what follows.
fn each_command(mut observe: impl FnMut(&str, bool) -> String) {
    let mut build = String::new();
    for (command, changes) in COMMANDS {
        let reply = observe(&command.replace("ID", &build), changes);
        if command == "PBF.BEGIN f" {
            build = reply;
        }
    }
}

#[test]
fn a_change_fails_a_watcher_and_anything_else_does_not() {
    let (server, mut client) = start("");
    let mut watcher = server.client();
    each_command(|command, changes| {
        watcher.ok("WATCH f");
        let reply = client.run(command);
        watcher.play("MULTI => OK \n PING => QUEUED");
        assert_eq!(watcher.run("EXEC"), if changes { "nil" } else { "PONG" }, "after {command}");
        reply
    });
}

#[test]
fn a_change_sends_one_keyspace_event_that_is_named_after_the_command() {
    let (server, mut client) = start("--notify-keyspace-events KA");
    let mut listener = server.client();
    let mut subscription = listener.0.as_pubsub();
    subscription.subscribe(&["__keyspace@0__:f", "marks"]).unwrap();
    each_command(|command, changes| {
        let reply = client.run(command);
        client.run("PUBLISH marks end");
        let next = || subscription.get_message().unwrap().get_payload::<String>().unwrap();
        let events: Vec<_> = std::iter::repeat_with(next).take_while(|e| e != "end").collect();
        let name = command.split(' ').next().filter(|_| changes).map(str::to_lowercase);
        assert_eq!(events, name.as_slice(), "after {command}");
        reply
    });
}

#[test]
fn a_load_into_a_build_and_a_chunk_fail_a_watcher() {
    let (server, mut client) = start("");
    let build = client.run("PBF.BEGIN f CAPACITY 10");
    let chunks = client.chunks("f");
    let mut watcher = server.client();
    let mut fails_watcher = |write: &mut dyn FnMut()| {
        watcher.ok("WATCH f copy");
        write();
        watcher.play("MULTI => OK \n EXEC => nil");
    };
    fails_watcher(&mut || client.load(&format!("f BUILD {build}"), 0..1));
    for chunk in chunks.chunks(1) {
        fails_watcher(&mut || client.load_chunks("copy", chunk));
    }
}
