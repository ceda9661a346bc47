//! A scan and the binlog must spell each kind of key alike, and as an application would.

use super::shop::Shop;
use crate::pbf::Running;
use testkit::Flavor;

on_both!(a_scan_and_the_binlog_spell_keys_alike);

/// A column's type, its value in SQL, how the template spells it, and the items that this gives.
type Key = (&'static str, &'static str, &'static str, &'static [&'static str]);

const KEYS: &[Key] = &[
    ("tinyint", "-128", "", &["-128"]),
    ("tinyint unsigned", "255", "", &["255"]),
    ("smallint", "-2", "", &["-2"]),
    ("mediumint", "-8388608", "", &["-8388608"]),
    ("mediumint unsigned", "16777215", "", &["16777215"]),
    ("int unsigned", "4294967295", "", &["4294967295"]),
    ("int(6) zerofill", "42", "", &["42"]),
    ("bigint", "-9223372036854775808", "", &["-9223372036854775808"]),
    ("bigint unsigned", "18446744073709551615", "", &["18446744073709551615"]),
    ("decimal(25)", "-1000000000000000000000007", "", &["-1000000000000000000000007"]),
    ("decimal(18)", "7", "", &["7"]),
    ("decimal(5)", "0", "", &["0"]),
    ("int", "NULL", "", &[]),
    (
        "binary(16)",
        "X'000a5c09ff0102030405060708090000'",
        ":uuid",
        &["000a5c09-ff01-0203-0405-060708090000"],
    ),
    ("binary(4)", "X'20'", ":hex", &["20000000"]),
    ("varbinary(300)", "X'610a00'", ":raw", &["a\n\0"]),
    ("varchar(9) COLLATE utf8mb4_bin", "'😀 '", "", &["😀 "]),
    ("varchar(9) COLLATE utf8mb4_bin", "''", "", &[""]),
    ("varchar(90) COLLATE utf8mb4_general_ci", "'İ@ΟΔΟΣ'", ":lower", &["i\u{307}@οδος"]),
    ("varchar(9) CHARSET utf8mb3", "'Ünï'", ":exact", &["Ünï"]),
    ("varchar(9) CHARSET latin1", "'Café €'", ":lower", &["café €"]),
    ("varchar(9) CHARSET ascii", "'Ab'", ":exact", &["Ab"]),
    ("varchar(9) COLLATE cp1251_bin", "'Привет'", "", &["Привет"]),
    ("varchar(9) COLLATE gbk_bin", "'缓存a'", "", &["缓存a"]),
    ("varchar(9) COLLATE sjis_bin", "'表示~'", "", &["表示~"]),
    ("varchar(9) COLLATE utf32_bin", "'ab'", "", &["ab"]),
    ("char(3) COLLATE utf16_bin", "'a'", "", &["a", "a  "]),
    ("char(2) COLLATE latin1_bin", "'é '", "", &["é", "é "]),
    (
        "char(64) COLLATE utf8mb4_bin",
        "REPEAT('ab', 32)",
        "",
        &["abababababababababababababababababababababababababababababababab"],
    ),
    ("text COLLATE utf8mb4_bin", "'a\\nb'", "", &["a\nb"]),
    ("int AS (tenant + 1) STORED", "DEFAULT", "", &["8"]),
    ("int AS (tenant + 2) VIRTUAL", "DEFAULT", "", &["9"]),
];

const MARIADB_KEYS: &[Key] = &[
    (
        "uuid",
        "'00112233-4455-1677-8899-AABBCCDDEE00'",
        "",
        &["00112233-4455-1677-8899-aabbccddee00"],
    ),
    (
        "uuid",
        "'00112233-4455-7677-8899-aabbccddeeff'",
        "",
        &["00112233-4455-7677-8899-aabbccddeeff"],
    ),
];

/// Columns that come before the keys, and that the follower must step over.
const OTHERS: &[(&str, &str)] = &[
    ("float", "1.5"),
    ("double", "2.5"),
    ("decimal(30, 11)", "3.5"),
    ("bit(10)", "5"),
    ("bit(16)", "5"),
    ("year", "2020"),
    ("date", "'2020-01-02'"),
    ("time(3)", "'01:02:03'"),
    ("datetime", "'2020-01-02'"),
    ("datetime(6)", "'2020-01-02'"),
    ("timestamp(1) NULL", "'2020-01-02'"),
    ("enum('a', 'b')", "'b'"),
    ("set('a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'i')", "'i'"),
    ("json", "'{\"a\": [1]}'"),
    ("geometry", "POINT(1, 2)"),
    ("tinyblob", "'a'"),
    ("longtext", "REPEAT('a', 70000)"),
    ("varchar(300) /*M! COMPRESSED */", "REPEAT('a', 200)"),
    ("text /*M! COMPRESSED */", "REPEAT('a', 200)"),
    ("int", "NULL"),
];

fn a_scan_and_the_binlog_spell_keys_alike(flavor: Flavor) {
    let mut shop = Shop::start(flavor);
    let keys = [KEYS, if flavor == Flavor::MariaDb { MARIADB_KEYS } else { &[] }].concat();
    let (mut columns, mut values) = (String::new(), String::new());
    for (index, (kind, value)) in OTHERS.iter().enumerate() {
        columns += &format!("other{index} {kind}, ");
        values += &format!("{value}, ");
    }
    let table = "table = '`odd.na``mé`'\nerror = 1e-9\nowns-keys = true";
    let mut config = format!("db = '{}'\n[[filter]]\nname = 'whole'\n{table}\n", shop.url("app"));
    let mut expected = vec![("whole".to_owned(), &["-3:7"][..])];
    for (index, (kind, value, spelling, items)) in keys.iter().enumerate() {
        columns += &format!("k{index} {kind}, ");
        values += &format!("{value}, ");
        config +=
            &format!("[[filter]]\nname = 'k{index}'\nitem = '{{k{index}{spelling}}}'\n{table}\n");
        expected.push((format!("k{index}"), items));
    }
    let path = shop.db.dir.path().join("pbf.toml");
    std::fs::write(&path, config).unwrap();
    let start = |shop: &Shop, verb| {
        Running::start(&mut shop.bare(&format!("{verb} --config {}", path.display())))
    };
    let assert_spelled = |shop: &mut Shop, by: &str| {
        for (filter, items) in &expected {
            assert!(items.iter().all(|item| shop.holds(filter, item)), "{by}: {filter} {items:?}");
            assert_eq!(shop.stat(filter, "items"), items.len().to_string(), "{by}: {items:?}");
        }
    };

    // It connects before the defaults are changed.
    let mut writer = shop.db.client();
    shop.sql(&format!(
        "CREATE TABLE `odd.na``mé` (tenant int, {columns} id int, PRIMARY KEY (id, tenant));
         SET GLOBAL sql_mode = 'PAD_CHAR_TO_FULL_LENGTH,ANSI_QUOTES', GLOBAL sql_select_limit = 0"
    ));
    let filters = expected.iter().map(|(filter, _)| &**filter).collect::<Vec<_>>().join(" ");
    let follower = start(&shop, "follow");
    shop.catch_up(&follower, &filters);
    let builds = follower.stderr().matches("building").count();
    testkit::mysql::run(&mut writer, &format!("INSERT INTO `odd.na``mé` VALUES (7, {values} -3)"));
    shop.catch_up(&follower, &filters);
    assert_spelled(&mut shop, "the binlog");
    assert_eq!(follower.stderr().matches("building").count(), builds, "{}", follower.stderr());
    drop(follower);

    shop.redis.ok("FLUSHALL");
    start(&shop, "rebuild --force").end().is(0, &[]);
    assert_spelled(&mut shop, "a scan");
}
