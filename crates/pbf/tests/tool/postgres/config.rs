//! The config file.

use super::shop::{Shop, run};
use crate::pbf::shard_key;
use std::process::Command;

const FILTERS: &str = r#"
[[filter]]
name = "users"
table = "users"
shards = 2
settings = { null-ttl = 31, item-format = "int" }

[[filter]]
name = "noms-é"
table = "public.users"
item = "{name:lower}"
cache-keys = ["name:{item}"]
owns-keys = true
error = 1e-9
"#;

fn path(flag: &str) -> &str {
    flag.strip_prefix("--config ").unwrap()
}

#[test]
fn one_file_names_the_servers_and_many_filters() {
    let mut shop = Shop::start();
    let config = shop.config(FILTERS);
    let without_url = |words: &str| {
        let mut tool = Command::new(env!("CARGO_BIN_EXE_pbf"));
        run(tool.args(format!("{words} {config}").split(' ')))
    };
    without_url("rebuild noms-é").is(0, &[]);
    assert_eq!(shop.redis.run("DBSIZE"), "1");
    without_url("rebuild orders").is(1, &["has no filter `orders`"]);
    without_url("rebuild").is(0, &["users (2 shards)", "noms-é"]);
    assert!(shop.holds(&shard_key(7, 2), "7") && shop.holds("noms-é", "user 7"));
    assert_eq!(shop.redis.map("GUARD.CONFIG {users:1}")["null-ttl"], "31");

    shop.sql("UPDATE users SET name = 'Ada' WHERE id = 7");
    assert_eq!(without_url("verify").is(1, &[]).stdout, "noms-é: ada\n");
    shop.sql("UPDATE users SET name = NULL");
    without_url("rebuild").is(3, &["noms-é is wholly old"]);
}

#[test]
fn a_file_is_read_however_an_editor_saved_it() {
    let mut shop = Shop::start();
    let config = shop.config(FILTERS);
    let text = std::fs::read_to_string(path(&config)).unwrap();
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for bytes in [
        marked.clone().into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        text.replace('\n', " \r").into_bytes(),
    ] {
        std::fs::write(path(&config), bytes).unwrap();
        shop.redis.ok("FLUSHALL");
        run(&mut shop.bare(&format!("rebuild {config}"))).is(0, &[]);
        assert!(shop.holds("noms-é", "user 7"));
    }
}

#[test]
fn a_wrong_file_is_named_with_its_line_and_nothing_is_made() {
    let mut shop = Shop::start();
    let config = shop.config(FILTERS);
    let text = std::fs::read_to_string(path(&config)).unwrap().replace("app@", "app:s3cret@");
    let changed = |from: &str, to: &str| text.replace(from, to).into_bytes();
    for (bytes, cause) in [
        (changed("postgres'", "postgres"), "line 2: "),
        (changed("postgres://", "oracle://"), "line 2: the database URL must start with"),
        (changed("db =", "database ="), "line 2: unknown field `database`"),
        (changed("db =", "# db ="), "missing field `db`"),
        (changed("db =", "slot = 'A b'\ndb ="), "a slot's name"),
        (changed("shards = 2", "shards = 0"), "line 7: "),
        (changed("shards = 2", "shards = 65536"), "line 7: "),
        (changed("null-ttl", "nul-ttl"), "nul-ttl"),
        (changed("= 31", "= -1"), "filter `users`: null-ttl must be in the range"),
        (changed("cache-keys", "cache_keys"), "line 14: unknown field `cache_keys`"),
        (changed("name:{item}", "{item}"), "line 14: a cache key needs a fixed prefix"),
        (changed("{name:lower}", "{name:low}"), "line 13: there is no `:low`"),
        (changed("1e-9", "1.0"), "error must be between 0 and 1"),
        (changed("noms-é", "users"), "two filters are named `users`"),
        (changed(FILTERS, ""), "there is no [[filter]]"),
        (text.chars().map(|c| c as u8).collect(), "line 11 is not UTF-8"),
        (text.encode_utf16().map(|unit| unit & 127).flat_map(u16::to_le_bytes).collect(), "UTF-8"),
        (vec![b'#'; 2 << 20], "over 1 MiB"),
    ] {
        std::fs::write(path(&config), bytes).unwrap();
        let ended = run(&mut shop.bare(&format!("rebuild {config}"))).is(1, &["pbf.toml: ", cause]);
        assert!(!ended.says("s3cret"), "{ended:?}");
    }
    // The first filter is not made either.
    std::fs::write(path(&config), changed("public.users", "people")).unwrap();
    run(&mut shop.bare(&format!("rebuild {config}"))).is(1, &["no table `people`"]);
    run(&mut shop.bare(&format!("rebuild {config}.gone"))).is(1, &["pbf.toml.gone: No such file"]);
    shop.assert_nothing_made();
}
