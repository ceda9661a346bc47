//! Where the server's time goes, by Linux's `perf`: how much of it a module could still save.

use crate::guard::{self, CACHED, FILTER_IDS, NULLS, Reader};
use crate::in_process::Spelling;
use crate::meter::{Run, race, rounds};
use crate::report::{Report, count};
use crate::rig::{OURS, RATE, Rig, draw, filter_key};
use crate::scaled;
use crate::wire::Input;
use std::io::{Read, Write};
use std::process::{Command, Stdio};

const SMALL: u64 = 100_000;

pub fn shares(_: &mut Rig, report: &mut Report) {
    let rig = &mut Rig::start("");
    guard::prepare_cache(rig);
    rig.fill(SMALL, SMALL);
    let held = FILTER_IDS - SMALL * rounds();
    rig.reserve(OURS, "roomy", RATE, FILTER_IDS);
    rig.load("roomy", 0..held);
    report.table("Share of server CPU | Module | Redis | Kernel | Libraries | Costliest functions");
    let mut repeat = |name: &str, turn: &dyn Fn(&mut Run)| {
        profile(rig, report, name, |rig| drop(race(rig, 1, &[()], |run, ()| turn(run))));
    };

    for (verb, batch, size, kind) in [
        ("MEXISTS", 100, SMALL, "present"),
        ("MEXISTS", 100, SMALL, "absent"),
        ("MEXISTS", 100, FILTER_IDS, "present"),
        ("MEXISTS", 100, FILTER_IDS, "absent"),
        ("EXISTS", 1, SMALL, "present"),
        ("EXISTS", 1, FILTER_IDS, "present"),
    ] {
        repeat(&format!("{verb}, {} ids, {kind}", count(size)), &|run| {
            let (command, first) = (format!("PBF.{verb}"), if kind == "absent" { size } else { 0 });
            let ids = draw(first..first + size, 50_000 * batch.min(10), run.round);
            run.time(&command, &Input::batches(&command, &filter_key(OURS, size), &ids, batch));
        });
    }
    let add = |run: &mut Run, key: &str, first: u64| {
        let ids: Vec<u64> = (first..first + SMALL).collect();
        run.time("PBF.ADD", &Input::batches("PBF.ADD", key, &ids, 1));
    };
    let add_to_empty = |run: &mut Run| {
        run.rig.reserve(OURS, "emptied", RATE, SMALL);
        add(run, "emptied", 0);
    };
    repeat("ADD, 100,000 ids, new", &add_to_empty);
    repeat("ADD, 5 million ids, new", &|run| add(run, "roomy", held + SMALL * run.round));
    for (word, ids) in [("hit", CACHED), ("blocked", guard::INVENTED), ("null", NULLS)] {
        repeat(&format!("GUARD.GET, {word}"), &|run| {
            Reader::Guard.read(run, &draw(ids.clone(), 30_000, run.round));
        });
    }
    repeat("GUARD.GET, miss with its fill", &|run| {
        let ids: Vec<u64> = (NULLS.end + 5_000 * run.round..).take(5_000).collect();
        Reader::Guard.miss_and_fill(run, &ids);
    });

    let sparse = Vec::from_iter((0..FILTER_IDS).map(|n| 20 * n));
    for (name, options, spelling, ids) in [
        ("100,000 UUIDs", "", Spelling::Uuid, &sparse[..SMALL as usize]),
        ("exact, 5% density, ascending", "EXACT", Spelling::Integer, &sparse),
    ] {
        let blobs = |command: &str, ids: &[u64]| {
            Input::each(ids.chunks(1000), |input, ids| {
                let blob = Vec::from_iter(spelling.spell(ids.iter().copied()).iter()).join(&b'\n');
                input.command(&[command.as_bytes(), b"tested", b"LINES", &blob]);
            })
        };
        rig.client.run("DEL tested");
        rig.client.ok(&format!("PBF.RESERVE tested {RATE} {} {options}", ids.len()));
        rig.pipe.send(&blobs("PBF.LOAD", ids));
        let places = draw(0..ids.len() as u64, 1_000_000, 0);
        let input = blobs("PBF.TEST", &Vec::from_iter(places.iter().map(|&at| ids[at as usize])));
        profile(rig, report, &format!("TEST, {name}"), |rig| {
            (0..rounds()).for_each(|_| _ = rig.pipe.send(&input))
        });
    }

    let primary = &mut Rig::start("");
    let replica = Rig::start(&format!("--replicaof 127.0.0.1 {}", primary.server.port));
    replica.server.catch_up_with(&primary.server);
    profile(primary, report, "ADD, 100,000 ids, new, with a replica", |rig| {
        drop(race(rig, 1, &[()], |run, ()| add_to_empty(run)))
    });

    let ids = scaled(100_000_000, 5_000_000);
    rig.reserve(OURS, "loaded", RATE, ids);
    profile(rig, report, "PBF.LOAD", |rig| rig.load("loaded", 0..ids));
}

fn profile(rig: &mut Rig, report: &mut Report, name: &str, work: impl FnOnce(&mut Rig)) {
    // perf samples the server for as long as `cat` runs, and an echo shows that it has begun.
    let data = rig.server.dir.path().join("perf.data");
    let mut perf = Command::new("perf");
    perf.args(["record", "-q", "-N", "-p", &rig.server.pid().to_string(), "-o"]).arg(&data);
    let perf = perf.arg("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let mut perf = perf.expect("perf is installed");
    perf.stdin.as_mut().expect("a pipe").write_all(b"\n").expect("perf runs");
    perf.stdout.as_mut().expect("a pipe").read_exact(&mut [0]).expect("perf may record");
    work(rig);
    assert!(perf.wait().expect("perf ends").success(), "perf records");

    let mut perf = Command::new("perf");
    perf.args(["report", "-q", "--stdio", "-t", "\t", "-F", "sample,dso,sym", "-i"]).arg(&data);
    let table = String::from_utf8(perf.output().expect("perf reports").stdout).expect("text");
    let functions = table.lines().filter_map(|line| {
        let mut fields = line.split('\t').map(str::trim);
        Some((fields.next()?.parse().ok()?, fields.next()?, fields.next()?.get(4..)?))
    });
    let mut functions: Vec<(u32, &str, &str)> = functions.collect();
    functions.sort_by(|a, b| b.cmp(a));

    let total: u32 = functions.iter().map(|(samples, ..)| samples).sum();
    let share = |samples: u32| format!("{:.0}%", 100.0 * f64::from(samples) / f64::from(total));
    let mut places = [0; 4];
    for (samples, file, _) in &functions {
        let place = ["cacheguard", "-server", "kernel"].iter().position(|part| file.contains(part));
        places[place.unwrap_or(3)] += samples;
    }
    let costliest = functions.iter().take(3).map(|&(samples, _, symbol)| {
        let short = symbol.rsplit("::").next().and_then(|name| name.split('.').next());
        format!("`{}` {}", short.unwrap_or(symbol), share(samples))
    });
    let costliest = costliest.collect::<Vec<_>>().join(", ");
    report.row(&format!("{name} | {} | {costliest}", places.map(share).join(" | ")));
}
