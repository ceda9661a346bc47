//! The module's side of following, with the test as the follower.

use cacheguard_core::follow::{Batch, Reset, Sweep};
use testkit::{Client, Server, cmd, wait_until};

const VOID: &str = "ERR claim is void, or the batch is not the next: claim the filter again";
const FOLLOWED: &str = "ERR filter is followed: ";

type Claimed = (u64, Option<u64>, Option<String>, bool);

struct Follower {
    client: Client,
    claim: u64,
    step: u64,
    ticket: u64,
}

impl Follower {
    fn claim(server: &Server, id: u64) -> (Self, Claimed) {
        let mut client = server.client();
        let claimed: Claimed = client.get(&format!("PBF.FOLLOW f CLAIM {id}"));
        (Self { client, claim: claimed.0, step: 0, ticket: 0 }, claimed)
    }

    /// Of a filter `f` that holds the item 1, is at the position `p1`, and enforces for an hour.
    fn at_work(server: &Server) -> Self {
        let (mut follower, claimed) = Self::claim(server, 1);
        assert_eq!((claimed.1, claimed.2, claimed.3), (None, None, false));
        follower.client.ok("GUARD.CONFIG f max-lag-ms 3600000");
        follower.feed("", |batch| batch.reset = Some(Reset::new(77, "it is new")));
        assert!(stat(&mut follower.client, "advice").contains("it is new"));
        follower.rebuild();
        follower.feed("", |batch| batch.sweep = Sweep::Done);
        follower.renew("p1");
        follower
    }

    fn rebuild(&mut self) {
        let begin = format!("PBF.BEGIN f ERROR 1e-9 CAPACITY 100 CLAIM {}", self.claim);
        let build: u64 = self.client.get(&begin);
        self.client.run(&format!("PBF.LOAD f BUILD {build} ITEMS 1"));
        self.client.ok(&format!("PBF.COMMIT f {build} 1"));
    }

    /// Each item has the key `k:item`.
    fn send(&mut self, mut batch: Batch, items: &str) -> String {
        items.split_whitespace().for_each(|item| batch.push(item.as_bytes()));
        let keys: Vec<_> = items.split_whitespace().map(|item| format!("k:{item}")).collect();
        self.client.send(&cmd!("GUARD.FEED", "f", keys, batch.to_bytes())).text()
    }

    #[track_caller]
    fn feed(&mut self, items: &str, more: impl FnOnce(&mut Batch)) {
        self.step += 1;
        let mut batch = Batch::new(self.claim, self.step);
        more(&mut batch);
        let reply = self.send(batch, items);
        self.ticket = reply.split(' ').next().unwrap().parse().expect(&reply);
    }

    fn renew(&mut self, position: &str) {
        self.feed("", |_| {});
        let ticket = Some(self.ticket);
        self.feed("", |batch| (batch.position, batch.ticket) = (Some(position.into()), ticket));
    }

    fn try_next(&mut self, items: &str) -> String {
        self.send(Batch::new(self.claim, self.step + 1), items)
    }
}

fn stat(client: &mut Client, field: &str) -> String {
    client.map("GUARD.STATS f").remove(field).unwrap()
}

fn standing(client: &mut Client) -> String {
    ["state", "follower"].map(|field| stat(client, field)).join(" ")
}

#[test]
fn a_filter_blocks_only_while_its_lease_holds() {
    let server = Server::start();
    let (mut follower, client) = (Follower::at_work(&server), &mut server.client());
    assert_eq!(
        (standing(client), stat(client, "advice")),
        ("enforcing current".into(), String::new())
    );
    // With no follower, the third would be checked against the database.
    (0..5).for_each(|_| assert_eq!(client.run("GUARD.GET f 2 k:2"), "BLOCKED nil"));
    assert_eq!(client.info::<u64>("cacheguard", "cacheguard_followers_current"), 1);

    client.ok("GUARD.CONFIG f max-lag-ms 50");
    wait_until("the lease has ended", || standing(client) == "suspect behind");
    assert!(stat(client, "lag_ms").parse::<u64>().unwrap() >= 50);
    assert!(client.run("GUARD.GET f 2 k:2").starts_with("MISS"));
    assert_eq!(client.info::<u64>("cacheguard", "cacheguard_followers_behind"), 1);
    assert!(client.info::<u64>("cacheguard", "cacheguard_max_lag_ms") >= 50);

    // Neither batches alone, nor an old ticket, nor one from the future bring it back.
    let old = follower.ticket;
    wait_until("that ticket is old", || {
        follower.feed("", |_| {});
        follower.ticket >= old + 50
    });
    for ticket in [None, Some(old), Some(old + 1_000_000)] {
        follower.feed("3", |batch| batch.ticket = ticket);
        assert_eq!(standing(client), "suspect behind");
    }
    wait_until("a new ticket has", || {
        follower.renew("p2");
        standing(client) == "enforcing current"
    });
}

#[test]
fn a_batch_is_taken_whole_and_in_its_turn_or_not_at_all() {
    let server = Server::start();
    let (mut follower, client) = (Follower::at_work(&server), &mut server.client());
    client.ok("MSET k:2 old k:3 old");
    let (claim, step) = (follower.claim, follower.step);
    for (claim, step) in [(claim + 1, step + 1), (claim, step + 2), (claim, step - 1)] {
        assert_eq!(follower.send(Batch::new(claim, step), "2 3"), VOID);
    }
    assert!(client.run("GUARD.FEED f k:2 junk").starts_with("ERR batch is malformed"));
    assert_eq!(
        (client.run("PBF.MEXISTS f 2 3"), client.run("EXISTS k:2 k:3")),
        ("0 0".into(), "2".into())
    );

    // It voids a load as GUARD.ADD does, and leaves a key that no guard could have filled.
    let token = client.run("GUARD.GET f 1 k:1").replace("MISS ", "");
    client.run("HSET k:4 not ours");
    follower.feed("1 2 3 4", |_| {});
    assert_eq!(client.run(&format!("GUARD.SET f 1 k:1 {token} old")), "0");
    assert_eq!(
        (client.run("PBF.MEXISTS f 2 3"), client.run("KEYS k:*")),
        ("1 1".into(), "k:4".into())
    );

    // The same batch again is answered, and does nothing.
    client.ok("SET k:2 new");
    assert!(!follower.send(Batch::new(claim, follower.step), "2").starts_with("ERR"));
    assert_eq!(client.run("GET k:2"), "new");

    client.ok("GUARD.CONFIG f hold-ms 5000");
    follower.feed("2", |_| {});
    let token = client.run("GUARD.GET f 2 k:2").replace("MISS ", "");
    client.run(&format!("GUARD.SET f 2 k:2 {token} lagging"));
    assert!(client.get::<i64>("PTTL k:2") <= 5000, "it is held");
}

#[test]
fn a_follower_that_was_replaced_can_do_nothing() {
    let server = Server::start();
    let (mut first, client) = (Follower::at_work(&server), &mut server.client());
    let beat = Batch::new(first.claim, first.step + 1).to_bytes();
    client.ok("MULTI");
    client.send(&cmd!("GUARD.FEED", "f", beat));
    ["STATUS", "CLAIM 2", "END"]
        .iter()
        .for_each(|verb| _ = client.run(&format!("PBF.FOLLOW f {verb}")));
    let replies = client.run("EXEC");
    assert_eq!(replies.split(' ').nth(3), Some("1"), "{replies}");
    assert_eq!(replies.matches("ERR a follower is at work").count(), 2, "{replies}");
    first.step += 1;
    wait_until("it has been silent", || {
        !client.run("PBF.FOLLOW f CLAIM 2").starts_with("ERR a follower is at work")
    });
    assert_eq!(first.try_next("2"), VOID);
    assert_eq!(client.run(&format!("PBF.BEGIN f CLAIM {}", first.claim)), VOID);
    client.ok(&format!("PBF.FOLLOW f RELEASE {}", first.claim));

    let (second, claimed) = Follower::claim(&server, 2);
    assert_eq!((claimed.1, claimed.2.as_deref(), claimed.3), (Some(77), Some("p1"), false));
    client.ok(&format!("PBF.FOLLOW f RELEASE {}", second.claim));
    Follower::claim(&server, 3);
}

#[test]
fn the_position_travels_with_the_filter_and_the_lease_does_not() {
    let mut server = Server::with(
        "--appendonly yes --appendfsync always --cacheguard.trust-restored-filters yes",
    );
    let replica = server.replica("");
    let mut follower = Follower::at_work(&server);
    follower.client.ok("SET k:5 old");
    let many: Vec<_> = (2..500).map(|item| item.to_string()).collect();
    follower.feed(&many.join(" "), |batch| batch.deletions = 3);
    follower.renew("p2");
    let digest = follower.client.run("DEBUG DIGEST");
    replica.catch_up_with(&server);
    replica.client().ok("REPLICAOF NO ONE");
    server.restart();
    for node in [&server, &replica] {
        follower.client = node.client();
        assert_eq!(follower.client.run("DEBUG DIGEST"), digest);
        follower.client.ok("DEBUG RELOAD");
        assert_eq!(
            (standing(&mut follower.client), stat(&mut follower.client, "lag_ms")),
            ("suspect behind".into(), "nil".into())
        );
        assert_eq!(follower.try_next(""), VOID);
        let (mut next, claimed) = Follower::claim(node, 1);
        assert_eq!((claimed.1, claimed.2.as_deref(), claimed.3), (Some(77), Some("p2"), false));
        next.renew("p3");
        assert_eq!(standing(&mut next.client), "enforcing current");
    }
}

#[test]
fn a_filter_that_has_moved_owes_a_sweep_until_one_is_done() {
    let server = Server::start();
    let (mut follower, client) = (Follower::at_work(&server), &mut server.client());
    for way in ["RESTORE", "RENAME", "SWAPDB", "LOADCHUNK"] {
        match way {
            "RESTORE" => {
                let dump: Vec<u8> = client.get("DUMP f");
                assert_eq!(client.send(&cmd!("RESTORE", "f", 0, dump, "REPLACE")).text(), "OK");
            }
            "RENAME" => ["RENAME f g", "RENAME g f"].into_iter().for_each(|line| client.ok(line)),
            "SWAPDB" => (0..2).for_each(|_| client.ok("SWAPDB 0 1")),
            _ => {
                let mut chunks: Vec<(u64, Vec<u8>)> = vec![client.get("PBF.SCANDUMP f 0")];
                while let Some((cursor @ 1.., _)) = chunks.last() {
                    chunks.push(client.get(&format!("PBF.SCANDUMP f {cursor}")));
                }
                client.run("DEL f");
                for (cursor, data) in &chunks[..chunks.len() - 1] {
                    assert_eq!(client.send(&cmd!("PBF.LOADCHUNK", "f", cursor, data)).text(), "OK");
                }
            }
        }
        assert_eq!(follower.try_next(""), VOID, "{way}");
        let claimed;
        (follower, claimed) = Follower::claim(&server, 1);
        assert!(claimed.3, "{way}");
        follower.renew("p2");
        assert_eq!(standing(client), "enforcing behind");

        client.ok("SET k:1 row EX 100");
        client.ok("SET k:2 no-ttl");
        client.send(&cmd!(
            "GUARD.FEED",
            "f",
            "k:1",
            "k:2",
            "f",
            Batch::of_swept_keys(follower.claim).to_bytes()
        ));
        assert_eq!(client.run("KEYS k:*"), "k:2");
        follower.feed("", |batch| batch.sweep = Sweep::Done);
        assert_eq!(standing(client), "enforcing current");
    }
}

#[test]
fn nobody_else_vouches_for_a_followed_filter_or_hides_its_rows() {
    let server = Server::start();
    let (mut follower, client) = (Follower::at_work(&server), &mut server.client());
    assert_eq!((client.run("PBF.DEL f 1"), client.run("PBF.EXISTS f 1")), ("0".into(), "1".into()));
    for line in ["PBF.ENFORCE f FORCE", "PBF.BEGIN f"] {
        assert!(client.run(line).starts_with(FOLLOWED), "{line}");
    }

    client.ok("PBF.ENFORCE f OFF");
    follower.feed("", |batch| batch.reset = Some(Reset::new(78, "the table is another")));
    follower.rebuild();
    follower.renew("p2");
    assert_eq!(stat(client, "state"), "warming");
    client.ok("PBF.ENFORCE f");
    assert_eq!(stat(client, "state"), "enforcing");

    // A gap ends the lease at once, and the build that lacks the same rows.
    client.get::<u64>(&format!("PBF.BEGIN f CLAIM {}", follower.claim));
    follower.feed("", |batch| batch.reset = Some(Reset::new(78, "a gap")));
    let ticket = Some(follower.ticket);
    follower.feed("", |batch| batch.ticket = ticket);
    assert_eq!((standing(client), stat(client, "build")), ("suspect behind".into(), "nil".into()));

    client.ok(&format!("PBF.FOLLOW f RELEASE {}", follower.claim));
    assert_eq!([client.run("PBF.FOLLOW f END"), client.run("PBF.FOLLOW f END")], ["1", "0"]);
    assert_eq!(standing(client), "suspect none");
    assert!(client.run("PBF.ENFORCE f").contains("no longer followed"));
    client.ok("PBF.ENFORCE f FORCE");
}

#[test]
fn a_claim_alone_changes_nothing() {
    let server = Server::start();
    let client = &mut server.client();
    client.ok("PBF.RESERVE f 0.01 100 SHARD 1 4");
    client.ok("PBF.ENFORCE f");
    let digest = client.run("DEBUG DIGEST");
    for shard in ["", "SHARD 2 4"] {
        assert!(client.run(&format!("PBF.FOLLOW f CLAIM 1 {shard}")).contains("SHARD"));
    }
    client.get::<Claimed>("PBF.FOLLOW f CLAIM 1 SHARD 1 4");
    assert_eq!((standing(client), client.run("DEBUG DIGEST")), ("enforcing none".into(), digest));
}
