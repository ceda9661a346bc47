//! The figures as text that fits a terminal of 80 by 24, under the names that `GUARD.STATS` uses.

use super::totals::{Totals, answers};
use crate::target::Target;
use cacheguard::Field;
use cacheguard_core::guard::Counter;
use cacheguard_core::protocol::fields;
use indicatif::{DecimalBytes, HumanCount};

/// The filter is on the left and the counters are on the right. With an earlier reading, each
/// answer has its rate since then.
pub fn lines(target: &Target, totals: &Totals, earlier: Option<&Totals>) -> Vec<String> {
    let (mut filter, mut ratios) = (Vec::new(), Vec::new());
    let (mut reads, mut events) = (Vec::new(), Vec::new());
    for (name, field) in &totals.figures.fields {
        let name = name.as_str();
        let is_event = Counter::ALL.iter().any(|(_, counter)| *counter == name)
            || [fields::LOADS_IN_FLIGHT, fields::ABSENT_READS].contains(&name);
        match field {
            Field::Integer(count) if answers().any(|answer| answer == name) => {
                let rate = earlier.map(|earlier| {
                    let seconds = (totals.taken - earlier.taken).as_secs_f64();
                    let rate = count.saturating_sub(earlier.count(name)) as f64 / seconds;
                    format!("{:>12}/s", HumanCount(rate.round() as u64).to_string())
                });
                reads.push(cell(name, HumanCount(*count)) + &rate.unwrap_or_default());
            }
            Field::Integer(count) if is_event => events.push(cell(name, HumanCount(*count))),
            Field::Integer(bytes) if name == fields::BYTES => {
                filter.push(cell(name, DecimalBytes(*bytes)))
            }
            Field::Integer(count) => filter.push(cell(name, HumanCount(*count))),
            Field::Double(ms) if name.ends_with("_ms") => {
                filter.push(cell(name, format!("{ms:.1}")))
            }
            Field::Double(ratio) => ratios.push(cell(name, percent(*ratio))),
            Field::Text(text) => filter.push(cell(name, text)),
            Field::Nil => {}
        }
    }
    let mut filter = [filter, ratios].join(&String::new());
    let mut reads = [reads, events].join(&String::new());
    let height = filter.len().max(reads.len());
    [&mut filter, &mut reads].into_iter().for_each(|column| column.resize(height, String::new()));

    let mut lines = vec![format!("{target}: {}", totals.state()), String::new()];
    let rows = filter.iter().zip(&reads).map(|(left, right)| format!("{left:30}    {right}"));
    lines.extend(rows.map(|row| row.trim_end().to_owned()));
    if !totals.advice.is_empty() {
        lines.extend([String::new(), format!("advice: {}", totals.advice)]);
    }
    lines
}

/// A row for each filter, and below them the advice.
pub fn overview<'a>(all: impl Iterator<Item = (&'a Target, &'a Totals)>) -> Vec<String> {
    let heads = ["filter", fields::STATE, fields::FOLLOWER, fields::ITEMS, fields::BYTES];
    let (mut rows, mut advice) = (vec![heads.map(String::from)], Vec::new());
    for (target, totals) in all {
        rows.push([
            target.to_string(),
            totals.state(),
            totals.figures.text(fields::FOLLOWER).unwrap_or("none").into(),
            HumanCount(totals.count(fields::ITEMS)).to_string(),
            DecimalBytes(totals.count(fields::BYTES)).to_string(),
        ]);
        if !totals.advice.is_empty() {
            advice.extend([String::new(), format!("{}: {}", target.name, totals.advice)]);
        }
    }
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let [a, b, c, d, e] = std::array::from_fn(width);
    let line = |[name, state, follower, items, bytes]: &[String; 5]| {
        format!("{name:a$}  {state:b$}  {follower:c$}  {items:>d$}  {bytes:>e$}")
    };
    rows.iter().map(line).chain(advice).collect()
}

fn cell(name: &str, value: impl ToString) -> String {
    format!("{name} {:>width$}", value.to_string(), width = 29usize.saturating_sub(name.len()))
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
