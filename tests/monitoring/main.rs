//! `examples/prometheus` with the real exporter and promtool: `make test-monitoring`.

use serde_json::json;
use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use testkit::guard::*;
use testkit::{Server, free_port, poll};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/prometheus");

/// From a series, as the exporter writes it, to its value.
type Scrape = BTreeMap<String, f64>;

struct Exporter {
    child: Child,
    address: String,
}

impl Exporter {
    /// Runs `REDIS_EXPORTER`, or else Debian's, on the script with the tests' filters in its list.
    fn watch(server: &Server) -> Self {
        let script = include_str!("../../examples/prometheus/cacheguard.lua");
        let path = server.dir.path().join("cacheguard.lua");
        std::fs::write(&path, script.replace("{ 'users' }", "{ 'f', '{gone:1}' }")).unwrap();
        let address = format!("127.0.0.1:{}", free_port());
        let program = std::env::var("REDIS_EXPORTER").unwrap_or("prometheus-redis-exporter".into());
        let child = Command::new(program)
            .args(["--redis.addr", &server.url(), "--web.listen-address", &address])
            .arg("--script")
            .arg(path)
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
    guard.read_all([1, 1, 2, ABSENT, ABSENT, ABSENT]);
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
        ("filter_missing:{gone:1}", Some(1.0)),
        ("filter_hit:{gone:1}", None),
    ];
    for (key, value) in expected {
        assert_eq!(figure(&scrape, key), value, "{key}");
    }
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
fn a_cluster_node_publishes_its_own_filters_and_skips_the_others() {
    let server = Server::with("--cluster-enabled yes --cluster-require-full-coverage no");
    let mut guard = Guard::on(&server);
    let slot = guard.run("CLUSTER KEYSLOT f");
    guard.ok(&format!("CLUSTER ADDSLOTS {slot}"));
    testkit::wait_until("the slot is served", || guard.run("PBF.ADD f 1") == "1");
    let scrape = Exporter::watch(&server).scrape();
    assert_eq!(figure(&scrape, "filter_items:f"), Some(1.0));
    assert_eq!(figure(&scrape, "filter_missing:{gone:1}"), None);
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
    guard.ok("ACL SETUSER default reset on nopass +eval +info +guard.stats %R~f");
    assert_eq!(figure(&Exporter::watch(&server).scrape(), "filter_items:f"), Some(1000.0));
}
