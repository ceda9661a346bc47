//! The follower's log: one line for each change of state.

use crate::terminal;
use std::collections::HashMap;
use std::sync::Mutex;

/// Something that has a state. The numbers are tables'.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Topic {
    Database,
    Health(usize),
    Build(usize),
    Sweep(usize),
}

#[derive(Default)]
pub struct Journal(Mutex<HashMap<Topic, String>>);

impl Journal {
    /// Writes the line, unless it was the last on its topic.
    pub fn say(&self, topic: Topic, line: String) {
        let mut last = self.0.lock().expect("no thread has panicked");
        if last.get(&topic) != Some(&line) {
            terminal::warn(&line);
            last.insert(topic, line);
        }
    }
}
