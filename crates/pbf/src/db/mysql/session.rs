//! One reading of the binlog, with its marks. Neither writes to the database: a mark is the set of
//! transactions that the server has committed, and is reached when the reader has passed them all.

use super::changes::Followed;
use super::connection::{Connection, QUICK};
use super::place::Resuming;
use super::queue::{Commits, Queue};
use super::reader::{self, Reader, Stop};
use super::server::{self, History};
use super::table::{Table, Verdict};
use super::visibility::Visibility;
use crate::db::config::FilterSpec;
use crate::error::{Error, Result};
use crate::follow::source::{EachTable, Event, Identity, Marker, Position, Session, Stream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// MariaDB sends no heartbeat while it seeks in a binlog file.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

/// Why the last reader could not get past some point of the binlog.
pub type Obstacle = Arc<Mutex<Option<String>>>;

/// A table that can be followed.
pub fn table(sql: &mut Connection, spec: &FilterSpec) -> Result<Verdict<Table>> {
    Ok(Table::read(sql, spec)?.and_then(|table| table.check_log().map(|()| table)))
}

pub fn open(
    mut sql: Connection,
    specs: &[FilterSpec],
    from: &[Position],
    obstacle: &Obstacle,
) -> Result<Session> {
    let (history, last) = History::read_fully(&mut sql)?;
    let tables = specs.iter().map(|spec| table(&mut sql, spec)).collect::<Result<Vec<_>>>()?;
    let (dump, for_text) = (sql.sibling(Some(LONGEST_SILENCE))?, sql.sibling(QUICK)?);
    let mut visibility = Visibility::new(sql.sibling(QUICK)?);
    visibility.expect(Commits { gtids: history.all.clone(), xids: Vec::new() });
    if !visibility.wait(Duration::from_secs(5))? {
        return Err(Error::new(format!("commits on {} are waiting for a replica", sql.url())));
    }

    let mut answers = Vec::new();
    let (resuming, skipped) = match obstacle.lock().expect("no thread has panicked").take() {
        Some(cause) => {
            answers
                .extend((0..from.len()).map(|from| Event::Refused { from, cause: cause.clone() }));
            (Resuming::default(), history.all.clone())
        }
        None => {
            // The last transaction is read again, so that even the first position describes one.
            let skipped = last.map_or(history.all.clone(), |last| history.all.without(&last));
            Resuming::new(from, &history, skipped, &mut answers)
        }
    };
    let binlog = reader::request(dump, &skipped)?;
    let queue = Arc::new(Queue::new(skipped, resuming, answers));

    let followed = tables.iter().enumerate().filter_map(|(index, table)| {
        Some(Followed { index, table: table.clone().ok()?, map: None })
    });
    let mut reader = Reader::new(for_text, followed.collect(), queue.clone());
    let (ending, obstacle) = (Ending(queue.clone()), obstacle.clone());
    std::thread::spawn(move || match reader.run(binlog) {
        Ok(()) => {}
        Err(Stop::Failed(error)) => ending.end(error),
        Err(Stop::Blocked(cause)) => {
            *obstacle.lock().expect("no thread has panicked") = Some(cause.clone());
            ending.end(Error::new(cause));
        }
    });

    let marks = Marks { sql, specs: specs.into(), tables, history, queue: queue.clone() };
    let stream = Log { queue: Ending(queue), visibility };
    Ok(Session {
        identities: marks.identities(),
        stream: Box::new(stream),
        marker: Box::new(marks),
    })
}

/// Ends the queue when either side goes away.
struct Ending(Arc<Queue>);

impl Ending {
    fn end(&self, why: Error) {
        self.0.end(why);
    }
}

impl Drop for Ending {
    fn drop(&mut self) {
        self.end(Error::new("the binlog's reader has stopped"));
    }
}

struct Log {
    queue: Ending,
    visibility: Visibility,
}

impl Stream for Log {
    fn next(&mut self, patience: Duration) -> Result<Option<Event>> {
        let event = self.queue.0.pop(patience)?;
        if let Some(Event::Rows(_) | Event::Truncated { .. } | Event::Gap { .. }) = event {
            self.visibility.expect(self.queue.0.commits());
        }
        Ok(event)
    }

    fn is_visible(&mut self, patience: Duration) -> Result<bool> {
        self.visibility.wait(patience)
    }

    /// The server keeps its binlog by age, whoever reads it.
    fn confirm(&mut self, _: Option<&Position>) -> Result<()> {
        self.visibility.sql.run("DO 0")
    }
}

struct Marks {
    sql: Connection,
    specs: Vec<FilterSpec>,
    tables: EachTable<Table>,
    /// As of the last mark.
    history: History,
    queue: Arc<Queue>,
}

impl Marks {
    fn identities(&self) -> EachTable<Identity> {
        self.tables
            .iter()
            .map(|table| table.as_ref().map(Table::identity).map_err(String::clone))
            .collect()
    }
}

impl Marker for Marks {
    fn mark(&mut self, nonce: u64) -> Result<EachTable<Identity>> {
        let history = History::read(&mut self.sql)?;
        server::check_primary(&mut self.sql)?;
        server::check_log(&mut self.sql)?;
        if !history.all.covers(&self.history.latest) || !self.queue.has_passed(&history.purged) {
            let url = self.sql.url();
            return Err(Error::new(format!(
                "the binlog of {url} was reset, or purged of unread transactions"
            )));
        }
        self.queue.mark(nonce, history.latest.clone());
        self.history = history;

        for (known, spec) in self.tables.iter_mut().zip(&self.specs) {
            let is_unchanged = match known {
                Ok(table) => {
                    table.name.definition(&mut self.sql)?.is_ok_and(|now| now == table.definition)
                }
                Err(_) => false,
            };
            if !is_unchanged {
                *known = table(&mut self.sql, spec)?;
            }
        }
        Ok(self.identities())
    }
}
