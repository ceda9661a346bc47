//! Does what the core said. Keyspace events fire here, so nothing of the module's may be borrowed.

use crate::filter_type::{FilterValue, Freed, blocks};
use crate::placeholder_type::PlaceholderValue;
use crate::sys::{self, Ctx, Event, Holds, Key, Keyspace, Mode, OwnedStr, Str, background};
use cacheguard_core::engine::{Chore, Replicated, Word, Write};
use cacheguard_core::guard::Placeholder;
use cacheguard_core::protocol::{Command, Target};
use smallvec::SmallVec;

/// `argv` starts with the name that the command was called by.
#[inline(always)]
pub fn replicate(ctx: &Ctx, command: Command, argv: &[Str], replicated: &[Replicated<Str>]) {
    for each in replicated {
        match each {
            // A replica may lack the aliases.
            Replicated::Itself if !matches!(argv[0].as_ref(), [b'B' | b'b', ..]) => {
                ctx.replicate_verbatim()
            }
            _ => replicate_words(ctx, command, &argv[1..], each),
        }
    }
}

pub fn replicate_words(ctx: &Ctx, command: Command, args: &[Str], each: &Replicated<Str>) {
    each.encode(command, args, |name, words| {
        let made = words.iter().filter_map(|word| match *word {
            Word::Arg(_) => None,
            Word::Bytes(bytes) => Some(OwnedStr::new(bytes)),
            Word::Number(number) => Some(OwnedStr::of_number(number)),
        });
        let made: SmallVec<[OwnedStr; 3]> = made.collect();
        let mut made = made.iter();
        let strings = words.iter().filter_map(|word| match *word {
            Word::Arg(arg) => Some(arg),
            _ => made.next().map(|string| &**string),
        });
        ctx.replicate(name, strings);
    });
}

/// Writes a cache key that is open for writing, and closes it.
#[inline(always)]
pub fn write(key: Key<PlaceholderValue>, command: Command, write: Write<Str>) {
    match write {
        Write::Placeholder { placeholder, expires_at_ms } => {
            let event = Event::Module(command.spec().name);
            key.put(PlaceholderValue(placeholder), expires_at_ms, Some(event))
        }
        Write::Lease(lease) => {
            key.put(PlaceholderValue(Placeholder::Pending(Some(lease))), None, None)
        }
        Write::Value { value, expires_at_ms } => key.set_string(value, expires_at_ms),
        Write::Delete => key.delete(),
    }
}

/// Tells watchers of a change to a filter whose key is no longer open.
pub fn announce(keys: &mut Keyspace, command: Command, filter: &Str) {
    if let Ok(key) = keys.open::<FilterValue>(filter, Mode::Write) {
        key.close(Some(Event::Module(command.spec().name)));
    }
}

#[inline(always)]
pub fn do_chores(keys: &mut Keyspace, filter: &Str, chores: Vec<Chore<Str>>) {
    if chores.capacity() == 0 {
        return std::mem::forget(chores); // Dropping it would cost a call.
    }
    chores.into_iter().for_each(|chore| do_chore(keys, filter, chore));
}

fn do_chore(keys: &mut Keyspace, filter: &Str, chore: Chore<Str>) {
    match chore {
        Chore::Drop { keys: names, only_expiring } => {
            for name in names {
                if let Ok(key) = keys.open::<PlaceholderValue>(name, Mode::Write)
                    && key.holds() != Holds::Nothing
                    && (!only_expiring || key.expires_at_ms().is_some())
                {
                    key.delete();
                }
            }
        }
        Chore::Free(garbage) => background::free_without_stall(Freed(*garbage)),
        Chore::ExpectWrites(target) => {
            let key = keys.open::<FilterValue>(filter, Mode::Write);
            let Some(held) = key.ok().and_then(|key| key.hold()) else { return };
            let value = held.borrow();
            let generation = value.generations().nth(usize::from(target == Target::Build));
            generation.into_iter().flat_map(blocks).for_each(background::expect_writes);
        }
        Chore::Warn(line) => sys::warn(&line),
    }
}
