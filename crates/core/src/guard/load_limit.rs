//! A limit on a table's loads in flight that follows their latency.
//!
//! Loads are judged in rounds, by when they began, so that the quick ones cannot speak for the slow
//! ones that are still out. A round is late if its loads outlast a goal, or most of them lapse or
//! fail slowly. The goal is an eighth of the lease, or a quarter more than such loads usually take.
//! Rows and nulls each have their own usual time.
//!
//! There is no limit until a late round is followed by another, or by a growing crowd. From then on
//! it moves by the ratio of the goal to the latency, which is Little's law, and it is lifted once
//! it refuses nothing.
//!
//! Slow is not the same as queued, and a usual time that followed the latency would follow a
//! growing queue too. So it rises only on evidence that we are not the cause:
//!
//! - some load of the round was quick, and a queue holds up all of them;
//! - the latency leapt from one load to the next, and a queue grows by degrees;
//! - fewer loads in flight, or a single one, took as long.

use std::collections::VecDeque;

const ROUND_MS: u64 = 100;
const ROUND_LOADS: u32 = 4;
const LONGEST_ROUND_MS: u64 = 1000;
const LOOK_EVERY_MS: u64 = 10;
const GOALS_A_LEASE: u64 = 8;
const LEAST_GOAL_MS: u64 = 100;
const TOLERANCE: f64 = 1.25;
/// So few loads in flight are not worth a first cut.
const FEW_LOADS: f64 = 3.0;
const LIFT_AFTER_MS: u64 = 5000;

/// How a load ended.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    /// The caller did not query after all.
    Released,
    Null,
    Row,
    Failed,
}

/// A round's mean latency, and the mean of the loads in flight as its own began.
#[derive(Clone, Copy)]
struct Point {
    latency_ms: f64,
    crowd: f64,
}

#[derive(Clone, Copy, Default)]
struct Times {
    count: u32,
    total_ms: f64,
    least_ms: f64,
    most_ms: f64,
}

#[derive(Default)]
struct Round {
    opened_ms: u64,
    /// When the last of its leases ends.
    deadline_ms: u64,
    started: u32,
    in_flight: u32,
    crowd: u64,
    failed: u32,
    /// Of its nulls, and of its rows.
    times: [Times; 2],
    is_judged: bool,
}

#[derive(Default)]
pub struct LoadLimit {
    limit: Option<f64>,
    in_flight: u64,
    rounds: VecDeque<Round>,
    /// The number of the first of them.
    first_round: u64,
    /// Of nulls, and of rows.
    usual_ms: [f64; 2],
    least_goal_ms: f64,
    /// The time of the last load, and when one last took twice as long as the one before.
    last_ms: Option<f64>,
    leapt_ms: Option<u64>,
    late_rounds: u32,
    /// Where the present run of cuts began, and how many rounds have shown no gain from it.
    before_cuts: Option<(Point, u32)>,
    /// The cuts were in vain, so the limit doubles until a round is late.
    is_recovering: bool,
    changed_ms: u64,
    refused_ms: u64,
    next_look_ms: u64,
}

impl Round {
    fn is_closed(&self, now_ms: u64) -> bool {
        let length_ms = if self.started >= ROUND_LOADS { ROUND_MS } else { LONGEST_ROUND_MS };
        now_ms >= self.opened_ms + length_ms
    }
}

impl LoadLimit {
    /// The most loads in flight, if there is a limit.
    pub fn limit(&mut self, now_ms: u64) -> Option<u64> {
        self.look(now_ms);
        self.limit.map(|limit| limit.ceil() as u64)
    }

    /// May one more load start?
    pub fn admits(&mut self, now_ms: u64) -> bool {
        let is_full = self.limit(now_ms).is_some_and(|limit| self.in_flight >= limit);
        if is_full {
            self.refused_ms = now_ms;
        }
        !is_full
    }

    /// Whether it has had no load for so long that it is best forgotten.
    pub fn is_idle(&self, for_ms: u64, now_ms: u64) -> bool {
        self.next_look_ms + for_ms < now_ms
    }

    /// Gives the number of the load's round.
    pub fn start(&mut self, lease_ms: u64, now_ms: u64) -> u64 {
        self.look(now_ms);
        self.least_goal_ms = (lease_ms / GOALS_A_LEASE).max(LEAST_GOAL_MS) as f64;
        if self.rounds.back().is_none_or(|round| round.is_closed(now_ms)) {
            self.rounds.push_back(Round { opened_ms: now_ms, ..Round::default() });
        }
        self.in_flight += 1;
        let index = self.rounds.len() - 1;
        let round = &mut self.rounds[index];
        round.deadline_ms = round.deadline_ms.max(now_ms + lease_ms);
        round.started += 1;
        round.in_flight += 1;
        round.crowd += self.in_flight;
        self.first_round + index as u64
    }

    /// A load that lapses needs no report: its round's deadline ends it.
    pub fn end(&mut self, round: u64, outcome: Outcome, took_ms: u64, now_ms: u64) {
        let index = round.checked_sub(self.first_round);
        let round = index.and_then(|index| self.rounds.get_mut(index as usize));
        let Some(round) = round.filter(|round| round.in_flight > 0) else { return };
        round.in_flight -= 1;
        self.in_flight -= 1;
        match outcome {
            Outcome::Released => {}
            // A quick failure has not queued. Junk ids that make a loader throw are such.
            Outcome::Failed => round.failed += u32::from(2.0 * took_ms as f64 > self.least_goal_ms),
            Outcome::Null | Outcome::Row => {
                let (ms, times) =
                    (took_ms as f64, &mut round.times[usize::from(outcome == Outcome::Row)]);
                times.least_ms = if times.count == 0 { ms } else { times.least_ms.min(ms) };
                times.most_ms = times.most_ms.max(ms);
                times.total_ms += ms;
                times.count += 1;
                if self
                    .last_ms
                    .replace(ms)
                    .is_none_or(|last| ms > 2.0 * last.max(self.least_goal_ms))
                {
                    self.leapt_ms = Some(now_ms);
                }
            }
        }
    }

    fn goal_ms(&self, kind: usize) -> f64 {
        self.least_goal_ms.max(TOLERANCE * self.usual_ms[kind])
    }

    #[inline]
    fn look(&mut self, now_ms: u64) {
        if now_ms >= self.next_look_ms {
            self.next_look_ms = now_ms + LOOK_EVERY_MS;
            self.end_rounds(now_ms);
        }
    }

    fn end_rounds(&mut self, now_ms: u64) {
        let mut rounds = std::mem::take(&mut self.rounds);
        for round in &mut rounds {
            if round.deadline_ms <= now_ms {
                let lapsed = std::mem::take(&mut round.in_flight);
                round.failed += lapsed;
                self.in_flight -= u64::from(lapsed);
            }
            // A few stragglers must not hold the verdict up.
            if !round.is_judged && round.is_closed(now_ms) && round.in_flight <= round.started / 10
            {
                round.is_judged = true;
                if now_ms < round.deadline_ms + LIFT_AFTER_MS {
                    self.judge(round, now_ms);
                }
            }
        }
        let done =
            rounds.iter().take_while(|round| round.is_judged && round.in_flight == 0).count();
        rounds.drain(..done);
        (self.rounds, self.first_round) = (rounds, self.first_round + done as u64);
        if now_ms >= self.refused_ms.max(self.changed_ms) + LIFT_AFTER_MS {
            (self.limit, self.before_cuts) = (None, None);
        }
    }

    fn judge(&mut self, round: &Round, now_ms: u64) {
        let timed = round.times[0].count + round.times[1].count;
        // What began before the last change says nothing about it.
        if timed + round.failed == 0 || round.opened_ms < self.changed_ms {
            return;
        }
        let kinds = || (0..2).map(|kind| (round.times[kind], self.goal_ms(kind)));
        let kinds = || kinds().filter(|(times, _)| times.count > 0);
        let total_ms: f64 = kinds().map(|(times, _)| times.total_ms).sum();
        let goals_ms: f64 = kinds().map(|(times, goal_ms)| f64::from(times.count) * goal_ms).sum();
        let here = Point {
            latency_ms: total_ms / f64::from(timed.max(1)),
            crowd: round.crowd as f64 / f64::from(round.started),
        };
        let is_failing = round.failed > timed;
        let ratio = if is_failing { 0.5 } else { goals_ms / total_ms.max(1.0) };
        let has_no_queue = kinds().any(|(times, _)| times.least_ms < self.least_goal_ms / 2.0);
        let is_late = ratio < 1.0 && kinds().all(|(times, goal_ms)| times.least_ms > goal_ms / 2.0);
        if !is_failing && !is_late {
            return self.relax(round, has_no_queue, ratio, now_ms);
        }

        let has_leapt = self.leapt_ms.take().is_some_and(|at_ms| round.opened_ms <= at_ms);
        let is_growing = self.in_flight as f64 >= 1.5 * here.crowd;
        self.is_recovering = false;
        self.late_rounds += 1;
        let Some(limit) = self.limit else {
            if has_leapt && !is_failing {
                self.accept(round);
            } else if (self.late_rounds >= 2 || is_growing) && here.crowd >= FEW_LOADS {
                self.cut(here.crowd, here, ratio, now_ms);
            }
            return;
        };
        let (before, fruitless) = self.before_cuts.get_or_insert((here, 0));
        let is_no_better =
            here.crowd <= 0.6 * before.crowd && here.latency_ms >= 0.85 * before.latency_ms;
        *fruitless += u32::from(!is_failing && (is_no_better || limit <= 1.0));
        if *fruitless < 2 {
            return self.cut(limit.min(here.crowd), here, ratio, now_ms);
        }
        if is_no_better {
            (self.limit, self.changed_ms, self.is_recovering) = (Some(before.crowd), now_ms, true);
        }
        self.accept(round);
    }

    /// A round that was not late.
    fn relax(&mut self, round: &Round, has_no_queue: bool, ratio: f64, now_ms: u64) {
        (self.late_rounds, self.before_cuts) = (0, None);
        for (usual_ms, times) in self.usual_ms.iter_mut().zip(round.times) {
            if times.count > 0 && (has_no_queue || times.most_ms < *usual_ms) {
                *usual_ms += (times.most_ms - *usual_ms) / 4.0;
            }
        }
        // One that refuses nothing has not been put to the test.
        if let Some(limit) = self.limit.as_mut().filter(|_| self.refused_ms >= self.changed_ms) {
            *limit *= if has_no_queue || self.is_recovering { 2.0 } else { ratio.clamp(1.0, 2.0) };
            self.changed_ms = now_ms;
        }
    }

    fn cut(&mut self, from: f64, here: Point, ratio: f64, now_ms: u64) {
        self.before_cuts.get_or_insert((here, 0));
        (self.limit, self.changed_ms) = (Some((from * ratio.min(0.8)).max(1.0)), now_ms);
    }

    /// Takes a round's times as usual. Its slowest loads may have queued behind its quickest.
    fn accept(&mut self, round: &Round) {
        (self.late_rounds, self.before_cuts) = (0, None);
        for (usual_ms, times) in self.usual_ms.iter_mut().zip(round.times) {
            *usual_ms = times.most_ms.min(2.0 * times.least_ms).max(*usual_ms);
        }
    }
}
