//! `PBF.TEST` on Bloom filters and exact sets, against `BF.MEXISTS`.

use crate::in_process::Spelling;
use crate::meter::race;
use crate::report::{Report, count};
use crate::rig::{OURS, PEER, RATE, Rig, draw, filter_key, has_peer, settle, steps};
use crate::scaled;
use crate::wire::Input;

const BATCH: usize = 1000;
const PROBES: usize = 200_000;

/// One row of the table, for present and for absent ids.
struct Case {
    size: u64,
    spelling: Spelling,
    exact: bool,
    target: f64,
}

pub fn against_mexists(rig: &mut Rig, report: &mut Report) {
    let bloom = [(100_000, 5.0), (5_000_000, 5.0), (100_000_000, 8.0)];
    let bloom = [Spelling::Integer, Spelling::Uuid].into_iter().flat_map(|spelling| {
        bloom.map(|(size, target)| Case { size, spelling, exact: false, target })
    });
    let exact = [20_000_000, 100_000_000].map(|size| Case {
        size: scaled(size, size / 20),
        spelling: Spelling::Integer,
        exact: true,
        target: 10.0,
    });
    let cases: Vec<_> =
        bloom.chain(exact).filter(|it| scaled(true, it.size <= 5_000_000)).collect();
    cases.iter().for_each(|case| case.fill(rig));
    settle();

    report.table("Server CPU, ns an id | PBF.TEST | BF.MEXISTS | Speed-up | Target | No-op");
    for case in cases {
        case.compare(rig, report, "absent", case.size);
        case.compare(rig, report, "present", 0);
    }
}

impl Case {
    fn key(&self, family: &str) -> String {
        let kind = match self.spelling {
            Spelling::Integer if self.exact && family == OURS => ":exact",
            Spelling::Integer => "",
            _ => ":uuid",
        };
        filter_key(family, self.size) + kind
    }

    fn fill(&self, rig: &mut Rig) {
        let (ours, theirs) = (self.key(OURS), self.key(PEER));
        if self.spelling == Spelling::Integer {
            rig.fill(self.size, self.size);
            if self.exact {
                rig.client.ok(&format!("PBF.RESERVE {ours} {RATE} {} EXACT", self.size));
                rig.load(&ours, 0..self.size);
            }
            return;
        }
        rig.reserve(OURS, &ours, RATE, self.size);
        has_peer().then(|| rig.reserve(PEER, &theirs, RATE, self.size));
        for ids in steps(0..self.size, 200_000).map(Vec::from_iter) {
            rig.pipe.send(&self.input("PBF.LOAD", &ours, &ids));
            has_peer().then(|| rig.pipe.send(&self.input("BF.MADD", &theirs, &ids)));
        }
    }

    /// The peer gets arguments, and the others get lines.
    fn input(&self, command: &str, key: &str, ids: &[u64]) -> Input {
        Input::each(ids.chunks(BATCH), |input, ids| {
            let items = self.spelling.spell(ids.iter().copied());
            let (start, items) =
                ([command.as_bytes(), key.as_bytes()], Vec::from_iter(items.iter()));
            match command.starts_with(PEER) {
                true => input.command(&[&start[..], &items].concat()),
                false => input.command(&[&start[..], &[b"LINES", &items.join(&b'\n')]].concat()),
            }
        })
    }

    fn compare(&self, rig: &mut Rig, report: &mut Report, kind: &str, first: u64) {
        let all = [("PBF.TEST", OURS), ("FLOOR.NOTHING", OURS), ("BF.MEXISTS", PEER)];
        let contenders = &all[..2 + usize::from(has_peer())];
        let costs = race(rig, PROBES, contenders, |run, &(command, family)| {
            let input = |count, seed| {
                self.input(command, &self.key(family), &draw(first..first + self.size, count, seed))
            };
            // The last contender pushed this filter out of the CPU's caches.
            run.rig.pipe.send(&input(PROBES / 4, !run.round));
            let replies = run.time(command, &input(PROBES, run.round));
            let found = match command {
                "PBF.TEST" => memchr::memchr_iter(b'1', &replies.strings().concat()).count(),
                "BF.MEXISTS" => replies.count(":1"),
                _ => return,
            };
            let most = if self.exact && family == OURS { 0 } else { PROBES / 200 };
            assert!(if first == 0 { found == PROBES } else { found <= most }, "{found} {kind}");
        });

        let what = match self.spelling {
            _ if self.exact => "ids, exact",
            Spelling::Integer => "integers",
            _ => "UUIDs",
        };
        let name = format!("TEST, {} {what}, {kind}", count(self.size));
        let (ours, nothing) = (&costs[0].cpu, &costs[1].cpu);
        let rival = costs.get(2).map_or("| |".into(), |theirs| {
            let speed_up = report.speed_up(&name, theirs.cpu.over(ours), Some(self.target));
            format!("{} | {speed_up}", theirs.cpu)
        });
        report.row(&format!("{name} | {ours} | {rival} | {nothing}"));
    }
}
