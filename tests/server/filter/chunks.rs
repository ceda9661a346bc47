//! `PBF.SCANDUMP` and `PBF.LOADCHUNK`: a dump restores whole or fails clearly.

use super::helpers::{AOF, AOF_OF_COMMANDS, Chunk, Steps, assert_in_step, restart, start};
use std::ops::Range;
use testkit::Client;

const MEMBERS: Range<u64> = 0..5000;

/// Makes a filter of several chunks, and dumps it.
fn several_chunks(client: &mut Client, key: &str) -> Vec<Chunk> {
    client.ok(&format!("PBF.RESERVE {key} 1e-9 500000"));
    client.add(key, MEMBERS);
    let chunks = client.chunks(key);
    assert!(chunks.len() >= 4, "{} chunks", chunks.len());
    chunks
}

#[test]
fn a_dump_taken_while_adds_arrive_restores_every_item_from_its_start() {
    let (_server, mut client) = start("");
    several_chunks(&mut client, "f");
    let mut next = MEMBERS.end;
    let chunks = client.chunks_while("f", |client| {
        client.add("f", next..next + 1000);
        next += 1000;
    });
    client.load_chunks("copy", &chunks.unwrap());
    client.holds("copy", MEMBERS);
}

#[test]
fn whatever_changes_after_whichever_chunk_a_dump_is_whole_or_fails_clearly() {
    let (_server, mut client) = start("");
    let changes: [fn(&mut Client); 5] = [
        |client| assert!(client.add("f", 5000..9000) > 0),
        |client| assert_eq!(client.add("f", 0..50), 50),
        |client| assert!(client.get::<u64>("PBF.BEGIN f") > 0),
        |client| {
            let build: u64 = client.get("PBF.BEGIN f");
            client.ok(&format!("PBF.COMMIT f {build} 0"));
        },
        |client| client.play("DEL f => 1 \n PBF.RESERVE f 1e-9 100 => OK"),
    ];
    let mut failures = 0;
    // The chunks are the header, the lines and the deletions.
    for (change, moment) in changes.iter().flat_map(|change| [1, 2, 3].map(|n| (change, n))) {
        client.ok("FLUSHALL");
        client.enforcing("f", MEMBERS);
        client.delete("f", 0..100);
        let mut taken = 0;
        let dump = client.chunks_while("f", |client| {
            taken += 1;
            if taken == moment {
                change(client);
            }
        });
        assert!(taken >= moment);
        match dump {
            Ok(chunks) => {
                client.load_chunks("copy", &chunks);
                client.holds("copy", 100..MEMBERS.end);
            }
            Err(error) => {
                assert!(error.to_string().contains("cursor 0"), "{error}");
                failures += 1;
            }
        }
    }
    assert!(failures > 0, "no change disturbed a dump");
}

#[test]
fn deletions_that_span_several_chunks_travel_whole() {
    let (_server, mut client) = start("");
    client.ok("PBF.RESERVE f 1e-9 150000");
    client.load("f", 0..150_000);
    client.delete("f", 0..140_000);
    let chunks = client.chunks("f");
    client.load_chunks("copy", &chunks);
    assert_eq!(client.found("copy", 0..140_000), 0);
    client.holds("copy", 140_000..150_000);
    assert_eq!(client.digest_of("copy"), client.digest_of("f"));
}

#[test]
fn a_half_restored_filter_answers_with_an_error_and_blocks_nothing() {
    let (_server, mut client) = start("--cacheguard.trust-restored-filters yes");
    several_chunks(&mut client, "f");
    client.ok("PBF.ENFORCE f");
    let chunks = client.chunks("f");
    for chunk in &chunks[..chunks.len() - 1] {
        assert_eq!(client.load_chunk("copy", chunk), "OK");
        for line in [
            "PBF.EXISTS copy 1",
            "PBF.MEXISTS copy 1",
            "PBF.ADD copy 1",
            "PBF.LOAD copy ITEMS 1",
            "PBF.DEL copy 1",
            "PBF.CARD copy",
            "PBF.SCANDUMP copy 0",
            "PBF.ENFORCE copy FORCE",
        ] {
            client.refused(line, "restore");
        }
        assert_eq!(client.answer("copy", 1), "MISS");
    }
    client.load_chunks("copy", &chunks[chunks.len() - 1..]);
    client.holds("copy", MEMBERS);
}

#[test]
fn a_skipped_repeated_altered_or_foreign_chunk_is_refused_and_the_restore_can_go_on() {
    let (_server, mut client) = start("");
    let chunks = several_chunks(&mut client, "f");
    let foreign = several_chunks(&mut client, "other");
    client.load_chunks("copy", &chunks[..2]);

    let (cursor, data) = chunks[2].clone();
    let mut altered = data.clone();
    altered[data.len() / 2] ^= 1;
    let before = client.digest_of("copy");
    for (chunk, cause) in [
        (&chunks[3], "order"),
        (&chunks[1], "order"),
        (&foreign[2], "order"),
        (&(cursor, altered), "checksum"),
        (&(cursor, data[..data.len() - 1].to_vec()), "checksum"),
        (&(cursor + 1, data), "cursor"),
    ] {
        let reply = client.load_chunk("copy", chunk);
        assert!(reply.starts_with("ERR") && reply.contains(cause), "{reply}, not {cause}");
        assert_eq!(client.digest_of("copy"), before);
    }
    client.load_chunks("copy", &chunks[2..]);
    assert_eq!(client.digest_of("copy"), client.digest_of("f"));
}

#[test]
fn no_chunk_touches_a_live_filter() {
    let (_server, mut client) = start("");
    let chunks = several_chunks(&mut client, "f");
    client.add("f", 5000..6000);
    client.ok("PBF.ENFORCE f");
    let before = client.digest();
    for chunk in &chunks {
        assert!(client.load_chunk("f", chunk).starts_with("ERR item exists"));
    }
    assert_eq!(client.digest(), before);
    assert_eq!(client.stat("f", "state"), "enforcing");
}

#[test]
fn a_first_chunk_starts_an_abandoned_restore_afresh() {
    let (server, mut client) = start("");
    let replica = server.replica("");
    let abandoned = several_chunks(&mut client, "other");
    let chunks = several_chunks(&mut client, "f");
    client.load_chunks("copy", &abandoned[..2]);
    client.load_chunks("copy", &chunks);
    assert_eq!(client.digest_of("copy"), client.digest_of("f"));
    assert_in_step(&server, &replica);
}

#[test]
fn replicas_attached_before_and_during_a_restore_have_every_id_when_promoted() {
    let (server, mut client) = start("");
    let chunks = several_chunks(&mut client, "f");
    let early = server.replica("");
    client.load_chunks("copy", &chunks[..2]);
    let late = server.replica("");
    client.load_chunks("copy", &chunks[2..]);
    for replica in [early, late] {
        assert_in_step(&server, &replica);
        let mut promoted = replica.client();
        promoted.ok("REPLICAOF NO ONE");
        promoted.holds("copy", MEMBERS);
    }
}

#[test]
fn a_restore_goes_on_after_a_restart() {
    for options in [AOF, AOF_OF_COMMANDS] {
        let (mut server, mut client) = start(options);
        let chunks = several_chunks(&mut client, "f");
        client.load_chunks("copy", &chunks[..2]);
        client.rewrite_aof();
        client.load_chunks("copy", &chunks[2..3]);

        let mut client = restart(&mut server);
        client.refused("PBF.EXISTS copy 1", "restore");
        client.load_chunks("copy", &chunks[3..]);
        assert_eq!(client.digest_of("copy"), client.digest_of("f"));
    }
}
