//! `examples/prometheus` with the real exporter and promtool: `make test-monitoring`.

use cacheguard_core::follow::{Batch, Reset};
use serde_json::json;
use std::collections::{BTreeMap, VecDeque};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use testkit::guard::*;
use testkit::{Server, cmd, free_port, poll, wait_until};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/prometheus");

/// From a series, as the exporter writes it, to its value.
type Scrape = BTreeMap<String, f64>;

struct Exporter {
    child: Child,
    address: String,
}

impl Exporter {
    /// Runs `REDIS_EXPORTER`, or else Debian's, on the script.
    fn watch(server: &Server) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let program = std::env::var("REDIS_EXPORTER").unwrap_or("prometheus-redis-exporter".into());
        let child = Command::new(program)
            .args(["--redis.addr", &server.url(), "--web.listen-address", &address])
            .arg("--script")
            .arg(Path::new(EXAMPLE).join("cacheguard.lua"))
            .stderr(Stdio::null())
            .spawn();
        Self { child: child.expect("the exporter runs"), address }
    }

    fn scrape(&self) -> Scrape {
        let mut stream = poll("the exporter listens", || TcpStream::connect(&self.address).ok());
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        let mut page = String::new();
        stream.read_to_string(&mut page).unwrap();
        let samples = page.lines().filter(|line| line.starts_with("redis_"));
        let samples = samples.filter_map(|line| line.rsplit_once(' '));
        samples.map(|(series, value)| (series.into(), value.parse().unwrap())).collect()
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn figure(scrape: &Scrape, key: &str) -> Option<f64> {
    let label = format!("key=\"cacheguard_{key}\"");
    scrape.iter().find(|(series, _)| series.contains(&label)).map(|(_, value)| *value)
}

#[track_caller]
fn promtool_test(file: &Path) {
    let output = Command::new("promtool").args(["test", "rules"]).arg(file).output();
    let output = output.expect("promtool runs");
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{text}");
}

#[test]
fn the_rules_pass_their_unit_tests() {
    promtool_test(&Path::new(EXAMPLE).join("rules_test.yml"));
}

#[test]
fn the_exporter_publishes_every_figure_of_info_and_stats() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "");
    guard.cache(1, "row");
    guard.cache_null(2);
    guard.read_all([1, 1, 2, ABSENT, ABSENT + 1, ABSENT + 2]);
    let scrape = Exporter::watch(&server).scrape();

    let info = guard.run("INFO cacheguard");
    let totals = info.lines().filter_map(|line| line.strip_prefix("cacheguard_")?.split_once(':'));
    for (name, value) in totals {
        assert_eq!(figure(&scrape, name), Some(value.parse().unwrap()), "{name}");
    }
    for (name, value) in guard.map("GUARD.STATS f") {
        if let Ok(value) = value.parse() {
            assert_eq!(figure(&scrape, &format!("filter_{name}:f")), Some(value), "{name}");
        }
    }
    let expected = [
        ("block_rate", Some(0.375)),
        ("filter_enforcing:f", Some(1.0)),
        ("filter_has_advice:f", Some(0.0)),
        ("filter_follower_behind:f", Some(0.0)),
        ("filters_unpublished", Some(0.0)),
    ];
    for (key, value) in expected {
        assert_eq!(figure(&scrape, key), value, "{key}");
    }
}

#[test]
fn the_script_finds_filters_of_any_name_and_database_and_scans_nothing() {
    let server = Server::start();
    let mut client = server.client();
    let mut make = |db: u8, name: &[u8]| {
        client.ok(&format!("SELECT {db}"));
        client.send(&cmd!("PBF.RESERVE", name, 0.01, 10));
        assert_eq!(client.send(&cmd!("PBF.ENFORCE", name)).text(), "OK");
    };
    make(0, b"{users:7}");
    make(0, b"a\xff\n%@3");
    make(3, b"a");
    (0..500).for_each(|tenant| make(9, format!("tenant{tenant}").as_bytes()));
    let scrape = Exporter::watch(&server).scrape();
    for name in ["{users:7}", "a%FF%0A%25%403", "a@3", "tenant0@9"] {
        assert_eq!(figure(&scrape, &format!("filter_enforcing:{name}")), Some(1.0), "{name}");
    }
    assert_eq!(figure(&scrape, "filters_unpublished"), Some(3.0));
    let ran = client.run("INFO commandstats");
    assert!(!ran.contains("cmdstat_scan") && !ran.contains("cmdstat_keys"), "{ran}");
}

#[test]
fn the_script_runs_on_a_replica_and_on_a_full_or_paused_server() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "");
    let replica = server.replica("");
    guard.ok("CONFIG SET maxmemory 1");
    guard.ok("CLIENT PAUSE 60000 WRITE");
    for server in [&server, &replica] {
        assert_eq!(figure(&Exporter::watch(server).scrape(), "filter_items:f"), Some(1000.0));
    }
}

#[test]
fn a_cluster_node_publishes_its_own_filters() {
    let server = Server::with("--cluster-enabled yes --cluster-require-full-coverage no");
    let mut guard = Guard::on(&server);
    let slot = guard.run("CLUSTER KEYSLOT f");
    guard.ok(&format!("CLUSTER ADDSLOTS {slot}"));
    wait_until("the slot is served", || guard.run("PBF.ADD f 1") == "1");
    guard.ok("PBF.ENFORCE f FORCE");
    let scrape = Exporter::watch(&server).scrape();
    assert_eq!(figure(&scrape, "filter_items:f"), Some(1.0));
}

/// A follower sends one batch, and is never heard of again.
fn abandon_a_filter(guard: &mut Guard) {
    let (claim, ..): (u64, Option<u64>, Option<String>, bool) =
        guard.get("PBF.FOLLOW left CLAIM 1");
    let mut batch = Batch::new(claim, 1);
    batch.reset = Some(Reset::new(1, "it is new"));
    guard.send(&cmd!("GUARD.FEED", "left", batch.to_bytes()));
    assert_eq!(guard.total("followers_behind"), 1);
}

fn churn(guard: &mut Guard) {
    wait_until("a key churns", || {
        if let ("MISS", token) = split(&guard.run("GUARD.GET busy hot busy:hot")) {
            guard.run("DEL busy:hot");
            guard.run(&format!("GUARD.SET busy hot busy:hot {token} row"));
        }
        guard.total("filters_churning") > 0
    });
}

/// Starts loads twice as fast as it ends them, until a good many are shed.
fn queue_up(guard: &mut Guard) {
    let (mut fills, mut id, mut shed) = (VecDeque::new(), 0, 0);
    wait_until("the database counts as slow", || {
        for _ in 0..2 {
            id += 1;
            let names = format!("busy {id} busy:{id}");
            match split(&guard.run(&format!("GUARD.GET {names}"))) {
                ("MISS", token) => fills.push_back(format!("GUARD.SET {names} {token} row")),
                _ => shed += 1,
            }
        }
        if let Some(fill) = fills.pop_front() {
            guard.run(&fill);
        }
        shed > id / 10 && guard.total("filters_slow") > 0
    });
}

/// Feeds the rules an hour in which a real server goes on as it did between two real scrapes, so
/// that a figure which the rules misname cannot go unnoticed.
#[test]
fn every_alert_fires_on_the_figures_of_a_server_in_trouble() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "breaker-percent 50 breaker-open-ms 600000");
    let exporter = Exporter::watch(&server);
    let before = exporter.scrape();
    guard.ok("DEBUG RELOAD");
    guard.cache(ABSENT, "row");
    for (id, answer) in guard.read_all(0..900).iter().enumerate() {
        guard.fail(id, payload("MISS", answer));
    }
    guard.read_all(900..1000);
    guard.run("GUARD.GET typo 1 other");
    abandon_a_filter(&mut guard);
    guard.ok("PBF.RESERVE busy 0.01 1000");
    guard.ok("GUARD.CONFIG busy lease-ms 2000");
    churn(&mut guard);
    queue_up(&mut guard);

    let series = exporter.scrape().into_iter().map(|(series, value)| {
        let step = (value - before.get(&series).unwrap_or(&value)).max(0.0);
        json!({ "series": series, "values": format!("{value}+{step}x60") })
    });
    let rules = include_str!("../../examples/prometheus/rules.yml");
    let alerts = rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: "));
    let firing =
        alerts.map(|name| json!({ "labels": format!("{{alertname=\"{name}\"}}"), "value": 1 }));
    let test = json!({
        "rule_files": [format!("{EXAMPLE}/rules.yml")],
        "tests": [{
            "interval": "1m",
            "input_series": series.collect::<Vec<_>>(),
            "promql_expr_test": [{
                "expr": "group by (alertname) (ALERTS{alertstate=\"firing\"})",
                "eval_time": "1h",
                "exp_samples": firing.collect::<Vec<_>>(),
            }],
        }],
    });
    let file = server.dir.path().join("scraped_test.yml");
    std::fs::write(&file, test.to_string()).unwrap();
    promtool_test(&file);
}

#[test]
fn the_script_needs_only_the_rights_that_the_manual_names() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "");
    guard.ok(
        "ACL SETUSER default reset on nopass +eval +info +select +guard.list +guard.stats %R~f",
    );
    assert_eq!(figure(&Exporter::watch(&server).scrape(), "filter_items:f"), Some(1000.0));
}
