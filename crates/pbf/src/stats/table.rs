//! The figures as text that fits a terminal of 80 by 24, under the names that `GUARD.STATS` uses.

use super::totals::{ANSWERS, EVENTS, RATIOS, Totals};
use crate::target::Target;
use indicatif::{DecimalBytes, HumanCount};

/// With an earlier reading, each answer has its rate since then.
pub fn lines(target: &Target, totals: &Totals, earlier: Option<&Totals>) -> Vec<String> {
    let count = |name: &str| cell(name, HumanCount(totals.count(name)));
    let answer = |name: &str| match earlier {
        None => count(name),
        Some(earlier) => {
            let seconds = (totals.taken - earlier.taken).as_secs_f64();
            let rate = totals.count(name).saturating_sub(earlier.count(name)) as f64 / seconds;
            format!("{}{:>12}/s", count(name), HumanCount(rate.round() as u64).to_string())
        }
    };
    let mut reads: Vec<String> = ANSWERS.map(answer).into();
    reads.push(String::new());
    reads.extend(EVENTS.map(count));

    let mut filter: Vec<String> =
        ["items", "capacity", "deleted", "layers", "builds"].map(count).into();
    filter.push(cell("bytes", DecimalBytes(totals.count("bytes"))));
    filter.extend([cell("breaker", totals.breaker()), String::new()]);
    filter.extend(RATIOS.map(|(name, _)| cell(name, percent(totals.ratio(name)))));
    filter.resize(reads.len(), String::new());

    let mut lines = vec![format!("{target}: {}", totals.state()), String::new()];
    let rows = filter.iter().zip(&reads).map(|(left, right)| format!("{left:30}    {right}"));
    lines.extend(rows.map(|row| row.trim_end().to_owned()));
    if !totals.advice.is_empty() {
        lines.extend([String::new(), format!("advice: {}", totals.advice)]);
    }
    lines
}

fn cell(name: &str, value: impl ToString) -> String {
    format!("{name} {:>width$}", value.to_string(), width = 29 - name.len())
}

/// Three significant digits, since error rates span many powers of ten.
fn percent(ratio: f64) -> String {
    match 100.0 * ratio {
        0.0 => "0%".into(),
        tiny if tiny < 1e-5 => format!("{tiny:.2e}%"),
        percent => {
            format!("{percent:.*}%", (2.0 - (percent * 1.0005).log10().floor()).max(0.0) as usize)
        }
    }
}
