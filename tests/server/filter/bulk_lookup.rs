//! `PBF.TEST`.

use super::helpers::{Steps, start};
use testkit::cmd;

#[test]
fn it_answers_each_line_or_item_in_one_string() {
    let (server, mut client) = start("");
    client.ok("PBF.RESERVE f 1e-9 100");
    client.play("PBF.MADD f a b c => 1 1 1 \n PBF.DEL f c => 1");
    for mut client in [client, server.client_resp3()] {
        assert_eq!(client.send(&cmd!("PBF.TEST", "f", "lines", "a\r\n\nx\nc\nb")).text(), "1001");
        assert_eq!(client.send(&cmd!("PBF.TEST", "f", "LINES", "")).text(), "");
        assert_eq!(client.send(&cmd!("PBF.TEST", "f", "ITEMS", "", "a", "a\nb")).text(), "010");
        client.play("PBF.TEST missing ITEMS a b => 00 \n EXISTS missing => 0");
    }
}

#[test]
fn it_agrees_with_mexists_on_a_grown_filter_and_on_a_replica() {
    let (server, mut client) = start("");
    client.ok("PBF.RESERVE f 0.1 500");
    client.add("f", 0..3000);
    let ids: Vec<String> = (0..6000).map(|id| id.to_string()).collect();
    let expected = client.send(&cmd!("PBF.MEXISTS", "f", ids)).text().replace(' ', "");
    let replica = server.replica("");
    for mut client in [client, replica.client()] {
        assert_eq!(client.send(&cmd!("PBF.TEST", "f", "LINES", ids.join("\n"))).text(), expected);
    }
}

#[test]
fn it_refuses_what_load_refuses() {
    let (_server, mut client) = start("");
    client.play(
        "PBF.RESERVE f 1e-9 10 SHARD 3 4 => OK
         PBF.TEST f ITEMS 1 2 => ERR item belongs to shard 1 of 4...
         PBF.TEST f 1 2 => ERR syntax error at '1'
         PBF.TEST f LINES 1 3 => ERR syntax error at '3'
         SET s x => OK
         PBF.TEST s ITEMS 1 => WRONGTYPE ...",
    );
    let blob = vec![b'x'; (16 << 20) + 1];
    assert!(client.send(&cmd!("PBF.TEST", "f", "LINES", blob)).text().contains("16 MiB"));
}
