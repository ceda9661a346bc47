//! Keeps requests in flight, so that the server works while the caller makes the next.

use super::error::Result;
use super::router::{Call, Link, Request};
use redis::Value;
use std::collections::VecDeque;

/// Each request goes with a tag, which comes back with its result.
pub struct Pipeline<'a, T> {
    link: &'a mut Link,
    /// Oldest first.
    in_flight: VecDeque<(T, Call)>,
    /// How many of the oldest have had all their tries.
    finished: usize,
}

impl<'a, T> Pipeline<'a, T> {
    pub fn new(link: &'a mut Link) -> Self {
        Self { link, in_flight: VecDeque::new(), finished: 0 }
    }

    pub fn send(&mut self, request: Request, tag: T) {
        let mut call = Call::new(request);
        self.link.send(&mut [&mut call]);
        self.in_flight.push_back((tag, call));
    }

    /// The result of the oldest request, after as many tries as [`Link::call_all`] would give it.
    pub fn receive(&mut self) -> Option<(T, Result<Value>)> {
        let (_, oldest) = self.in_flight.front_mut()?;
        self.link.receive(oldest);
        if !oldest.is_done && self.finished == 0 {
            let mut calls: Vec<_> = self.in_flight.iter_mut().map(|(_, call)| call).collect();
            calls.iter_mut().for_each(|call| self.link.receive(call));
            self.link.finish(&mut calls);
            self.finished = calls.len();
        }
        self.finished = self.finished.saturating_sub(1);
        self.in_flight.pop_front().map(|(tag, call)| (tag, call.into_result()))
    }
}

impl<T> Drop for Pipeline<'_, T> {
    fn drop(&mut self) {
        self.link.forget_replies();
    }
}
