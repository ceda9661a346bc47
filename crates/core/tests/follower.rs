//! The follower's logic by itself: what no promise shows, such as its memory and its pace.

use cacheguard_core::filter::Shard;
use cacheguard_core::follow::{
    Change, Claimed, End, Event, Follower, Limits, Position, Receipt, Request, Response, Rows,
};

const LIMITS: Limits = Limits { log_bytes: 100_000, keep_ms: 5000 };
const RECEIPT: Response = Response::Fed(Receipt { ticket: 0, max_lag_ms: 1000, wear: None });

fn claimed() -> Response {
    let position = Some(b"--mark--start".to_vec());
    Response::Claimed(Claimed { claim: 1, source: Some(7), position, owes_sweep: false })
}

/// Of two shards that resume from one position.
fn streaming() -> Follower {
    let mut follower = Follower::new(&[2], LIMITS, 0);
    for lane in 0..2 {
        assert_eq!(follower.request(lane, 0), Some(Request::Claim));
        follower.respond(lane, claimed(), 0);
    }
    assert_eq!(follower.resume_from(0), Some(vec![Position(b"start".to_vec())]));
    follower.opened(vec![Ok(7)]);
    follower.event(Event::Joined { from: 0 }, 0);
    follower
}

/// Answers a lane until it has nothing to send, and gives its items.
fn drain(follower: &mut Follower, lane: usize, now_ms: u64) -> Vec<Vec<u8>> {
    let mut items = Vec::new();
    while let Some(Request::Feed(batch)) = follower.request(lane, now_ms) {
        items.extend(batch.items().map(Vec::from));
        follower.respond(lane, RECEIPT, now_ms);
    }
    items
}

/// Gives it a hundred rows at a time while it has room and `more` allows.
fn stream(
    follower: &mut Follower,
    now_ms: u64,
    mut more: impl FnMut(&mut Follower) -> bool,
) -> usize {
    let mut count = 0;
    while follower.has_room(now_ms) && more(follower) {
        let mut rows = Rows::default();
        (count..count + 100)
            .for_each(|id| rows.push(0, Change::Written, id.to_string().as_bytes()));
        follower.event(Event::Rows(rows), now_ms);
        follower.visible();
        count += 100;
    }
    count
}

#[test]
fn the_slowest_shard_that_answers_sets_the_pace_and_loses_nothing() {
    let follower = &mut streaming();
    let mut fast = Vec::new();
    let count = stream(follower, 0, |follower| {
        fast.extend(drain(follower, 0, 0));
        true
    });
    assert!((1000..10_000).contains(&count), "{count} rows fill the log");
    fast.extend(drain(follower, 0, 0));
    let slow = drain(follower, 1, 0);
    assert_eq!(fast.len() + slow.len(), count);
    assert!(slow.iter().all(|item| Shard::of(item, 2) == 1));
    assert!(follower.has_room(0));
}

#[test]
fn a_shard_that_stays_silent_is_left_behind_and_later_needs_the_log_again() {
    let (follower, later_ms) = (&mut streaming(), 20_000);
    assert!(follower.request(1, 0).is_some());
    drain(follower, 0, later_ms);
    let mut turns = 0..1000;
    let count = stream(follower, later_ms, |follower| {
        drain(follower, 0, later_ms);
        turns.next().is_some()
    });
    assert_eq!((count, follower.end()), (100_000, None));

    follower.respond(1, RECEIPT, later_ms);
    assert_eq!(follower.request(1, later_ms), Some(Request::Claim));
    follower.respond(1, claimed(), later_ms);
    assert_eq!(follower.end(), Some(End::Rewind));
}

#[test]
fn the_database_may_forget_only_what_is_well_behind_the_newest_mark() {
    let follower = &mut streaming();
    let mut done = Vec::new();
    for second in 1..=8 {
        drain(follower, 0, second * 1000);
        let nonce = follower.mark_due(second * 1000).unwrap();
        follower.marked(&[Ok(7)]);
        follower
            .event(Event::Mark { nonce, position: Position(vec![second as u8]) }, second * 1000);
        follower.visible();
        done.push(follower.done().map_or(0, |position| position.0[0]));
    }
    assert_eq!(done, [0, 0, 0, 0, 0, 1, 1, 2]);

    // While Redis is away no ticket comes, so no mark is made and the log stays.
    assert_eq!(follower.mark_due(1_000_000), None);
}

#[test]
fn no_ticket_goes_back_until_the_catalog_has_been_checked() {
    for (source, end) in [(7, None), (8, Some(End::Catalog))] {
        let follower = &mut streaming();
        drain(follower, 0, 100);
        let nonce = follower.mark_due(100).unwrap();
        follower.event(Event::Mark { nonce, position: Position(vec![1]) }, 100);
        follower.visible();
        assert_eq!(follower.request(0, 100), None);
        follower.marked(&[Ok(source)]);
        let renews = matches!(follower.request(0, 100), Some(Request::Feed(batch)) if batch.ticket.is_some());
        assert_eq!((renews, follower.end()), (end.is_none(), end));
    }
}
