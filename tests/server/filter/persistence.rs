//! Both data types through RDB, AOF, DUMP, COPY and MIGRATE.

use super::helpers::{AOF, AOF_OF_COMMANDS, Steps, restart, start};
use super::sample::{self, FILTERS, PLACEHOLDERS};
use std::collections::HashSet;
use testkit::cmd;
use testkit::{Client, Server};

/// Requires the sample to come through `road` with the same digest and the same answers.
#[track_caller]
fn survives(options: &str, road: impl FnOnce(&mut Server, Client) -> Client) {
    let (mut server, mut client) = start(options);
    sample::write(&mut client);
    let digest = client.digest();
    let mut client = road(&mut server, client);
    assert_eq!(client.digest(), digest);
    sample::check(&mut client);
    sample::check_guard(&mut client);
}

#[test]
fn everything_survives_an_rdb() {
    survives("", |server, mut client| {
        client.ok("SAVE");
        restart(server)
    });
}

#[test]
fn everything_survives_an_aof_that_was_never_rewritten() {
    survives(AOF, |server, _| restart(server));
}

#[test]
fn everything_survives_an_aof_with_the_preamble() {
    survives(AOF, |server, mut client| {
        client.rewrite_aof();
        restart(server)
    });
}

#[test]
fn three_layers_survive_an_aof_rewritten_twice_without_the_preamble() {
    survives(AOF_OF_COMMANDS, |server, mut client| {
        client.rewrite_aof();
        restart(server).rewrite_aof();
        restart(server)
    });
}

#[test]
fn files_load_whole_under_other_defaults_and_tighter_limits() {
    for (options, rewrite) in [(AOF, false), (AOF, true), (AOF_OF_COMMANDS, true)] {
        survives(options, |server, mut client| {
            if rewrite {
                client.rewrite_aof();
            }
            server.command.extend(sample::OTHER_CONFIGS.split_whitespace().map(String::from));
            let mut client = restart(server);
            client.ok("CONFIG SET maxmemory 0 cacheguard.max-key-length 1024");
            client
        });
    }
}

#[test]
fn writes_after_a_rewrite_apply_to_what_it_stored() {
    for options in [AOF, AOF_OF_COMMANDS] {
        let (mut server, mut client) = start(options);
        sample::write(&mut client);
        client.rewrite_aof();
        client.add("deep", 0..2000);
        let build = client.stat("building", "build");
        client.ok(&format!("PBF.COMMIT building {build} 40"));
        let digest = client.digest();

        let mut client = restart(&mut server);
        assert_eq!(client.digest(), digest);
        client.holds("building", 40..80);
        client.holds("building", 200..210);
    }
}

#[test]
fn everything_survives_dump_and_restore() {
    survives("", |_, mut client| {
        for key in FILTERS.iter().chain(&PLACEHOLDERS) {
            client.dump_and_restore(key);
        }
        client
    });
}

#[test]
fn everything_survives_copy() {
    survives("", |_, mut client| {
        for key in FILTERS.iter().chain(&PLACEHOLDERS) {
            client.play(&format!("COPY {key} g => 1 \n DEL {key} => 1 \n RENAME g {key} => OK"));
        }
        client
    });
}

#[test]
fn everything_survives_migrate() {
    let (_source, mut client) = start("");
    let (target, mut arrived) = start("");
    sample::write(&mut client);
    let keys = [&FILTERS[..], &PLACEHOLDERS].concat();
    let migrate = cmd!("MIGRATE", "127.0.0.1", target.port, "", 0, 60_000, "KEYS", keys);
    assert_eq!(client.send(&migrate).text(), "OK");
    sample::check_filters(&mut arrived);
    sample::check_guard(&mut arrived);
}

#[test]
fn a_copy_shares_nothing_with_its_source() {
    let (_server, mut client) = start("");
    sample::write(&mut client);
    let before = client.digest_of("deep");
    client.play("COPY deep copy => 1 \n GUARD.CONFIG copy null-ttl 1 => OK");
    client.add("copy", 0..1000);
    client.delete("copy", 100..200);
    assert_eq!(client.digest_of("deep"), before);
}

#[test]
fn the_digest_sees_every_change_to_the_data_and_none_to_the_counters() {
    let (_server, mut client) = start("");
    client.ok("PBF.RESERVE f 1e-9 100");
    let mut seen = HashSet::from([client.digest()]);
    let mut changes = |client: &mut Client, line: &str| {
        let reply = client.run(line);
        assert!(seen.insert(client.digest()), "{line} gave {reply} and an earlier digest");
        reply
    };
    for line in ["PBF.MADD f 1 2", "PBF.DEL f 2", "GUARD.CONFIG f null-ttl 9", "PBF.ENFORCE f"] {
        changes(&mut client, line);
    }
    let build = changes(&mut client, "PBF.BEGIN f");
    changes(&mut client, &format!("PBF.LOAD f BUILD {build} ITEMS 3"));
    let token = changes(&mut client, "GUARD.GET f 1 k").replace("MISS ", "");
    changes(&mut client, &format!("GUARD.NULL f 1 k {token}"));

    let before = client.digest();
    client.play("GUARD.GET f 9 other => BLOCKED nil \n GUARD.GET f 1 k => NULL nil");
    assert_eq!(client.digest(), before);
}

#[test]
fn equal_commands_give_filters_with_different_seeds() {
    let (_server, mut client) = start("");
    client.play("PBF.ADD f 1 => 1 \n PBF.ADD g 1 => 1");
    assert_ne!(client.digest_of("f"), client.digest_of("g"));
}
