//! The README and the manual say what a live server does.

use redis::Value;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use testkit::client::words;
use testkit::{Client, Reply, Server, manual};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(Path::new(ROOT).join(path)).expect("the page exists")
}

#[test]
fn transcripts_replay() {
    for path in manual::pages(ROOT.as_ref()) {
        let server = Server::start();
        let count = manual::replay(&path.to_string_lossy(), &read(&path), &mut server.client());
        assert!(count > 0 || !path.ends_with("README.md"), "the README has no transcript");
    }
}

#[test]
#[should_panic(expected = "page:4: > GET k: a b")]
fn a_wrong_transcript_is_caught() {
    let page = "```redis\n> SET k 'a b'\nOK  # a comment\n> GET k\n<first> c\n```";
    manual::replay("page", page, &mut Server::start().client());
}

#[test]
fn links_resolve() {
    assert_eq!(manual::broken_links(ROOT.as_ref()), [""; 0]);
}

#[test]
fn the_commands_page_has_each_command_with_its_keywords() {
    let page = read("docs/commands.md");
    let mut documented: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    let mut name = "";
    for (_, line) in manual::lines(&page, Some("syntax")) {
        let mut words = line.split(|c: char| " []|<>()".contains(c));
        // An indented line goes on from the one before.
        name = words.next().filter(|first| !first.is_empty()).unwrap_or(name);
        let keywords = words.filter(|word| word.starts_with(|c: char| c.is_ascii_uppercase()));
        documented.entry(name).or_default().extend(keywords.map(String::from));
    }

    let server = Server::start();
    let mut client = server.client_resp3();
    let names = client.run("COMMAND LIST FILTERBY MODULE cacheguard").to_uppercase();
    let live = names.split(' ').map(|name| (name, keywords(&mut client, name)));
    assert_eq!(documented, live.collect());
}

/// The `token` fields of `COMMAND DOCS`, at any depth.
fn keywords(client: &mut Client, command: &str) -> BTreeSet<String> {
    let mut pending = vec![client.send(&words(&format!("COMMAND DOCS {command}"))).0];
    let mut tokens = BTreeSet::new();
    while let Some(value) = pending.pop() {
        match value {
            Value::Array(items) => pending.extend(items),
            Value::Map(fields) => {
                for (name, value) in fields {
                    match &*Reply(name).text() {
                        "token" => _ = tokens.insert(Reply(value).text()),
                        _ => pending.push(value),
                    }
                }
            }
            _ => {}
        }
    }
    tokens
}

#[test]
fn the_commands_page_names_each_statistic() {
    let page = read("docs/commands.md");
    let server = Server::start();
    let mut fields = server.client().map("GUARD.STATS users");
    assert!(fields.contains_key("state"));
    fields.retain(|name, _| !page.contains(&format!("`{name}`")));
    assert_eq!(fields, HashMap::new(), "these are not in the page");
}

#[test]
fn the_settings_page_has_each_setting_with_its_default() {
    let page = read("docs/settings.md");
    let rows = page.lines().filter(|line| line.starts_with("| `")).map(|row| {
        let cells: Vec<_> = row.split('|').map(|cell| cell.trim().replace('`', "")).collect();
        (cells[1].clone(), cells[2].replace("unset", "nil"))
    });
    let documented: BTreeSet<_> = rows.collect();

    let server = Server::start();
    let mut client = server.client();
    client.ok("PBF.RESERVE users 0.01 100");
    let module = client.map("CONFIG GET cacheguard.*").into_iter();
    let module = module.map(|(name, default)| (name.replace("cacheguard.", ""), default));
    assert_eq!(documented, module.chain(client.map("GUARD.CONFIG users")).collect());
}
