//! What a command has its host do.

use super::value::Value;
use crate::filter::Generation;
use crate::guard::{Lease, Placeholder};
use crate::protocol::{Apply, Command, Target};
use smallvec::SmallVec;
use std::ffi::CStr;

/// In the order in which they are applied. `A` is the host's type of argument.
pub struct Effects<'a, A> {
    pub replicated: SmallVec<[Replicated<'a, A>; 2]>,
    /// To the command's cache key.
    pub write: Option<Write<'a, A>>,
    /// The callers that wait on that key may have their answer.
    pub wake: bool,
    /// `WATCH`, client-side caches and keyspace subscribers must hear of it.
    pub filter_changed: bool,
    pub chores: Vec<Chore<'a, A>>,
}

impl<A> Default for Effects<'_, A> {
    #[inline(always)]
    fn default() -> Self {
        let (replicated, chores) = (SmallVec::new(), Vec::new());
        Self { replicated, write: None, wake: false, filter_changed: false, chores }
    }
}

/// Deadlines are Unix milliseconds. Replicas get those, never a TTL.
pub enum Write<'a, A> {
    /// Without a deadline, a placeholder that it replaces passes its own on.
    Placeholder {
        placeholder: Placeholder,
        expires_at_ms: Option<u64>,
    },
    /// Changes the lease of a pending placeholder. That is local to a node, so nobody is told.
    Lease(Lease),
    Value {
        value: &'a A,
        expires_at_ms: u64,
    },
    Delete,
}

/// The effects that few commands have.
pub enum Chore<'a, A> {
    /// Deletes the values and placeholders at these cache keys, or only those that have a TTL.
    Drop { keys: &'a [A], only_expiring: bool },
    /// Frees something that may be large.
    Free(Box<Garbage>),
    /// A generation is about to be filled, so its memory is best made ready.
    ExpectWrites(Target),
    /// A line for the server's log.
    Warn(String),
}

pub enum Garbage {
    Generation(Generation),
    Value(Value),
}

impl Garbage {
    pub fn generations(&self) -> Vec<&Generation> {
        match self {
            Self::Generation(generation) => vec![generation],
            Self::Value(value) => value.generations().collect(),
        }
    }
}

/// One command for replicas and the AOF.
pub enum Replicated<'a, A> {
    /// The running command, whole, under its own name and never an alias.
    Itself,
    /// The same with only so many arguments.
    Cut(usize),
    /// `PBF.APPLY` on the command's filter.
    Outcome(Apply<'a>),
    /// `PBF.ABORT` on it.
    Abort(u64),
    /// `GUARD.APPLY`.
    Placeholder {
        key: &'a A,
        word: &'static str,
        expires_at_ms: Option<u64>,
    },
    Set {
        key: &'a A,
        value: &'a A,
        expires_at_ms: u64,
    },
    Del(&'a A),
}

/// One argument of a replicated command.
pub enum Word<'a, A> {
    Arg(&'a A),
    Bytes(&'a [u8]),
    Number(u64),
}

impl<A> Replicated<'_, A> {
    /// Gives `send` the name and the arguments, for a `command` that was called with `args`.
    #[inline(always)]
    pub fn encode(&self, command: Command, args: &[A], send: impl FnOnce(&CStr, &[Word<A>])) {
        use Word::{Arg, Bytes, Number};
        match *self {
            Self::Itself => send(command.spec().name, &Vec::from_iter(args.iter().map(Arg))),
            Self::Cut(count) => {
                send(command.spec().name, &Vec::from_iter(args[..count].iter().map(Arg)))
            }
            Self::Outcome(outcome) => {
                let outcome = outcome.to_args();
                let words = [Arg(&args[0])].into_iter().chain(outcome.iter().map(|it| Bytes(it)));
                send(Command::Apply.spec().name, &Vec::from_iter(words))
            }
            Self::Abort(id) => send(Command::Abort.spec().name, &[Arg(&args[0]), Number(id)]),
            Self::Placeholder { key, word, expires_at_ms } => {
                let kind = Bytes(word.as_bytes());
                let words = [Arg(key), kind, Bytes(b"PXAT"), Number(expires_at_ms.unwrap_or(0))];
                let count = if expires_at_ms.is_some() { 4 } else { 2 };
                send(Command::GuardApply.spec().name, &words[..count])
            }
            Self::Set { key, value, expires_at_ms } => {
                send(c"set", &[Arg(key), Arg(value), Bytes(b"PXAT"), Number(expires_at_ms)])
            }
            Self::Del(key) => send(c"del", &[Arg(key)]),
        }
    }
}
