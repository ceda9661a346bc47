//! Files that were written on Redis 7.0, in a folder of `tests/fixtures` for each format. Every later
//! release must open them whole on every server, so they are never written again. A new format
//! gets a new folder, from the last test here.

use super::helpers::{AOF, AOF_OF_COMMANDS, Steps, restart, start};
use super::sample::{self, FILTERS, LATER_FILTERS, PLACEHOLDERS};
use cacheguard_core::filter::stored::VERSION;
use std::fs;
use std::path::{Path, PathBuf};
use testkit::cmd;
use testkit::{Client, Server, module_path};

fn folder(version: u8) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/format-{version}"))
}

/// The file of this name in every format so far.
fn fixtures(name: &str) -> impl Iterator<Item = (u8, Vec<u8>)> {
    (1..=VERSION).map(move |version| (version, fs::read(folder(version).join(name)).expect(name)))
}

/// A server that has started from one file.
fn open(name: &str, contents: &[u8], options: &str) -> (Server, Client) {
    let mut server =
        Server::prepare(&format!("--loadmodule {} {options}", module_path().display()));
    fs::write(server.dir.path().join(name), contents).unwrap();
    let client = restart(&mut server);
    (server, client)
}

fn open_aof(contents: &[u8]) -> (Server, Client) {
    open("appendonly.aof", contents, &format!("{AOF} --aof-load-truncated no"))
}

/// A restored build is in doubt, so only an AOF can commit it and show what it holds.
fn check_build(client: &mut Client) {
    let payload: Vec<u8> = client.get("DUMP building");
    let id = client.stat("building", "build");
    let commands = [cmd!("RESTORE", "f", 0, payload), cmd!("PBF.COMMIT", "f", id, 0)];
    let (_server, mut client) = open_aof(&commands.map(|c| c.get_packed_command()).concat());
    client.holds("f", 40..80);
    client.holds("f", 200..210);
    assert_eq!(client.found("f", 0..40), 0);
}

fn check_later(version: u8, client: &mut Client) {
    if version >= 2 {
        sample::check_later(client);
    }
}

fn check_all(version: u8, (_server, mut client): (Server, Client)) {
    sample::check(&mut client);
    sample::check_guard(&mut client);
    check_build(&mut client);
    check_later(version, &mut client);
    assert_eq!(client.stat("deep", "state"), "suspect");
    assert_eq!(client.stat("shard", "state"), "warming");
}

#[test]
fn the_rdb_from_redis_7_0_opens_whole() {
    for (version, rdb) in fixtures("dump.rdb") {
        assert!(rdb.starts_with(b"REDIS0010"));
        check_all(version, open("dump.rdb", &rdb, ""));
    }
}

#[test]
fn the_aof_of_the_commands_as_they_ran_opens_whole() {
    fixtures("appended.aof").for_each(|(version, aof)| check_all(version, open_aof(&aof)));
}

#[test]
fn the_rewritten_aof_with_its_chunks_opens_whole() {
    fixtures("rewritten.aof").for_each(|(version, aof)| check_all(version, open_aof(&aof)));
}

fn parse(mut commands: &[u8]) -> impl Iterator<Item = redis::Cmd> {
    let mut parser = redis::Parser::new();
    std::iter::from_fn(move || parser.parse_value(&mut commands).ok())
        .map(|command| cmd!(redis::from_redis_value::<Vec<Vec<u8>>>(command).unwrap()))
}

/// Sends a file of commands as a client would.
fn send_all(client: &mut Client, commands: &[u8]) {
    parse(commands).for_each(|command| assert_eq!(client.send(&command).text(), "OK"));
}

#[test]
fn the_dump_payloads_restore_whole() {
    for (version, commands) in fixtures("restore.resp") {
        let (server, mut client) = start("");
        send_all(&mut client, &commands);
        check_all(version, (server, client));
    }
}

#[test]
fn the_chunks_load_whole() {
    for (version, commands) in fixtures("loadchunk.resp") {
        let (_server, mut client) = start("");
        send_all(&mut client, &commands);
        sample::check_filters(&mut client);
        sample::check_settings(&mut client);
        check_build(&mut client);
        check_later(version, &mut client);
    }
}

#[test]
fn a_restore_from_old_chunks_is_saved_at_every_step_and_goes_on() {
    for (version, commands) in fixtures("loadchunk.resp") {
        let (_server, mut client) = start("");
        for command in parse(&commands) {
            assert_eq!(client.send(&command).text(), "OK");
            client.ok("DEBUG RELOAD");
        }
        sample::check_filters(&mut client);
        sample::check_settings(&mut client);
        check_later(version, &mut client);
    }
}

#[test]
#[ignore = "writes the fixtures of a new format; run it on Redis 7.0"]
fn write_the_fixtures() {
    let folder = folder(VERSION);
    fs::create_dir(&folder).expect("this format has no fixtures yet");
    let (server, mut client) = start(AOF_OF_COMMANDS);
    let keep = |from: &str, to: &str| fs::copy(server.dir.path().join(from), folder.join(to));
    sample::write(&mut client);
    sample::write_later(&mut client);
    for key in PLACEHOLDERS {
        client.play(&format!("EXPIREAT {key} {} => 1", sample::EXPIRY));
    }

    client.ok("SAVE");
    keep("dump.rdb", "dump.rdb").unwrap();
    keep("appendonlydir/appendonly.aof.1.incr.aof", "appended.aof").unwrap();
    client.rewrite_aof();
    keep("appendonlydir/appendonly.aof.2.base.aof", "rewritten.aof").unwrap();

    let (mut restores, mut chunks) = (redis::pipe(), redis::pipe());
    for key in FILTERS.iter().chain(&LATER_FILTERS).chain(&PLACEHOLDERS) {
        restores.add_command(client.restore_command(key));
    }
    for key in FILTERS.into_iter().chain(LATER_FILTERS) {
        for (cursor, data) in client.chunks(key) {
            chunks.add_command(cmd!("PBF.LOADCHUNK", key, cursor, data));
        }
    }
    fs::write(folder.join("restore.resp"), restores.get_packed_pipeline()).unwrap();
    fs::write(folder.join("loadchunk.resp"), chunks.get_packed_pipeline()).unwrap();
}
