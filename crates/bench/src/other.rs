//! Work that has no target of its own: unusual shapes, saving, and replicated writes.

use crate::guard::{self, Reader};
use crate::meter::{Cost, Samples, alternate, race, rounds};
use crate::report::{Report, count, figure};
use crate::rig::{OURS, RATE, Rig, draw, families, filter_key, has_peer, settle};
use crate::scaled;
use crate::wire::Input;
use testkit::cmd;

/// A row of ours, theirs if there is a peer, and the speed-up.
fn add_row<'a>(report: &mut Report, name: &str, mut results: impl Iterator<Item = &'a Samples>) {
    let ours = results.next().expect("our result");
    let rest = results
        .next()
        .map_or("|".into(), |theirs| format!("{theirs} | {}x", figure(theirs.over(ours))));
    report.row(&format!("{name} | {ours} | {rest}"));
}

fn add_costs(report: &mut Report, name: &str, costs: &[Cost]) {
    add_row(report, name, costs.iter().map(|cost| &cost.cpu));
}

pub fn shapes(_: &mut Rig, report: &mut Report) {
    let rig = &mut Rig::start("");
    report.table("Server CPU, ns an id | cacheguard | RedisBloom | Speed-up");
    grown(rig, report);
    long_items(rig, report);
    deletions(rig, report);

    guard::prepare(rig);
    guard::start_get_table(report);
    for (bytes, keys) in [(1_000, 10_000), (10_000, 2_000), (100_000, 300)] {
        Reader::Get.store(rig, 0..keys, &"v".repeat(bytes));
        guard::against_get(rig, report, 0..keys, bytes, keys as usize, None);
    }
}

fn grown(rig: &mut Rig, report: &mut Report) {
    let (ids, probes) = (scaled(5_000_000, 1_000_000), 30_000);
    for family in families() {
        rig.reserve(family, family, RATE, ids / 100);
        rig.add(family, family, 0..ids);
    }
    settle();
    let filter = format!("grown a hundredfold to {}", count(ids));
    for (verb, kind, range) in [
        ("MEXISTS", "present", 0..ids),
        ("MEXISTS", "absent", ids..2 * ids),
        ("MADD", "new", ids..100 * ids),
    ] {
        let costs = race(rig, probes, families(), |run, family| {
            let (command, ids) =
                (format!("{family}.{verb}"), draw(range.clone(), probes, run.round));
            run.time(&command, &Input::batches(&command, family, &ids, 100));
        });
        add_costs(report, &format!("{verb}, {filter}, {kind}"), &costs);
    }
}

fn long_items(rig: &mut Rig, report: &mut Report) {
    const ITEMS: u64 = 100_000;
    let items: Vec<String> = (0..ITEMS).map(|id| format!("{id:/>200}")).collect();
    for (verb, kind) in [("MADD", "new"), ("MEXISTS", "present")] {
        let costs = race(rig, items.len(), families(), |run, &family| {
            if verb == "MADD" {
                run.rig.reserve(family, family, RATE, ITEMS);
            }
            let command = format!("{family}.{verb}");
            let input = Input::each(items.chunks(100), |input, items| {
                input.command(&[&[command.clone(), family.into()], items].concat());
            });
            run.time(&command, &input).expect(":1", items.len(), 2.0 * RATE);
        });
        add_costs(report, &format!("{verb}, 100,000 items of 200 bytes, {kind}"), &costs);
    }
}

fn deletions(rig: &mut Rig, report: &mut Report) {
    const IDS: u64 = 5_000_000;
    const STEP: u64 = 20_000;
    rig.reserve(OURS, OURS, RATE, IDS);
    rig.load(OURS, 0..IDS);
    settle();
    let costs = race(rig, STEP as usize, &["PBF.DEL"], |run, command| {
        let ids: Vec<u64> = (run.round * STEP..).take(STEP as usize).collect();
        let replies = run.time(command, &Input::batches(command, OURS, &ids, 100));
        replies.expect(":100", ids.len() / 100, 0.0);
    });
    add_costs(report, "PBF.DEL, 5 million ids", &costs);
    let (deleted, probes) = (rounds() * STEP, 200_000);
    let costs = race(rig, probes, &["PBF.MEXISTS"], |run, command| {
        let ids = draw(deleted..IDS, probes, run.round);
        run.time(command, &Input::batches(command, OURS, &ids, 100)).expect(":1", probes, 0.0);
    });
    add_costs(report, &format!("MEXISTS after {} deletions, present", count(deleted)), &costs);
}

/// Each family has a server to itself here, since an RDB file holds every key.
pub fn saving(_: &mut Rig, report: &mut Report) {
    let ids = scaled(20_000_000, 2_000_000);
    let mut rigs: Vec<Rig> = families().iter().map(|_| Rig::start("")).collect();
    for (rig, family) in rigs.iter_mut().zip(families()) {
        rig.reserve(family, "ids", RATE, ids);
        rig.add(family, "ids", 0..ids);
    }
    settle();
    let contenders: Vec<(usize, &str)> = families().iter().copied().enumerate().collect();
    let results = alternate(0..6, &contenders, |_, &(index, family)| {
        let rig = &mut rigs[index];
        let mut chunks: Vec<(i64, Vec<u8>)> = vec![];
        let scan = cpu_ms(rig, |rig| {
            let mut cursor = 0;
            while let chunk @ (1.., _) = rig.client.get(&format!("{family}.SCANDUMP ids {cursor}"))
            {
                cursor = chunk.0;
                chunks.push(chunk);
            }
        });
        let restore = cpu_ms(rig, |rig| {
            for (cursor, bytes) in &chunks {
                let load = cmd!(format!("{family}.LOADCHUNK"), "copy", cursor, bytes);
                assert_eq!(rig.client.send(&load).text(), "OK");
            }
        });
        rig.client.run("DEL copy");
        let save = cpu_ms(rig, |rig| rig.client.ok("SAVE"));
        [scan, restore, save, cpu_ms(rig, |rig| rig.client.ok("DEBUG RELOAD NOSAVE"))]
    });
    report.table(&format!(
        "Server CPU, ms for {} ids | cacheguard | RedisBloom | Speed-up",
        count(ids)
    ));
    for (column, name) in ["SCANDUMP", "LOADCHUNK", "RDB save", "RDB load"].iter().enumerate() {
        add_row(report, name, results.iter().map(|result| &result[column]));
    }
}

fn cpu_ms(rig: &mut Rig, work: impl FnOnce(&mut Rig)) -> f64 {
    let before = rig.cpu_ns();
    work(rig);
    (rig.cpu_ns() - before) / 1e6
}

pub fn replicated(_: &mut Rig, report: &mut Report) {
    report.table("Primary's CPU, ns an id | cacheguard | RedisBloom or Lua | Speed-up");
    let aof = "--appendonly yes --auto-aof-rewrite-percentage 0";
    for (name, options) in [("a replica", ""), ("AOF", aof)] {
        let rig = &mut Rig::start(options);
        guard::prepare(rig);
        let follow = format!("--replicaof 127.0.0.1 {}", rig.server.port);
        let replica = options.is_empty().then(|| Rig::start(&follow));
        let catch_up = |rig: &Rig| replica.iter().for_each(|r| r.server.catch_up_with(&rig.server));
        catch_up(rig);

        for (verb, batch, ids) in [("MADD", 100, 100_000), ("ADD", 1, 20_000)] {
            let ids: Vec<u64> = (0..ids).collect();
            let costs = race(rig, ids.len(), families(), |run, family| {
                let (command, key) = (format!("{family}.{verb}"), filter_key(family, 0));
                run.rig.reserve(family, &key, RATE, 100_000);
                catch_up(run.rig);
                run.time(&command, &Input::batches(&command, &key, &ids, batch));
            });
            let name = format!("{verb}, 100,000 ids, new, with {name}");
            add_costs(report, &name, &costs);
            if let [ours, theirs] = &costs[..] {
                report.speed_up(&name, theirs.cpu.over(&ours.cpu), Some(1.0));
            }
        }
        let ids: Vec<u64> = (0..5_000).collect();
        let readers = &[Reader::Guard, Reader::Lua("get")][..1 + usize::from(has_peer())];
        let costs = race(rig, ids.len(), readers, |run, reader| {
            catch_up(run.rig);
            reader.miss_and_fill(run, &ids);
            reader.forget(run.rig, &ids);
        });
        add_costs(report, &format!("A miss with its fill, with {name}"), &costs);
    }
}
