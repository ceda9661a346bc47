//! The tool under the ACL rules that the manual prints for it.

use crate::pbf::{Running, command, ids};
use testkit::{Server, manual};

#[test]
fn the_rules_in_the_manual_allow_every_command() {
    let server = Server::start();
    let mut admin = server.client();
    admin.ok(&format!("ACL SETUSER pbf on >password {}", manual::acl_rules("pbf")));
    for (db, shards) in [(3, ""), (4, "--shards 4")] {
        let url = format!("redis://pbf:password@127.0.0.1:{}/{db}", server.port);
        for words in [
            format!("add users --capacity 1000 --enforce {shards}"),
            format!("rebuild users --grace 0 {shards} -- cat"),
            format!("stats users {shards}"),
            "stats".into(),
            "check".into(),
        ] {
            let mut running = Running::start(&mut command(&url, &words));
            running.write(ids(1..=100));
            running.end().is(0, &[]);
        }
    }
    assert_eq!(admin.run("ACL LOG"), "");
}
