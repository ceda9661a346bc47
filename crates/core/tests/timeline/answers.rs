//! The format rule, TTLs, settings and holds.

use crate::world::{ABSENT, Answer, Fill, World};
use cacheguard_core::guard::{BadSetting, Setting, Settings};

#[test]
fn the_format_rule_comes_before_the_cache_and_writes_nothing() {
    let mut world = World::new("");
    world.each(500..501, World::set);
    world.configure("item-format int item-min 10 item-max 499");
    assert_eq!([9, 500].map(|id| world.get(id)), [Answer::Invalid; 2]);
    assert_eq!(world.misses(0..1000), 490);
    assert_eq!(world.keys(), 491);
    world.configure("item-max default item-maxlen 3");
    assert_eq!([500, 1000].map(|id| world.get(id)), [Answer::Hit, Answer::Invalid]);
}

#[test]
fn nulls_and_values_last_their_ttl_give_or_take_the_jitter() {
    let mut world = World::new("null-ttl 60 value-ttl 300");
    world.each(0..500, World::null);
    world.each(500..1000, World::set);
    assert_eq!(world.at(47_999).keys(), 1000);
    assert!((700..800).contains(&world.at(60_000).keys()));
    assert_eq!(world.at(72_000).keys(), 500);
    assert_eq!(world.at(239_999).keys(), 500);
    assert!((200..300).contains(&world.at(300_000).keys()));
    assert_eq!(world.at(360_000).keys(), 0);
}

#[test]
fn a_filter_s_setting_overrides_the_default_until_it_is_dropped_or_the_filter_is_lost() {
    let mut world = World::new("value-ttl 5");
    world.defaults()[Setting::Jitter] = 0;
    world.defaults()[Setting::ValueTtl] = 7;
    assert_eq!(world.each(0..1, World::set), [Fill::Store { ttl_ms: 5000 }]);
    world.configure("value-ttl default null-ttl 5");
    assert_eq!(world.each(1..2, World::set), [Fill::Store { ttl_ms: 7000 }]);
    world.run("DEL f");
    assert_eq!(world.each(2..3, World::null), [Fill::Store { ttl_ms: 60_000 }]);
}

#[test]
fn settings_are_checked_as_a_whole() {
    let check = |pairs: &[(&str, &str)]| {
        let pairs = pairs.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes()));
        Settings::default().with(pairs).err()
    };
    let (int, min) = (("item-format", "int"), ("item-min", "100"));
    assert_eq!(check(&[min, int]), None);
    assert_eq!(check(&[min]), Some(BadSetting::RangeNeedsInt));
    assert_eq!(check(&[int, min, ("item-max", "99")]), Some(BadSetting::MinAboveMax));
    assert_eq!(check(&[int, min, ("item-maxlen", "2")]), Some(BadSetting::MaxlenRefusesAll));
}

#[test]
fn a_hold_caps_what_is_cached_and_outlasts_a_del() {
    let mut world = World::new("hold-ms 2000 jitter 0");
    world.add(ABSENT);
    let token = world.at(500).miss(ABSENT);
    assert_eq!(world.at(600).null(ABSENT, token), Fill::Store { ttl_ms: 1400 });
    world.del(ABSENT);
    let token = world.at(1900).miss(ABSENT);
    assert_eq!(world.set(ABSENT, token), Fill::Store { ttl_ms: 100 });
    assert_eq!(world.at(1999).get(ABSENT), Answer::Hit);
    let token = world.at(2000).miss(ABSENT);
    assert_eq!(world.set(ABSENT, token), Fill::Store { ttl_ms: 3_600_000 });
}

#[test]
fn a_second_write_extends_the_hold() {
    let mut world = World::new("hold-ms 2000");
    world.add(1);
    world.at(1500).add(1);

    assert_eq!(world.at(2500).each(1..2, World::set), [Fill::Store { ttl_ms: 1000 }]);
}

#[test]
fn a_load_begun_in_a_hold_never_lands_after_it_even_once_its_lease_is_taken_over() {
    for taken_over in [false, true] {
        let mut world = World::new("hold-ms 2000 lease-ms 1000");
        world.add(1);
        let held = world.at(1999).miss(1);
        if taken_over {
            world.at(3000).miss(1);
        }
        assert_eq!(world.at(3001).set(1, held), Fill::Discard);
    }
}

#[test]
fn a_load_that_takes_over_after_the_hold_is_cached_in_full() {
    let mut world = World::new("hold-ms 2000 lease-ms 1000 jitter 0");
    world.add(1);
    world.at(1999).miss(1);
    assert_eq!(world.at(3000).each(1..2, World::set), [Fill::Store { ttl_ms: 3_600_000 }]);
}
