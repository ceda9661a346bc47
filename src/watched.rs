//! The names of the filters that `GUARD.LIST` gives and that may have an idle build.
//!
//! The server does not say under which name a value leaves, so a name stays until a look at its key
//! finds no filter.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};

/// A database's number, and a key's name.
pub type Place = (i32, Box<[u8]>);

#[derive(Default)]
pub struct Watched {
    places: BTreeSet<Place>,
    /// The last that a round has come to.
    cursor: Option<Place>,
}

impl Watched {
    pub fn insert(&mut self, db: i32, name: &[u8]) {
        self.places.insert((db, name.into()));
    }

    pub fn remove(&mut self, place: &Place) {
        self.places.remove(place);
    }

    pub fn in_database(&self, db: i32) -> Vec<Place> {
        self.places.range((db, Box::default())..(db + 1, Box::default())).cloned().collect()
    }

    /// The next so many of a round through all of them.
    pub fn next(&mut self, count: usize) -> Vec<Place> {
        let from = self.cursor.take().map_or(Unbounded, Excluded);
        let places: Vec<Place> =
            self.places.range((from, Unbounded)).take(count).cloned().collect();
        self.cursor = places.get(count - 1).cloned();
        places
    }

    pub fn swap_databases(&mut self, first: i32, second: i32) {
        let moved = [(first, second), (second, first)].map(|(db, to)| (self.in_database(db), to));
        self.places.retain(|(db, _)| ![first, second].contains(db));
        for (places, to) in moved {
            self.places.extend(places.into_iter().map(|(_, name)| (to, name)));
        }
    }
}
