//! Markdown tables, and the verdict on each target.

use std::fmt::Write;

#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    Under(f64),
}

#[derive(Default)]
pub struct Report {
    /// The running section's Markdown.
    text: String,
    verdicts: Vec<String>,
}

impl Report {
    fn line(&mut self, line: &str) {
        println!("{line}");
        writeln!(self.text, "{line}").expect("a string takes text");
    }

    pub fn note(&mut self, paragraph: &str) {
        self.end_block();
        self.line(paragraph);
    }

    /// Starts a table whose column titles are separated by `|`.
    pub fn table(&mut self, titles: &str) {
        self.end_block();
        self.line(&format!("| {titles} |"));
        self.line(&format!("|---|{}", "--:|".repeat(titles.matches('|').count())));
    }

    /// Adds a row whose cells are separated by `|`.
    pub fn row(&mut self, cells: &str) {
        self.line(&format!("| {cells} |"));
    }

    fn end_block(&mut self) {
        if !self.text.is_empty() {
            self.line("");
        }
    }

    /// Records whether `measured` meets `target`, and gives two cells: the figure and the verdict.
    pub fn judge(&mut self, what: &str, measured: f64, unit: &str, target: Target) -> String {
        let (met, sign, bound) = match target {
            Target::AtLeast(bound) => (measured >= bound, '≥', bound),
            Target::AtMost(bound) => (measured <= bound, '≤', bound),
            Target::Under(bound) => (measured < bound, '<', bound),
        };
        let (measured, verdict) = (figure(measured), if met { "met" } else { "missed" });
        self.verdicts.push(format!("{verdict:7}{what}: {measured}{unit} ({sign} {bound}{unit})"));
        let emphasis = if met { "" } else { "**" };
        format!("{measured}{unit} | {sign} {bound}{unit} {emphasis}{verdict}{emphasis}")
    }

    /// The two cells of a speed-up, which may have no target.
    pub fn speed_up(&mut self, what: &str, ratio: f64, target: Option<f64>) -> String {
        match target {
            Some(target) => self.judge(what, ratio, "x", Target::AtLeast(target)),
            None => format!("{}x | none", figure(ratio)),
        }
    }

    /// The same for work that has a floor, whose own speed-up is `floor_ratio`. A target that no
    /// module could meet gives way to the distance to the floor.
    pub fn speed_up_with_floor(
        &mut self,
        what: &str,
        ratio: f64,
        floor_ratio: f64,
        target: Option<f64>,
    ) -> String {
        if target.is_none_or(|target| target <= floor_ratio) {
            return self.speed_up(what, ratio, target);
        }
        let (over, ratio) = (100.0 * (floor_ratio / ratio - 1.0), figure(ratio));
        let floor = format!("floor {}x, {over:.0}% away", figure(floor_ratio));
        self.verdicts.push(format!("floor  {what}: {ratio}x ({floor})"));
        format!("{ratio}x | {floor}")
    }

    /// Ends a section and gives its Markdown.
    pub fn take_section(&mut self) -> String {
        println!();
        std::mem::take(&mut self.text)
    }

    pub fn summarize(&self) {
        println!("## Targets\n\n{}", self.verdicts.join("\n"));
    }
}

/// Three significant digits, or a whole number with its thousands marked.
pub fn figure(value: f64) -> String {
    if value != 0.0 && value.abs() < 99.95 {
        let decimals = (2.0 - value.abs().log10().floor()) as usize;
        return format!("{value:.decimals$}");
    }
    let mut digits = format!("{value:.0}");
    for at in (1..digits.len().saturating_sub(2)).rev().step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

/// `5 million`, `100,000` or `10`.
pub fn count(n: u64) -> String {
    match n {
        0..100 => n.to_string(),
        _ if n.is_multiple_of(1_000_000) => format!("{} million", count(n / 1_000_000)),
        _ => figure(n as f64),
    }
}

pub fn percent(rate: f64) -> String {
    format!("{}%", (rate * 1e8).round() / 1e6)
}
