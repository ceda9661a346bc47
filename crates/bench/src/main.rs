//! The benchmarks behind docs/benchmarks.md, run by `make bench` and `make bench-db`.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `ONLY=mexists,guard` | runs only these sections |
//! | `SMALL=1` | a few seconds a section, for trying a change |
//! | `PEER_MODULE=path` | RedisBloom, to compare with |
//! | `PREVIOUS_MODULE=path` | another build of cacheguard, for `ONLY=previous` |
//! | `PUBLISH=1` | writes the tables and the chart into docs/ |

mod allocator;
mod bulk_lookup;
mod bystander;
mod chart;
mod clients;
mod commands;
mod db;
mod exact;
mod follow;
mod guard;
mod in_process;
mod load;
mod memory;
mod meter;
mod other;
mod page;
mod pages;
mod previous;
mod profile;
mod rates;
mod report;
mod rig;
mod scan;
mod spring;
mod stall;
mod wire;

use report::Report;
use rig::Rig;
use std::env;
use std::time::Instant;

type Section = fn(&mut Rig, &mut Report);

/// These run only when they are asked for, since they need many minutes or other programs.
const ON_REQUEST: &[&str] =
    &["scan", "previous", "rates", "profile", "clients", "spring", "db", "follow"];

/// The sections share one server, so that a large filter is filled once. Those that add new ids
/// come first, and use up the room that the filters were left with.
const SECTIONS: &[(&str, Section)] = &[
    ("madd", commands::madd),
    ("single", commands::single),
    ("mexists", commands::mexists),
    ("test", bulk_lookup::against_mexists),
    ("guard", guard::answers),
    ("pages", pages::against_single_reads),
    ("load", load::from_a_file),
    ("exact", exact::sizes),
    ("scattered", exact::scattered),
    ("scan", scan::against_copy),
    ("in-process", in_process::against_fastbloom),
    ("shapes", other::shapes),
    ("saving", other::saving),
    ("replicated", other::replicated),
    ("rates", rates::matrix),
    ("accuracy", memory::accuracy),
    ("memory", memory::filters),
    ("small-keys", memory::small_keys),
    ("stall", stall::large_filter),
    ("first-batch", stall::first_batches),
    ("profile", profile::shares),
    ("clients", clients::hits),
    ("previous", previous::side_by_side),
    ("spring", spring::against_redisson),
    ("db", db::whole_system),
    ("db-flood", db::flood_on_an_exact_set),
    ("db-stress", db::stress::against_the_recipe),
    ("follow-postgres", follow::postgres),
    ("follow-mysql", follow::mysql),
    ("follow-mariadb", follow::mariadb),
    ("follow-faults", follow::faults),
];

/// `follow` stands for `follow-mysql` and its like.
fn is_on_request(section: &str) -> bool {
    ON_REQUEST.iter().any(|name| section.starts_with(name))
}

/// The value of an environment variable, unless it is unset or empty.
fn option(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// `full`, or `small` under `SMALL=1`.
fn scaled<T>(full: T, small: T) -> T {
    if option("SMALL").is_some() { small } else { full }
}

fn main() {
    let names: Vec<&str> = SECTIONS.iter().map(|(name, _)| *name).collect();
    let only = option("ONLY");
    let chosen: Vec<&str> = match &only {
        Some(list) => list.split([',', ' ']).collect(),
        None => names.iter().copied().filter(|name| !is_on_request(name)).collect(),
    };
    if let Some(unknown) = chosen.iter().find(|name| !names.contains(name)) {
        refuse(&format!("There is no section {unknown:?}. The sections: {}", names.join(", ")));
    }
    let publish = option("PUBLISH").is_some();
    if publish && (scaled(false, true) || !rig::has_peer()) {
        refuse("PUBLISH needs a full run: set PEER_MODULE and leave SMALL unset.");
    }

    let mut rig = Rig::start("");
    let setting = page::setting(&mut rig);
    let mut report = Report::default();
    for &(name, section) in SECTIONS.iter().filter(|(name, _)| chosen.contains(name)) {
        println!("## {name}\n");
        let start = Instant::now();
        section(&mut rig, &mut report);
        let command = match name {
            _ if name.starts_with("db") => "bench-db".into(),
            _ if name.starts_with("follow") => format!("bench-follow ONLY={name}"),
            _ => format!("bench ONLY={name}"),
        };
        let seconds = start.elapsed().as_secs_f64().ceil();
        report.note(&format!("<sub>`make {command}`, {seconds} s. {setting}.</sub>"));
        let markdown = report.take_section();
        if publish {
            page::publish(name, &markdown);
        }
    }
    report.summarize();
}

fn refuse(why: &str) -> ! {
    eprintln!("{why}");
    std::process::exit(2)
}
