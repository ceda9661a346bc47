//! Writes the core's replies, in whichever protocol the client speaks.

use crate::sys::{Ctx, Str};
use cacheguard_core::filter::Generation;
use cacheguard_core::protocol::Reply;
use cacheguard_core::protocol::reply::Payload;

#[inline(always)]
pub fn send(ctx: &Ctx, reply: Reply) {
    match reply {
        Reply::Bool(yes) => ctx.bool_replier()(yes),
        Reply::Integer(number) => ctx.reply_integer(number),
        Reply::Answer(word, payload) => {
            ctx.reply_array(2);
            ctx.reply_word(word);
            match payload {
                Payload::Nil => ctx.reply_nil(),
                Payload::Value(value) => ctx.reply_bytes(value),
                Payload::Token(token) => ctx.reply_bytes(&token),
                Payload::Integer(number) => ctx.reply_integer(number),
            }
        }
        _ => return send_at_length(ctx, &reply),
    }
    // These own nothing, but the compiler would call a function to find that out.
    std::mem::forget(reply);
}

/// The replies that are not on a hot path, or that nest.
fn send_at_length(ctx: &Ctx, reply: &Reply) {
    match reply {
        &Reply::Bool(yes) => send(ctx, Reply::Bool(yes)),
        &Reply::Integer(number) => send(ctx, Reply::Integer(number)),
        &Reply::Answer(word, payload) => send(ctx, Reply::Answer(word, payload)),
        Reply::Nil => ctx.reply_nil(),
        Reply::Bytes(bytes) => ctx.reply_bytes(bytes),
        Reply::Blob(bytes) => ctx.reply_bytes(bytes),
        Reply::Text(text) => ctx.reply_bytes(text.as_bytes()),
        Reply::Word(word) => ctx.reply_word(word),
        Reply::Double(number) => ctx.reply_double(*number),
        Reply::Bools(answers, error) => {
            ctx.reply_array(answers.len() + usize::from(error.is_some()));
            answers.iter().copied().for_each(ctx.bool_replier());
            error.iter().for_each(|error| ctx.reply_error(error));
        }
        Reply::Array(replies) => {
            ctx.reply_array(replies.len());
            replies.iter().for_each(|reply| send_at_length(ctx, reply));
        }
        Reply::Fields(pairs) if !ctx.speaks_resp3() => {
            ctx.reply_array(pairs.len());
            pairs.iter().for_each(|(_, value)| send_at_length(ctx, value));
        }
        Reply::Map(pairs) | Reply::Fields(pairs) => {
            ctx.reply_map(pairs.len());
            let replies = pairs.iter().flat_map(|(name, value)| [name, value]);
            replies.for_each(|reply| send_at_length(ctx, reply));
        }
    }
}

pub fn send_lookups(ctx: &Ctx, live: Option<&Generation>, items: &[Str]) {
    ctx.reply_array(items.len());
    match live {
        Some(live) => live.may_contain_each(items.iter().map(Str::as_ref), ctx.bool_replier()),
        None => std::iter::repeat_n(false, items.len()).for_each(ctx.bool_replier()),
    }
}
