//! Server CPU per operation, in alternating runs.

use crate::report::figure;
use crate::rig::Rig;
use crate::scaled;
use crate::wire::{Input, Replies};
use std::fmt;
use std::ops::Range;

/// Measurements of one thing, one a round.
#[derive(Clone, Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    fn sorted(&self) -> Vec<f64> {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted
    }

    pub fn median(&self) -> f64 {
        let sorted = self.sorted();
        (sorted[sorted.len() / 2] + sorted[(sorted.len() - 1) / 2]) / 2.0
    }

    /// The median of each round's ratio. A shared machine changes speed from second to second, and
    /// two turns of one round mostly see the same speed.
    pub fn over(&self, other: &Self) -> f64 {
        Self(self.0.iter().zip(&other.0).map(|(one, other)| one / other).collect()).median()
    }

    pub fn sum(&self) -> f64 {
        self.0.iter().sum()
    }

    pub fn worst(&self) -> f64 {
        self.sorted()[self.0.len() - 1]
    }
}

/// The median, and half the distance between the quartiles as a share of it.
impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (sorted, median) = (self.sorted(), self.median());
        write!(f, "{}", figure(median))?;
        let quarter = sorted.len() / 4;
        let between = sorted[sorted.len() - 1 - quarter] - sorted[quarter];
        if sorted.len() > 1 && median > 0.0 {
            write!(f, " ±{:.0}%", 50.0 * between / median)?;
        }
        Ok(())
    }
}

/// Nanoseconds an operation.
pub struct Cost {
    /// User and system time of the whole server process (`INFO cpu`).
    pub cpu: Samples,
    /// The time between entering and leaving the command (`INFO commandstats`).
    pub inside: Samples,
}

/// One contender's turn. Only what goes through [`Run::time`] counts.
pub struct Run<'a> {
    pub rig: &'a mut Rig,
    /// Counts from 0. Contenders draw the same ids in the same round.
    pub round: u64,
    pub cpu_ns: f64,
    inside_ns: f64,
}

impl<'a> Run<'a> {
    pub fn new(rig: &'a mut Rig, round: u64) -> Self {
        Self { rig, round, cpu_ns: 0.0, inside_ns: 0.0 }
    }

    /// Sends `input`, all of whose commands are `command`.
    #[track_caller]
    pub fn time(&mut self, command: &str, input: &Input) -> Replies {
        self.rig.client.ok("CONFIG RESETSTAT");
        let before = self.rig.cpu_ns();
        let replies = self.rig.pipe.send(input);
        self.cpu_ns += self.rig.cpu_ns() - before;
        let stats = self.rig.client.get::<String>("INFO commandstats").to_lowercase();
        let line = stats.split_once(&format!("cmdstat_{}:", command.to_lowercase()));
        let usec = line.and_then(|(_, rest)| rest.split([',', '=']).nth(3)?.parse::<f64>().ok());
        self.inside_ns += 1e3 * usec.expect("the command is in INFO commandstats");
        replies
    }
}

/// The rounds of a race, of which the first is a warm-up.
pub fn rounds() -> u64 {
    scaled(32, 12)
}

/// Gives each of `contenders` a turn in each of `rounds`, each round starting with another of them,
/// and gathers each contender's `N` figures. Round 0 is a warm-up and does not count.
pub fn alternate<C, const N: usize>(
    rounds: Range<u64>,
    contenders: &[C],
    mut turn: impl FnMut(u64, &C) -> [f64; N],
) -> Vec<[Samples; N]> {
    let mut results = vec![std::array::from_fn(|_| Samples::default()); contenders.len()];
    for round in rounds {
        for place in 0..contenders.len() {
            let index = (place + round as usize) % contenders.len();
            let figures = turn(round, &contenders[index]);
            if round > 0 {
                results[index].iter_mut().zip(figures).for_each(|(all, one)| all.0.push(one));
            }
        }
    }
    results
}

/// What one of a turn's `operations` costs each of `contenders`.
pub fn race<C>(
    rig: &mut Rig,
    operations: usize,
    contenders: &[C],
    mut turn: impl FnMut(&mut Run, &C),
) -> Vec<Cost> {
    let results = alternate(0..rounds(), contenders, |round, contender| {
        let mut run = Run::new(rig, round);
        turn(&mut run, contender);
        [run.cpu_ns, run.inside_ns].map(|ns| ns / operations as f64)
    });
    results.into_iter().map(|[cpu, inside]| Cost { cpu, inside }).collect()
}
