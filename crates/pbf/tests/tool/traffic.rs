//! An application that adds ids and reads them back, in the background.

use redis::ConnectionLike;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use testkit::cmd;
use testkit::wait_until;

/// The answer of `GUARD.GET` for an id. A `MISS` is filled, as by a loader that found the row.
pub fn read(connection: &mut impl ConnectionLike, filter: &str, id: u64) -> String {
    let key = format!("{filter}:{id}");
    let reply = cmd!("GUARD.GET", filter, id, key).query(connection);
    let (word, payload): (String, Option<String>) = reply.expect("the read works");
    if word == "MISS" {
        cmd!("GUARD.SET", filter, id, key, payload, "row")
            .exec(connection)
            .expect("the fill works");
    }
    word
}

/// Asserts that the filter itself lets the id pass, with no cached value to answer for it.
#[track_caller]
pub fn assert_passes(connection: &mut impl ConnectionLike, filter: &str, id: u64) {
    cmd!("DEL", format!("{filter}:{id}")).exec(connection).expect("the delete works");
    let word = read(connection, filter, id);
    assert!(!matches!(&*word, "BLOCKED" | "NULL" | "INVALID"), "{id} is {word} in {filter}");
}

pub struct Traffic {
    stop: Arc<AtomicBool>,
    next: Arc<AtomicU64>,
    thread: JoinHandle<()>,
}

impl Traffic {
    /// Inserts the ids from `first` on. After each it reads that id and an earlier one, from 1 up.
    /// `commit` is the database's part of an insert, and `filter` gives an id's filter.
    pub fn start(
        mut connection: impl ConnectionLike + Send + 'static,
        first: u64,
        filter: fn(u64) -> String,
        mut commit: impl FnMut(u64) + Send + 'static,
    ) -> Self {
        let (stop, next) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicU64::new(first)));
        let (stopped, counter) = (stop.clone(), next.clone());
        let thread = thread::spawn(move || {
            let mut rng = fastrand::Rng::with_seed(first);
            while !stopped.load(SeqCst) {
                let id = counter.load(SeqCst);
                let home = filter(id);
                cmd!("PBF.ADD", home, id).exec(&mut connection).expect("the add works");
                commit(id);
                let add = cmd!("GUARD.ADD", home, id, format!("{home}:{id}"));
                add.exec(&mut connection).expect("the add works");
                counter.store(id + 1, SeqCst);
                for id in [id, rng.u64(1..id)] {
                    assert_passes(&mut connection, &filter(id), id);
                }
            }
        });
        Self { stop, next, thread }
    }

    /// The newest id whose add was acknowledged.
    pub fn last(&self) -> u64 {
        self.next.load(SeqCst) - 1
    }

    /// Waits for 100 more inserts.
    pub fn go_on(&self) {
        let goal = self.last() + 100;
        wait_until("the traffic flows", || self.last() >= goal || self.thread.is_finished());
        assert!(!self.thread.is_finished(), "the traffic met an error or a blocked row");
    }

    /// Gives the last id.
    pub fn stop(self) -> u64 {
        self.go_on();
        self.stop.store(true, SeqCst);
        self.thread.join().expect("the traffic met no error and no blocked row");
        self.next.load(SeqCst) - 1
    }
}
