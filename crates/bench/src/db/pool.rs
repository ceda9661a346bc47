//! A pool whose callers are served in the order in which they came.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::mpsc::{Sender, channel};

pub struct Pool<T>(Mutex<(Vec<T>, VecDeque<Sender<T>>)>);

impl<T> Pool<T> {
    pub fn new(size: usize, open: impl FnMut() -> T) -> Self {
        Self(Mutex::new((std::iter::repeat_with(open).take(size).collect(), VecDeque::new())))
    }

    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let lock = || self.0.lock().expect("no thread panicked");
        let (sender, receiver) = channel();
        let idle = {
            let (idle, waiting) = &mut *lock();
            idle.pop().or_else(|| {
                waiting.push_back(sender);
                None
            })
        };
        let mut item = idle.unwrap_or_else(|| receiver.recv().expect("a holder hands it on"));
        let result = work(&mut item);
        let (idle, waiting) = &mut *lock();
        match waiting.pop_front() {
            Some(next) => next.send(item).expect("it waits"),
            None => idle.push(item),
        }
        result
    }
}
