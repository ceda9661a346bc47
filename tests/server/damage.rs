//! Cut, altered and oversized payloads. Each server has little address space, so one that believed
//! a stored length would die of it.

use testkit::cmd;
use testkit::parsers::forge;
use testkit::{Client, Server, module_path};

const ADDRESS_SPACE_KIB: u64 = 2 << 20;
const LINES_PER_MIB: u32 = 1 << 14;
/// A dump starts with its type and the module's id, and ends with a version and a checksum.
const ENDS_BYTES: usize = 10;

fn capped(options: &str) -> Server {
    let mut server =
        Server::prepare(&format!("--loadmodule {} {options}", module_path().display()));
    let script = format!("ulimit -v {ADDRESS_SPACE_KIB} && exec \"$@\"");
    server.command.splice(..0, ["sh".into(), "-c".into(), script, "sh".into()]);
    server.restart();
    server
}

/// A client of a server that holds the filter `f`, and the placeholders `pending` and `null`.
fn filled(server: &Server) -> Client {
    let mut client = server.client();
    // The server's own checksum would stop a change before the module saw it.
    client.ok("DEBUG SET-SKIP-CHECKSUM-VALIDATION 1");
    client.ok("CONFIG SET rdbcompression no");
    client.ok("PBF.RESERVE f 0.01 2");
    client.run("PBF.MADD f 1 2 3 4 5");
    client.run("PBF.DEL f 5");
    client.ok("GUARD.CONFIG f jitter 5");
    client.run("GUARD.GET f 1 pending");
    let (_, token): (String, String) = client.get("GUARD.GET f 2 null");
    assert_eq!(client.run(&format!("GUARD.NULL f 2 null {token}")), "1");
    client
}

fn restore(client: &mut Client, payload: &[u8]) -> String {
    client.send(&cmd!("RESTORE", "copy", 0, payload)).text()
}

/// A filter's dump, with these strings in place of its chunks. Each claims the length beside it.
fn dump_of(real: &[u8], strings: &[(u64, &[u8])]) -> Vec<u8> {
    let mut dump = real[..ENDS_BYTES].to_vec();
    for (len, bytes) in strings.iter().chain(&[(0, &[][..])]) {
        dump.extend([&[5, 0x81], &len.to_be_bytes()[..], bytes].concat());
    }
    [&dump, &real[real.len() - ENDS_BYTES - 1..]].concat()
}

fn first_chunk(layers: &[u32]) -> Vec<u8> {
    let header = forge::header(layers);
    forge::chunk(&header, 0, 1, &header)
}

fn dump_claiming(real: &[u8], layers: &[u32]) -> Vec<u8> {
    let first = first_chunk(layers);
    dump_of(real, &[(first.len() as u64, &first)])
}

fn assert_stayed_small(client: &mut Client) {
    let peak: u64 = client.info("memory", "used_memory_peak");
    assert!(peak < 16 << 20, "a peak of {peak} bytes");
}

#[test]
fn restore_refuses_every_cut_and_every_changed_byte() {
    let server = capped("--maxmemory 64mb");
    let mut client = filled(&server);
    for key in ["f", "pending", "null"] {
        let dump: Vec<u8> = client.get(&format!("DUMP {key}"));
        let (value, footer) = dump.split_at(dump.len() - ENDS_BYTES);
        for at in ENDS_BYTES - 1..value.len() {
            let changed = [0x01, 0x80, 0xff].map(|bits| {
                let mut changed = dump.clone();
                changed[at] ^= bits;
                changed
            });
            // With a footer that no parser can take for the value's missing end.
            let cut = [&value[..at], &footer[..2], &[0xee; 8]].concat();
            for payload in changed.iter().chain([&cut]) {
                let reply = restore(&mut client, payload);
                assert!(reply.starts_with("ERR Bad data"), "{key}, byte {at}: {reply}");
            }
        }
        assert_eq!(restore(&mut client, &dump), "OK");
        assert_eq!(client.run("DEL copy"), "1");
    }
    assert_eq!(client.info::<u64>("cacheguard", "cacheguard_placeholders"), 2);
    assert_stayed_small(&mut client);
}

#[test]
fn a_filter_that_cannot_fit_is_refused_at_its_header() {
    let mib = LINES_PER_MIB;
    for (options, layers, cause) in [
        ("", vec![65_536 * mib], "max-filter-bytes"),
        ("", vec![1024 * mib; 256], "max-filter-bytes"),
        ("", vec![u32::MAX], "malformed"),
        ("", vec![1; 257], "256 layers"),
        ("", vec![3072 * mib], "OOM"),
        ("--maxmemory 64mb", vec![100 * mib], "OOM"),
        ("--maxmemory 64mb", vec![mib; 100], "OOM"),
        ("--maxmemory 64mb --maxmemory-policy allkeys-lru", vec![40 * mib], "OOM"),
    ] {
        let server = capped(options);
        let mut client = filled(&server);
        let reply = client.send(&cmd!("PBF.LOADCHUNK", "copy", 1, first_chunk(&layers))).text();
        assert!(reply.contains(cause), "{reply}");
        let real: Vec<u8> = client.get("DUMP f");
        assert!(restore(&mut client, &dump_claiming(&real, &layers)).starts_with("ERR Bad data"));
        assert!(server.log().contains(cause), "the log gives the cause");
        assert_eq!(client.run("DBSIZE"), "3");
        // Only the size was at fault.
        assert_eq!(restore(&mut client, &dump_claiming(&real, &[mib])), "OK");
        assert_stayed_small(&mut client);
    }
}

#[test]
fn a_later_releases_section_is_refused_by_name_unless_it_is_optional() {
    let server = capped("");
    let mut client = server.client();
    let mut load = |sections: &[(u8, &[u8])]| {
        let sections = sections.iter().flat_map(|(tag, bytes)| forge::section(*tag, bytes));
        let header: Vec<u8> = forge::header(&[1]).into_iter().chain(sections).collect();
        client.send(&cmd!("PBF.LOADCHUNK", "f", 1, forge::chunk(&header, 0, 1, &header))).text()
    };
    assert!(load(&[(127, b"x")]).contains("(tag 127) that only a later release"));
    assert!(load(&[(128, b"x"), (1, b"jitter 5")]).contains("malformed"));
    assert_eq!(load(&[(1, b"jitter 5"), (128, b"x")]), "OK");
    let lines = forge::chunk(&forge::header(&[1]), 1, forge::END, &[0; 64]);
    assert_eq!(client.send(&cmd!("PBF.LOADCHUNK", "f", forge::END, lines)).text(), "OK");
    assert_eq!(client.map("GUARD.CONFIG f")["jitter"], "5");
}

#[test]
fn restore_refuses_a_chunk_that_claims_a_huge_length() {
    let server = capped("--maxmemory 64mb");
    let mut client = filled(&server);
    let (real, first): (Vec<u8>, _) = (client.get("DUMP f"), first_chunk(&[1]));
    for len in [3 << 30, 1 << 40, 1 << 62] {
        for strings in [&[(len, &first[..])][..], &[(first.len() as u64, &first), (len, b"x")]] {
            assert!(restore(&mut client, &dump_of(&real, strings)).starts_with("ERR Bad data"));
        }
    }
    assert_stayed_small(&mut client);
}

#[test]
fn loadchunk_refuses_every_cut_and_then_goes_on() {
    let server = capped("--maxmemory 64mb");
    let mut client = filled(&server);
    let mut cursor = 0;
    while let (next @ 1.., chunk) =
        client.get::<(u64, Vec<u8>)>(&format!("PBF.SCANDUMP f {cursor}"))
    {
        let mut load = |data: &[u8]| client.send(&cmd!("PBF.LOADCHUNK", "copy", next, data)).text();
        let body = forge::body(&chunk);
        for at in 0..chunk.len() {
            let mut changed = chunk.clone();
            changed[at] ^= 0x10;
            assert!(load(&chunk[..at]).contains("checksum") && load(&changed).contains("checksum"));
        }
        // With the checksum repaired: one byte too few, and far too many.
        assert!(load(&forge::seal(&body[..body.len() - 1])).starts_with("ERR"));
        assert!(load(&forge::seal(&[body, &[b' '; 1 << 20]].concat())).starts_with("ERR"));
        assert_eq!(load(&chunk), "OK");
        cursor = next;
    }
    assert_eq!(client.run("DEBUG DIGEST-VALUE copy"), client.run("DEBUG DIGEST-VALUE f"));
    assert_stayed_small(&mut client);
}

#[test]
fn restores_that_fit_one_by_one_but_not_together_are_refused() {
    let server = capped("");
    let mut client = server.client();
    let layers = [64 * LINES_PER_MIB];
    let line = forge::chunk(&forge::header(&layers), 1, 2, &[0; 64]);
    let mut refused = 0;
    for (cursor, chunk) in [(1, first_chunk(&layers)), (2, line)] {
        for key in 0..40 {
            let reply = client.send(&cmd!("PBF.LOADCHUNK", key, cursor, chunk)).text();
            refused += u32::from(reply.starts_with("OOM"));
        }
    }
    assert!((1..40).contains(&refused), "{refused}");
}

/// Redis stops at any value that it cannot read. It must do so in good order, and say why.
#[test]
fn a_damaged_rdb_stops_the_start_without_a_crash() {
    let mut server = capped("--maxmemory 64mb");
    let mut client = filled(&server);
    let (filter, null): (Vec<u8>, Vec<u8>) = (client.get("DUMP f"), client.get("DUMP null"));
    let mut start_from = |dump: &[u8], keep: usize| {
        let value = &dump[1..dump.len() - ENDS_BYTES];
        // A checksum of zero is not checked.
        let file = [b"REDIS0009", &dump[..1], b"\x01k", value, &[0xff], &[0; 8]].concat();
        server.kill();
        std::fs::write(server.dir.path().join("redis.log"), "").unwrap();
        std::fs::write(server.dir.path().join("dump.rdb"), &file[..keep.min(file.len())]).unwrap();
        let log = server.try_restart().err();
        assert!(!server.log().contains("BUG REPORT"), "{}", server.log());
        log
    };
    let changed = |dump: &[u8], from_end: usize| {
        let mut changed = dump.to_vec();
        changed[dump.len() - ENDS_BYTES - from_end] ^= 1;
        changed
    };
    assert_eq!(start_from(&filter, usize::MAX), None);
    assert_eq!(start_from(&null, usize::MAX), None);
    for (dump, keep, cause) in [
        (filter.clone(), filter.len() / 2, "checksum"),
        (changed(&filter, 20), usize::MAX, "checksum"),
        (dump_of(&filter, &[(1 << 40, b"x")]), usize::MAX, "checksum"),
        (dump_claiming(&filter, &[65_536 * LINES_PER_MIB]), usize::MAX, "does not fit"),
        (null.clone(), 23, "refused a stored placeholder"),
        (changed(&null, 2), usize::MAX, "refused a stored placeholder"),
    ] {
        let log = start_from(&dump, keep).expect("the server does not start");
        assert!(log.contains(cause), "no word of {cause}:\n{log}");
    }
}
