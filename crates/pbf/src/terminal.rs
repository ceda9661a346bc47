//! All that `pbf` writes. Ids, names and servers' replies are other people's text, so every line
//! passes through [`printable`].

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressState, ProgressStyle};
use std::fmt::{self, Display};
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

/// One line of the result, on standard output.
pub fn print(line: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable(&line.to_string()))
}

/// One line of JSON, all in ASCII.
pub fn print_json(value: &serde_json::Value) -> io::Result<()> {
    let mut line = String::new();
    for unit in value.to_string().encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ b' '..=b'~') => line.push(byte.into()),
            _ => line += &format!("\\u{unit:04x}"),
        }
    }
    writeln!(io::stdout(), "{line}")
}

/// One line on standard error, in place of the progress bar if there is one.
pub fn warn(line: impl Display) {
    let erase = if io::stderr().is_terminal() { "\r\x1b[K" } else { "" };
    let _ = writeln!(io::stderr(), "{erase}pbf: {}", printable(&line.to_string()));
}

pub fn warn_lines(text: &str) {
    for line in text.lines() {
        let _ = writeln!(io::stderr(), "{}", printable(line));
    }
}

/// Escapes what a terminal would obey or hide, and cuts any URL that may hold a password.
fn printable(text: &str) -> String {
    let mut shown = String::new();
    for word in text.split_inclusive(' ') {
        let secret = |rest: &str| rest.contains("pass") || rest.contains('@');
        let word = match word.split_once("://") {
            Some((scheme, rest)) if secret(rest) => &format!("{scheme}://... "),
            _ => word,
        };
        for c in word.chars() {
            match c {
                '"' | '\'' | '\\' => shown.push(c),
                _ => shown.extend(c.escape_debug()),
            }
        }
    }
    shown
}

/// With bytes that are not UTF-8 in hexadecimal.
pub fn text(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text += chunk.valid();
        text += &chunk.invalid().escape_ascii().to_string();
    }
    text
}

/// The start of a piece of input, in backquotes.
pub fn excerpt(bytes: &[u8]) -> String {
    const SHOWN_BYTES: usize = 60;
    let text = text(&bytes[..bytes.len().min(SHOWN_BYTES)]);
    format!("`{text}`{}", if bytes.len() > SHOWN_BYTES { "..." } else { "" })
}

/// `1 id`, `12,000 ids`.
pub fn count(n: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(n), if n == 1 { "" } else { "s" })
}

/// `12,000 ids in 0.3 s (40,000 a second)`.
pub fn pace(ids: u64, time: Duration) -> String {
    let seconds = time.as_secs_f64();
    let rate = HumanCount((ids as f64 / seconds) as u64);
    format!("{} in {seconds:.1} s ({rate} a second)", count(ids, "id"))
}

/// A spinner with a message. It shows on a terminal only, and clears itself when dropped.
pub fn spinner(message: String) -> ProgressBar {
    animate("{spinner} {wide_msg}").with_message(message)
}

/// Ids so far and their rate, with a bar if the total can be guessed.
pub fn progress(expected_ids: u64) -> ProgressBar {
    let bar = animate(match expected_ids {
        0 => "{spinner} {human_pos} ids, {rate} a second, {elapsed}",
        _ => "[{wide_bar}] {human_pos} of about {human_len} ids, {rate} a second, {elapsed}",
    });
    bar.set_length(expected_ids);
    bar
}

fn animate(template: &str) -> ProgressBar {
    let rate = |state: &ProgressState, out: &mut dyn fmt::Write| {
        let _ = write!(out, "{}", HumanCount(state.per_sec() as u64));
    };
    let style = ProgressStyle::with_template(template).expect("the template is well-formed");
    let bar = ProgressBar::no_length()
        .with_style(style.with_key("rate", rate).progress_chars("=> "))
        .with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}
