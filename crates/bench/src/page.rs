//! Keeps docs/benchmarks.md current. A section's tables stand between `<!-- bench:NAME -->` and
//! `<!-- /bench -->`, and the chart is drawn from whatever the page then holds.

use crate::chart;
use crate::rig::Rig;
use std::collections::HashMap;
use std::fs;

pub fn publish(section: &str, markdown: &str) {
    let path = testkit::root().join("docs/benchmarks.md");
    let mut page = fs::read_to_string(&path).expect("the page is readable");
    let marker = format!("<!-- bench:{section} -->\n");
    let start = page.find(&marker).expect("the page has the section's marker") + marker.len();
    let length = page[start..].find("<!-- /bench -->").expect("the marker is closed");
    page.replace_range(start..start + length, &format!("\n{markdown}\n"));
    fs::write(path.with_extension("svg"), chart::draw(&page)).expect("the chart is writable");
    fs::write(path, page).expect("the page is writable");
}

/// The hardware and the software that a figure was measured on.
pub fn setting(rig: &mut Rig) -> String {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpuinfo.lines().find(|line| line.starts_with("model name"));
    let cpu = model.and_then(|line| line.split(": ").nth(1)).unwrap_or(std::env::consts::ARCH);
    let cores = std::thread::available_parallelism().map_or(1, usize::from);

    let info: redis::InfoDict = rig.client.get("INFO server");
    let version = |name: &str| {
        let version: String = info.get(&format!("{}_version", name.to_lowercase()))?;
        Some(format!("{name} {version}"))
    };
    let server = version("Valkey").or_else(|| version("Redis")).expect("a version");

    let modules: Vec<HashMap<String, redis::Value>> = rig.client.get("MODULE LIST");
    let bloom =
        modules.iter().find(|module| module["name"] == redis::Value::BulkString("bf".into()));
    let peer = match bloom.map(|module| &module["ver"]) {
        Some(redis::Value::Int(999_999)) => "RedisBloom (unreleased build)".into(),
        Some(redis::Value::Int(v)) => {
            format!("RedisBloom {}.{}.{}", v / 10_000, v / 100 % 100, v % 100)
        }
        _ => "no peer".into(),
    };
    format!("{cpu}, {cores} cores; {server}, {peer}")
}
