//! One call of the scenario, and its stand-in for the database.

use cacheguard::{Cache, Error, Text};
use std::sync::Mutex;
use std::sync::mpsc::Receiver;
use std::time::Duration;

pub type Rows = Vec<(String, String)>;

/// The rows that a read has found, or none for a write.
pub type Outcome = Result<Option<Rows>, Error<&'static str>>;

pub struct Setup {
    pub topology: String,
    pub port: String,
    pub url: String,
    pub replica: Option<String>,
    pub table: String,
    pub shards: u16,
}

impl Setup {
    pub fn cache(&self, timeout_ms: u64) -> Cache<String> {
        let timeout = Duration::from_millis(timeout_ms);
        Cache::with_codec(&self.table, Text).shards(self.shards).timeout(timeout)
    }
}

pub struct Call {
    number: String,
    pub verb: String,
    /// The timeout in milliseconds, or how often to repeat.
    pub count: u64,
    pub ids: Vec<String>,
    answers: Mutex<Receiver<Vec<String>>>,
}

impl Call {
    pub fn new(number: String, words: Vec<String>, answers: Receiver<Vec<String>>) -> Self {
        let count = words[1].parse().expect("a number");
        Self {
            number,
            verb: words[0].clone(),
            count,
            ids: words[2..].to_vec(),
            answers: answers.into(),
        }
    }

    /// Puts a question to the scenario, and blocks until it is answered.
    pub fn ask(&self, question: &str, ids: &[String]) -> Result<Rows, &'static str> {
        println!("{}", [&[self.number.clone(), question.into()], ids].concat().join(" "));
        let answer = self.answers.lock().unwrap().recv().ok().filter(|words| words[0] == "rows");
        let row = |word: &String| word.split_once('=').map(|(id, row)| (id.into(), row.into()));
        Ok(answer.ok_or("the database is down")?.iter().filter_map(row).collect())
    }

    pub fn found(&self, row: Option<String>) -> Option<Rows> {
        Some(row.map(|row| (self.ids[0].clone(), row)).into_iter().collect())
    }

    pub fn end(&self, outcome: Outcome) {
        let text = match outcome {
            Ok(None) => "done".into(),
            Ok(Some(rows)) => {
                rows.iter().fold("found".into(), |text, (id, row)| format!("{text} {id}={row}"))
            }
            Err(error @ Error::TryLater { .. }) => format!("later {error}"),
            Err(error) => format!("error {error}"),
        };
        println!("{} {}", self.number, text.replace('\n', " "));
    }
}

pub fn only_row(mut rows: Rows) -> Option<String> {
    rows.pop().map(|(_, row)| row)
}
