//! The forms of input that are read, and those that stop the run.

use crate::pbf::{Running, command, held, ids, pbf_with};
use testkit::Server;
use testkit::cmd;

fn fresh_filter(server: &Server) {
    server.client().run("DEL f");
    server.client().ok("PBF.RESERVE f 1e-9 1000");
}

/// Asserts that the filter gets these ids and no others.
#[track_caller]
fn reads(server: &Server, options: &str, input: impl AsRef<[u8]>, ids: &[impl AsRef<[u8]>]) {
    fresh_filter(server);
    pbf_with(server, &format!("add f {options}"), input).is(0, &[]);
    let mut client = server.client();
    for id in ids.iter().map(AsRef::as_ref) {
        assert_eq!(client.send(&cmd!("PBF.EXISTS", "f", id)).text(), "1", "{}", id.escape_ascii());
    }
    assert_eq!(client.get::<usize>("PBF.CARD f"), ids.len());
}

#[track_caller]
fn stops(server: &Server, options: &str, input: impl AsRef<[u8]>, line: u32, cause: &str) {
    fresh_filter(server);
    pbf_with(server, &format!("add f {options}"), input).is(1, &[&format!("line {line}: "), cause]);
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn lines_as_people_save_them() {
    let server = &Server::start();
    let ids = ["1", "22", "é3"];
    for text in [
        "1\n22\né3\n",
        "1\r\n22\r\né3\r\n",
        "1\n22\né3",
        "\u{feff}1\n22\né3\n",
        "\u{feff}1\r\n\u{feff}22\r\né3",
        "\n\n1\n \t\r\n22\n\né3\n\n",
        "  1\n22\t\n\u{a0}é3 \r\n",
    ] {
        reads(server, "", text, &ids);
    }
    reads(server, "", utf16("\u{feff}1\r\n22\r\né3", u16::to_le_bytes), &ids);
    reads(server, "", utf16("\u{feff}1\n22\né3\n", u16::to_be_bytes), &ids);
    reads(server, "", "7", &["7"]);
}

#[test]
fn ids_that_only_resemble_trouble_pass() {
    let ids = [
        "007",
        "-5",
        "1e10",
        "12e345",
        "1.2.3",
        "1.5",
        "192.168.100.200",
        "o'brien@example.com",
        "+4915112345678",
        "a/b+c==",
        "id",
        "null",
        "--x",
        "{5f0e}",
        "日本語",
        "/search?q=1",
    ];
    reads(&Server::start(), "", ids.join("\n"), &ids);
}

#[test]
fn what_may_be_misread_stops_the_run() {
    let server = &Server::start();
    for (input, line, cause) in [
        ("1,ann\n", 1, "--column"),
        ("1\n\n2\tbob\n", 3, "`2\\tbob` looks like a row"),
        ("1;ann\n", 1, "row of a table"),
        ("1|ann\n", 1, "row of a table"),
        ("1   ann\n", 1, "space"),
        ("\nid\n1\n", 2, "header"),
        ("USER_ID\n1\n", 1, "header"),
        (" sku \n-----\n   1\n(1 row)\n", 2, "psql -XAt"),
        ("+----+\n| id |\n", 1, "drawn for the screen"),
        ("1\n2\n3\n(3 rows)\n", 4, "drawn for the screen"),
        ("1\n\\N\n", 2, "missing value"),
        ("1\nNULL\n", 2, "missing value"),
        ("\"1\"\n", 1, "quotes"),
        ("'1'\n", 1, "quotes"),
        ("=\"007\"\n", 1, "quotes"),
        ("corp\\\\ann\n", 1, "backslash"),
        ("ann\n??\n", 2, "--default-character-set=utf8mb4"),
        ("\\\\x0a1b\n", 1, "encode(id, 'hex')"),
        ("1\n1.23E+11\n", 2, "spreadsheet"),
        ("1E+11\n", 1, "spreadsheet"),
        ("1,23457E+11\n", 1, "spreadsheet"),
        ("42.0\n", 1, "spreadsheet"),
        ("1.234.567\n", 1, "spreadsheet"),
        ("1\r2\r3\r", 1, "carriage return"),
        ("1\u{200b}\n", 1, "invisible"),
        ("1\0\n\x002\0\n\0", 1, "byte-order mark"),
    ] {
        stops(server, "", input, line, cause);
    }
    stops(server, "", b"1\ncaf\xe9\n", 2, "`caf\\xe9` is not text");
    stops(server, "", b"\xff\xfe1\0\n\0\x00\xd8\n\0", 2, "is not text");
}

#[test]
fn a_long_list_is_read_as_carefully_as_a_short_one() {
    let server = &Server::start();
    let around = |odd: &str| format!("{}{odd}\n{}", ids(1..=20_000), ids(20_002..=30_000));
    for (odd, cause) in [("NULL", "missing value"), ("----", "screen"), ("1.0", "spreadsheet")] {
        stops(server, "", around(odd), 20_001, cause);
    }
    for odd in ["20001", "\n\n20001", " 20001\r"] {
        fresh_filter(server);
        pbf_with(server, "add f", around(odd)).is(0, &["30,000 ids"]);
        assert_eq!(held(&mut server.client(), "f", 1..=31_000), 30_000);
    }
    server.client().ok("GUARD.CONFIG f item-format int");
    pbf_with(server, "add f", around("007")).is(1, &["line 20001: `007`"]);
}

#[test]
fn raw_takes_every_byte_and_every_other_reading() {
    let server = &Server::start();
    let lines: [&[u8]; 8] =
        [b"\xef\xbb\xbf1", b" 2 ", b"3\r", b"", b"\r", b"a,\"b\"\t\\N", b"\xff\0", b"last\r"];
    let trimmed: [&[u8]; 4] = [b"1", b"2", b"3", b"last"];
    reads(server, "--raw", lines.join(&b'\n'), &[&lines[..], &trimmed].concat());
    reads(server, "--raw", "a\\\\b\r\n", &["a\\\\b\r", "a\\b\r", "a\\\\b", "a\\b"]);
    reads(server, "--raw", "\\0\\t\\n\nc:\\x\n", &["\\0\\t\\n", "\0\t\n", "c:\\x"]);
    reads(server, "--raw --column id", "id\r\n 1.0\r\nNULL\r\n", &[" 1.0", "1.0", "NULL"]);
    stops(server, "--raw", utf16("\u{feff}a b\r\nc\r\n", u16::to_le_bytes), 2, "UTF-16");
    stops(server, "--raw", utf16("\u{feff}a b\r\nc\r\n", u16::to_be_bytes), 1, "UTF-16");

    let many: Vec<String> = (0..9000).map(|id| format!("{id}{}", "\r".repeat(id % 2))).collect();
    let bare = (1..9000).step_by(2).map(|id| id.to_string());
    reads(server, "--raw", many.join("\n"), &many.iter().cloned().chain(bare).collect::<Vec<_>>());
}

#[test]
fn whoever_is_told_to_give_raw_gets_the_id() {
    let server = &Server::start();
    for (options, input, id) in [
        ("", "corp\\\\ann\n", "corp\\ann"),
        ("", "corp\\tom\n", "corp\\tom"),
        ("", "\u{feff}ann lee\r\n", "ann lee"),
        ("", "ann lee\ncorp\\\\ann\n", "corp\\ann"),
        ("", "why?\n", "why?"),
        ("--column id", "id\na\\b\n", "a\\b"),
        ("--column id", "id\tn\ncorp\\\\ann\t1\n", "corp\\ann"),
        ("--column id", "id\na;b\n", "a;b"),
    ] {
        fresh_filter(server);
        let refused = pbf_with(server, &format!("add f {options}"), input).is(1, &["give --raw"]);
        assert!(
            options.is_empty() || !(refused.says("CSV") || refused.says("--column")),
            "{refused:?}"
        );
        pbf_with(server, &format!("add f {options} --raw"), input).is(0, &[]);
        assert_eq!(server.client().send(&cmd!("PBF.EXISTS", "f", id)).text(), "1", "{input}");
    }
    for input in ["1\r2\r", "\\\\x0a1b\n", "+----+\n| id |\n"] {
        assert!(!pbf_with(server, "add f", input).is(1, &[]).says("--raw"), "{input}");
    }
}

#[test]
fn a_column_of_an_export() {
    let server = &Server::start();
    for text in [
        "id\n1\n2\n",
        "id,name\n1,ann\n2,bob",
        "\u{feff}\"name\",\"id\"\r\n\"Doe, \"\"J\"\"\",\"1\"\r\n\"two\r\n\r\nlines\",2\r\n",
        "name\tid\na,b\t1\nsay \"hi\"\t2\n",
        "name;ID\na,b;1\n;\nc;2\n",
        "sep=;\nid;name\n1;ann\n2;bob\n",
        "id|name\n1|ann\n2|bob\n",
        "\nname, id\nann, 1 \n\nbob, 2\n",
        "ID,id\n8,1\n9,2\n",
        "id,name\r1,ann\r2,\"b\nob\"\r",
        "Users\nas of today\n\nid\n1\n2\n",
        "Users;;\r\"Exported; by ann\";;\r;;\rid;name;town\r1;ann;x\r2;bob;y\r",
        "name,id\n\"big\" ann,\"1\" \nbob,2\n",
    ] {
        reads(server, "--column id", text, &["1", "2"]);
    }
    reads(server, "--column id", utf16("\u{feff}id\tn\r\n1\ta\r\n", u16::to_le_bytes), &["1"]);
    reads(server, "--column id", b"id,name\n1,caf\xe9\n", &["1"]);
    reads(server, "--column id", "id,n\n\"a,b\",\nc d,\ne\\f,\n", &["a,b", "c d", "e\\f"]);
    reads(server, "--column id", "id\tn\n\"12\"3\t\n\"a\"\t\n", &["\"12\"3", "\"a\"", "a"]);
}

#[test]
fn a_table_that_may_be_misread_stops_the_run() {
    let server = &Server::start();
    for (input, line, cause) in [
        ("key,name\n1,ann\n", 1, "no column `id`"),
        ("id,id\n1,2\n", 1, "more than one"),
        ("name,id\nann,1\nDoe, J,2\n", 3, "3 fields, but the header has 2"),
        ("id,name\n1,ann\n2\n", 3, "1 field, but"),
        ("id\n1;ann\n", 2, "the header has one name"),
        ("id,name\n1,\"ann\n2,bob\n", 2, "never closes"),
        ("id,name\n1,\"ann\n2,\"bob\"\n3,cy\n", 2, "quote"),
        ("id\tname\n1\t\"ann\n2\tbob\"\n", 2, "does not close"),
        ("id,name\n\"1\n2\",ann\n", 2, "line break"),
        ("id,name\n1,\"a\nb\"\n,bob\n", 4, "nothing in the column"),
        ("id,name\n1.23E+11,ann\n", 2, "spreadsheet"),
        ("id,name\n\"1,234\",ann\n", 2, "spreadsheet"),
        ("id\tname\n\\N\tann\n", 2, "missing value"),
        ("id\tname\na\\tb\tann\n", 2, "backslash"),
        ("name, id\nann, \"1\"\n", 2, "quotes"),
        (" id | name\n----+------\n  1 | ann\n", 2, "drawn for the screen"),
        ("id,name\n1\r2,ann\n", 2, "carriage return"),
        ("id,name\n\"12\"3,ann\n", 2, "after the id's closing quote"),
        ("id\n\"12\"3\n", 2, "after the id's closing quote"),
        ("name,id\n\"a\nb\",\"12\"3\n", 3, "after the id's closing quote"),
        ("key,kind\n1,id\n2,other\n", 1, "no column `id`"),
    ] {
        stops(server, "--column id", input, line, cause);
    }
}

#[test]
fn the_format_rule_stops_the_run_even_if_raw() {
    let server = &Server::start();
    fresh_filter(server);
    server.client().ok("GUARD.CONFIG f item-format int item-max 100");
    pbf_with(server, "add f", "1\n007\n").is(1, &["line 2: `007`", "item-format int"]);
    pbf_with(server, "add f --raw", "01\r\n").is(1, &["line 1: `01\\r`", "format rule"]);
    pbf_with(server, "add f --column id", "id\n100\n101\n").is(1, &["line 3: `101`", "item-max"]);
}

#[test]
fn an_endless_line_or_quote_stops_the_run_before_it_ends() {
    let server = &Server::start();
    fresh_filter(server);
    for (options, start, piece) in
        [("", "1\n", "x"), ("--raw", "1\n", "x"), ("--column id", "id\n\"", "x\n")]
    {
        let mut running = Running::start(&mut command(&server.url(), &format!("add f {options}")));
        running.write(format!("{start}{}", piece.repeat(2 << 20)));
        let ended = running.wait().is(1, &["line 2: ", "1 MiB"]);
        assert!(ended.stderr.len() < 500);
    }
}

#[test]
fn text_from_users_is_escaped() {
    let server = &Server::start();
    fresh_filter(server);
    for ended in [
        pbf_with(server, "add f", "\x1b[2J\u{9b}\u{202e}\n").is(1, &["\\u{1b}[2J"]),
        pbf_with(server, "add f\x1b[2J", "").is(1, &["\\u{1b}[2J"]),
        pbf_with(server, "stats f\x1b[2J", "").is(1, &["\\u{1b}[2J"]),
        pbf_with(server, "stats f\u{9b}\u{202e} --json", "").is(1, &["f\\u009b\\u202e"]),
        pbf_with(server, "add f - \u{9b}\x1b[2J", "").is(2, &[]),
    ] {
        assert!(!["\x1b", "\u{9b}", "\u{202e}"].iter().any(|raw| ended.says(raw)), "{ended:?}");
    }
}
