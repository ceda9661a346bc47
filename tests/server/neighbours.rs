//! Another module that runs commands from inside the keyspace events that ours fire.

use testkit::Server;
use testkit::guard::*;

#[test]
fn a_module_that_calls_back_can_neither_alias_nor_free_what_a_command_is_using() {
    let server = Server::start();
    let mut guard = Guard::on(&server);
    let meddler = server.build_module(&testkit::root().join("tests/server/meddler.c"));
    guard.ok(&format!("MODULE LOAD {}", meddler.display()));
    let triggers = [
        ("keymiss", "GUARD.GET f 1 k:1", "MISS"),
        ("keymiss", "GUARD.MGET f 1 k:1 2 k:2", "MISS"),
        ("guard.get", "GUARD.GET f 1 k:1", "MISS"),
        ("guard.mget", "GUARD.MGET f 1 k:1 2 k:2", "MISS"),
        ("set", "GUARD.SET f new k:3 TOKEN row", "1"),
        ("del", "GUARD.ADD f new k:3", "1"),
        ("guard.add", "GUARD.ADD f new k:3", "1"),
        ("pbf.add", "PBF.ADD f new", "1"),
        ("pbf.begin", "PBF.BEGIN f CAPACITY 5000000", ""),
    ];
    let growth = format!(
        "PBF.LOAD f LINES {}",
        Vec::from_iter((0..5000).map(|n| format!("n{n}"))).join("\n")
    );
    let callbacks = [
        "DEL f",
        "UNLINK f k:1 k:3",
        "FLUSHALL ASYNC",
        "GUARD.GET f 9 k:9",
        &growth,
        "PBF.BEGIN f",
    ];
    for (event, trigger, start) in triggers {
        for callback in callbacks {
            guard.ok("FLUSHALL");
            let token = Guard::enforcing(&server, LONG_LEASE).miss(3);
            guard.send(&testkit::cmd!("MEDDLE", event, Vec::from_iter(callback.split(' '))));
            let reply = guard.run(&trigger.replace("TOKEN", &token));
            assert!(reply.starts_with(start) && !reply.contains("ERR"), "{trigger}: {reply}");
            assert_eq!(guard.run("MEDDLED"), "1", "{callback:.20} during {trigger}");

            // A filter that has gone must not have been written to, nor its bytes lost track of.
            if guard.run("EXISTS f") == "0" {
                testkit::wait_until("it is freed", || guard.total("filter_bytes") == 0);
            }
        }
    }
    assert!(!server.log().contains("met a bug"), "{}", server.log());
}
