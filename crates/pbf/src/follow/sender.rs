//! The threads that talk to Redis: one for each node, so that a node that hangs holds up no other.
//! Lanes start with the first sender, which finds their node, and go back to it after an error.

use super::filters;
use super::shared::{State, Term};
use crate::error::{Error, Result};
use crate::link::Link;
use cacheguard::link;
use cacheguard_core::follow::{Request, Response};
use std::sync::Arc;
use std::time::Duration;

pub fn run(term: &Arc<Term>, node: usize, mut link: Link) -> Result<()> {
    link.patience = Duration::ZERO;
    loop {
        let requests = next_requests(term, node)?;
        let packed = requests.iter().map(|(lane, request)| {
            let filter = &term.filters.lanes[*lane];
            let cmd = match request {
                Request::Claim => filter.claim(term.process.id),
                Request::Feed(batch) => filter.feed(batch),
            };
            link::Request::new(&filter.key, &cmd)
        });
        let replies = link.call_all(&packed.collect::<Vec<_>>());
        let responses: Vec<_> = (requests.iter().zip(replies))
            .map(|((lane, request), reply)| (*lane, filters::response(request, reply)))
            .map(|(lane, response)| (lane, configure(term, lane, response, &mut link)))
            .collect();

        let (mut state, now_ms) = (term.last_state(), term.now_ms());
        for (lane, response) in responses {
            let filter = &term.filters.lanes[lane];
            state.routes[lane] = match &response {
                Ok(_) if node == 0 => sender_for(term, &mut state, &link, &filter.key),
                Ok(Response::Fed(_)) => node,
                _ => 0,
            };
            let response = response.unwrap_or_else(|error| {
                state.errors[filter.table] = Error::about(&filter.key, error).to_string();
                Response::Failed
            });
            state.follower.respond(lane, response, now_ms);
            if state.routes[lane] != node {
                term.notify();
            }
        }
    }
}

fn next_requests(term: &Term, node: usize) -> Result<Vec<(usize, Request)>> {
    let mut state = term.state()?;
    loop {
        let (State { follower, routes, .. }, now_ms) = (&mut *state, term.now_ms());
        let lanes = (0..routes.len()).filter(|&lane| routes[lane] == node);
        let requests: Vec<_> =
            lanes.filter_map(|lane| Some((lane, follower.request(lane, now_ms)?))).collect();
        if !requests.is_empty() {
            return Ok(requests);
        }
        state = term.wait(state)?;
    }
}

/// Gives a filter its settings if it is new, or new to this process. Otherwise they stay as an
/// operator may have changed them.
fn configure(
    term: &Term,
    lane: usize,
    response: link::Result<Response>,
    link: &mut Link,
) -> link::Result<Response> {
    let filter = &term.filters.lanes[lane];
    let settings = &term.process.specs[filter.table].settings;
    if let Ok(Response::Claimed(claimed)) = &response
        && !settings.is_empty()
        && (claimed.position.is_none() || !term.process.has_streamed())
    {
        link.call::<()>(&filter.key, redis::cmd("GUARD.CONFIG").arg(&filter.key).arg(settings))?;
    }
    response
}

/// The sender of the node that has just answered for `key`, which is started if there is none.
fn sender_for(term: &Arc<Term>, state: &mut State, link: &Link, key: &[u8]) -> usize {
    let name = link.node_of(key);
    state.nodes.iter().position(|known| *known == name).unwrap_or_else(|| {
        let (node, link) = (state.nodes.len(), link.fork(None));
        state.nodes.push(name);
        term.spawn(move |term| run(term, node, link));
        node
    })
}
