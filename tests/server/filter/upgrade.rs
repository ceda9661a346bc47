//! A rolling upgrade: a replica of this release follows a primary of the first, and takes over.
//! The primary is a recording of all that a real one sent.

use super::helpers::{Steps, assert_in_step, start};
use super::sample::{self, PLACEHOLDERS};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use testkit::{Reply, wait_until};

fn recording() -> PathBuf {
    testkit::root().join("tests/fixtures/format-1/primary.stream")
}

/// Answers a replica's handshake, and sends it a snapshot and the commands that followed.
fn serve(listener: &TcpListener, recording: &[u8]) -> TcpStream {
    let (mut link, _) = listener.accept().unwrap();
    let mut parser = redis::Parser::new();
    loop {
        let request = Reply(parser.parse_value(&link).unwrap()).text();
        if request.starts_with("PSYNC") {
            write!(link, "+FULLRESYNC {} 0\r\n", "1".repeat(40)).unwrap();
            link.write_all(recording).unwrap();
            return link;
        }
        link.write_all(if request == "PING" { b"+PONG\r\n" } else { b"+OK\r\n" }).unwrap();
    }
}

#[test]
fn a_replica_follows_a_primary_of_format_1_and_takes_over() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let (replica, mut client) = start(&format!("--replicaof 127.0.0.1 {port}"));
    let _link = serve(&listener, &std::fs::read(recording()).unwrap());
    wait_until("the stream is applied", || client.run("GET last") == "write");
    sample::check(&mut client);

    client.ok("REPLICAOF NO ONE");
    sample::check_guard(&mut client);
    client.play("PBF.CARD grown => 400 \n PBF.INFO grown FILTERS => 4 \n PBF.CARD moving => 40");
    client.holds("moving", 0..40);
    client.add("grown", 400..1000);
    client.holds("grown", 0..1000);
    assert_eq!(client.stat("grown", "state"), "suspect");
    assert_in_step(&replica, &replica.replica(""));
}

#[test]
#[ignore = "made the recording, on Redis 7.0 with the first release as CACHEGUARD_MODULE"]
fn record_the_primary() {
    let (server, mut client) = start("");
    client.ok("PBF.RESERVE grown 1e-9 50");
    client.add("grown", 0..40);
    client.ok("PBF.ENFORCE grown");
    // The snapshot has half of this restore, and the stream has the rest.
    let chunks = client.chunks("grown");
    assert_eq!(chunks[0].1[0], 1, "the module writes format 1");
    client.load_chunks("moving", &chunks[..1]);

    let mut link = BufReader::new(UnixStream::connect(server.socket()).unwrap());
    link.get_mut().write_all(b"SYNC\r\n").unwrap();
    wait_until("the snapshot is sent", || client.run("INFO replication").contains("state=online"));
    client.load_chunks("moving", &chunks[1..]);
    client.add("grown", 40..400);
    sample::write(&mut client);
    for key in PLACEHOLDERS {
        client.play(&format!("EXPIREAT {key} {} => 1", sample::EXPIRY));
    }
    client.ok("SET last write");

    let mut bytes = Vec::new();
    while !bytes.ends_with(b"last\r\n$5\r\nwrite\r\n") {
        assert!(link.read_until(b'\n', &mut bytes).unwrap() > 0);
    }
    std::fs::File::create_new(recording()).unwrap().write_all(&bytes).unwrap();
}
