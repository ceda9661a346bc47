//! A data set with one of everything that the module stores. The fixtures hold it too, so what is
//! checked here must stay true of them.

use super::helpers::Steps;
use testkit::Client;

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

/// Configs under which a server would have made none of the sample in the same way.
pub const OTHER_CONFIGS: &str = "--maxmemory 1 --cacheguard.max-filter-bytes 1024 \
    --cacheguard.max-deleted-items 1 --cacheguard.max-key-length 1 \
    --cacheguard.default-error-rate 0.2 --cacheguard.default-capacity 7 \
    --cacheguard.default-expansion 9 --cacheguard.null-ttl 1 --cacheguard.lease-ms 100";
