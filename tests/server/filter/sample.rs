//! A data set with one of everything that the module stores. The fixtures hold it too, so what is
//! checked here must stay true of them.

use super::helpers::Steps;
use cacheguard_core::follow::{Batch, Reset};
use testkit::{Client, cmd};

/// The filters of the sample.
pub const FILTERS: [&str; 5] = ["deep", "building", "shard", "full", "implicit"];
/// Its placeholders: one confirmed, one pending.
pub const PLACEHOLDERS: [&str; 2] = ["null", "pending"];

pub const EXPIRY: &str = "99999999999";

pub fn write(client: &mut Client) {
    client.ok("PBF.RESERVE deep 1e-9 50 EXPANSION 3");
    client.add("deep", 0..400);
    client.delete("deep", 0..20);
    client.play(&format!(
        "PBF.ADD deep 19 => 1
         PBF.ENFORCE deep => OK
         GUARD.CONFIG deep null-ttl 600 jitter 5 load-rate 77 item-format int item-max 5000 => OK
         EXPIREAT deep {EXPIRY} => 1
         PBF.RESERVE shard 1e-9 10 SHARD 3 4 => OK
         PBF.MADD shard 1 3 => 1 1
         PBF.INSERT full ERROR 1e-9 CAPACITY 2 NONSCALING ITEMS 1 2 => 1 1
         GUARD.ADD full 3 none => 0
         PBF.ADD implicit 1 => 1
         GUARD.GET deep 101 pending => MISS ..."
    ));
    let (_, token): (String, String) = client.get("GUARD.GET deep 100 null");
    client.play(&format!("GUARD.NULL deep 100 null {token} => 1"));

    let first: u64 = client.get("PBF.BEGIN building ERROR 1e-9 CAPACITY 100");
    client.load(&format!("building BUILD {first}"), 0..50);
    client.ok(&format!("PBF.COMMIT building {first} 50"));
    let second: u64 = client.get("PBF.BEGIN building CAPACITY 10");
    client.load(&format!("building BUILD {second}"), 40..80);
    client.add("building", 200..210);
}

/// Requires the sample's answers, counts and settings, by commands that a replica serves too.
#[track_caller]
pub fn check(client: &mut Client) {
    check_filters(client);
    client.play(&format!("EXPIRETIME deep => {EXPIRY}"));
    for key in PLACEHOLDERS {
        client.play(&format!("TYPE {key} => cg-nullph \n MGET {key} => nil"));
        assert!(client.get::<i64>(&format!("TTL {key}")) > 0);
    }
}

#[track_caller]
pub fn check_filters(client: &mut Client) {
    client.holds("deep", 19..400);
    assert_eq!(client.found("deep", 0..19) + client.found("deep", 400..1000), 0);
    client.holds("building", 0..50);
    client.holds("building", 200..210);
    assert_eq!(client.found("building", 50..80), 0);
    assert_ne!(client.stat("building", "build"), "nil");
    assert_eq!(client.stat("shard", "shard"), "3/4");
    client.play(
        "TYPE deep => cg-filter
         PBF.CARD deep => 381
         PBF.INFO deep FILTERS => 3
         PBF.INFO deep CAPACITY => 650
         PBF.INFO deep EXPANSION => 3
         PBF.MEXISTS shard 1 3 => 1 1
         PBF.MEXISTS full 1 2 3 => 1 1 1
         PBF.INFO full EXPANSION => nil
         PBF.EXISTS implicit 1 => 1",
    );
}

/// Requires what only a primary can show: the settings, and what the placeholders answer.
#[track_caller]
pub fn check_guard(client: &mut Client) {
    check_settings(client);
    client.play("GUARD.GET deep 100 null => NULL nil");
    let pending = client.run("GUARD.GET deep 101 pending");
    assert!(pending.starts_with("BUSY") || pending.starts_with("MISS"), "{pending}");
}

#[track_caller]
pub fn check_settings(client: &mut Client) {
    let settings = client.map("GUARD.CONFIG deep");
    let names = ["null-ttl", "jitter", "load-rate", "item-format", "item-max"];
    assert_eq!(names.map(|name| &settings[name]), ["600", "5", "77", "int", "5000"]);
    client.refused("PBF.BEGIN implicit", "CAPACITY");
}

/// The filters that need format 2.
pub const LATER_FILTERS: [&str; 2] = ["exact", "followed"];
const LATER_SETTINGS: [(&str, &str); 4] =
    [("stale-ttl", "30"), ("recheck-rate", "5"), ("adaptive-loads", "0"), ("max-lag-ms", "2500")];
/// Four have a page, and two are too scattered.
const EXACT_IDS: &str = "7 40000 18446744073709551615 9000000000 5000000000000 6000000000000";

pub fn write_later(client: &mut Client) {
    client.play(&format!(
        "PBF.RESERVE exact 1e-9 10 EXACT => OK
         PBF.MADD exact {EXACT_IDS} 8 guest gone => 1 1 1 1 1 1 1 1 1
         PBF.DEL exact 8 gone => 2"
    ));
    let build: u64 = client.get("PBF.BEGIN exact EXACT");
    client.load(&format!("exact BUILD {build} BATCH 0"), 0..10);

    let (claim, ..): Claimed = client.get("PBF.FOLLOW followed CLAIM 1");
    let feed = |client: &mut Client, batch: Batch| {
        let reply = client.send(&cmd!("GUARD.FEED", "followed", batch.to_bytes())).text();
        assert!(!reply.starts_with("ERR"), "{reply}");
    };
    let mut batch = Batch::new(claim, 1);
    batch.reset = Some(Reset::new(77, "it is new"));
    feed(client, batch);
    let build: u64 =
        client.get(&format!("PBF.BEGIN followed ERROR 1e-9 CAPACITY 10 CLAIM {claim}"));
    client.play(&format!(
        "PBF.LOAD followed BUILD {build} ITEMS 1 => 1 \n PBF.COMMIT followed {build} 1 => OK"
    ));
    let mut batch = Batch::new(claim, 2);
    batch.push(b"2");
    batch.position = Some("p1".into());
    feed(client, batch);
    for (name, value) in LATER_SETTINGS {
        client.ok(&format!("GUARD.CONFIG followed {name} {value}"));
    }
}

/// A claim, the source, the position, and whether a sweep is owed.
type Claimed = (u64, Option<u64>, Option<String>, bool);

/// On a primary.
#[track_caller]
pub fn check_later(client: &mut Client) {
    client.play(&format!(
        "PBF.TEST exact ITEMS {EXACT_IDS} guest 8 gone 6 => 1111111000
         PBF.CARD exact => 7
         PBF.TEST followed ITEMS 1 2 3 => 110"
    ));
    assert_eq!(["exact", "deleted"].map(|field| client.stat("exact", field)), ["1", "1"]);
    assert_ne!(client.stat("exact", "build"), "nil");
    assert_eq!(["state", "follower"].map(|it| client.stat("followed", it)), ["suspect", "behind"]);
    let (_, source, position, owes_sweep): Claimed = client.get("PBF.FOLLOW followed CLAIM 1");
    assert_eq!((source, position.as_deref(), owes_sweep), (Some(77), Some("p1"), true));
    let settings = client.map("GUARD.CONFIG followed");
    LATER_SETTINGS.iter().for_each(|&(name, value)| assert_eq!(settings[name], value));
}

/// Configs under which a server would have made none of the sample in the same way.
pub const OTHER_CONFIGS: &str = "--maxmemory 1 --cacheguard.max-filter-bytes 1024 \
    --cacheguard.max-deleted-items 1 --cacheguard.max-key-length 1 \
    --cacheguard.default-error-rate 0.2 --cacheguard.default-capacity 7 \
    --cacheguard.default-expansion 9 --cacheguard.null-ttl 1 --cacheguard.lease-ms 100";
