//! One `pbf follow`. Each step is one of its threads making one call, so that they interleave in
//! every way.

use super::database::{Id, ROWS, Stream};
use super::world::{World, cache_key, filter_key, number, shard_of, words};
use cacheguard_core::filter::{FollowRefusal, Wear};
use cacheguard_core::follow::{
    Batch, Claimed, End, Event, Follower, Part, Receipt, Request, Response,
};
use cacheguard_core::model::Words;
use cacheguard_core::protocol::Error;

pub struct Process {
    id: u64,
    pub wakes_at_ms: u64,
    follower: Follower,
    stream: Option<Stream>,
    lanes: Vec<Flight>,
    /// A mark is made, and the catalog has yet to be read.
    is_marking: bool,
    build: Option<Build>,
    sweep: Option<(Vec<Part>, Id)>,
}

#[derive(Clone)]
enum Flight {
    None,
    Out(Request),
    Back(Response),
}

enum Build {
    Planned(Vec<Part>),
    Begun(Vec<(Part, u64)>),
    Scanned(Vec<(Part, u64)>, Vec<Id>),
    Loaded(Vec<(Part, u64)>, u64),
    Committed(Part, Vec<(Part, u64)>, u64),
}

impl Process {
    pub fn new(world: &mut World) -> Self {
        Self {
            id: world.rng.u64(1..1 << 63),
            wakes_at_ms: 0,
            follower: Follower::new(&[world.shards], world.limits, world.rng.u64(..)),
            stream: None,
            lanes: vec![Flight::None; world.shards.into()],
            is_marking: false,
            build: None,
            sweep: None,
        }
    }

    pub fn step(&mut self, world: &mut World) {
        if world.now_ms < self.wakes_at_ms {
            return;
        }
        let is_cut_off = self.stream.as_ref().is_some_and(|it| it.number != world.database.streams);
        if is_cut_off || self.follower.end().is_some() {
            return self.start_again(world);
        }
        match world.rng.u8(..20) {
            0..9 => self.send(world.rng.usize(..self.lanes.len()), world),
            9..15 => self.read(world),
            15..17 => self.mark(world),
            17..19 => self.build = self.rebuild(world),
            _ => self.sweep(world),
        }
    }

    /// The batches of the last term may still arrive.
    pub fn abandon(&mut self, world: &mut World) {
        for (lane, flight) in std::mem::take(&mut self.lanes).into_iter().enumerate() {
            if let Flight::Out(request) = flight {
                world.late.push(self.words(lane, &request, world));
            }
        }
    }

    fn start_again(&mut self, world: &mut World) {
        let (what, pause_ms) = match self.follower.end() {
            Some(End::Replaced) => ("ended: Replaced", world.rng.u64(..4000)),
            Some(End::Rewind) => ("ended: Rewind", 0),
            Some(End::Catalog) => ("ended: Catalog", 0),
            None => ("stream lost", world.rng.u64(..200)),
        };
        world.note(what);
        self.abandon(world);
        *self = Self { id: self.id, wakes_at_ms: world.now_ms + pause_ms, ..Self::new(world) };
    }

    fn words(&self, lane: usize, request: &Request, world: &World) -> Words {
        let (filter, shards) = (filter_key(lane as u16), world.shards);
        match request {
            Request::Claim => {
                words(&format!("PBF.FOLLOW {filter} CLAIM {} SHARD {lane} {shards}", self.id))
            }
            Request::Feed(batch) => {
                feed(lane as u16, batch.items().map(|item| number(item) as Id), batch)
            }
        }
    }

    fn send(&mut self, lane: usize, world: &mut World) {
        self.lanes[lane] = match std::mem::replace(&mut self.lanes[lane], Flight::None) {
            Flight::None => {
                self.follower.request(lane, world.now_ms).map_or(Flight::None, Flight::Out)
            }
            Flight::Out(request) if world.fault(60) => {
                world.late.push(self.words(lane, &request, world));
                Flight::Back(Response::Failed)
            }
            Flight::Out(request) => {
                let reply = world.run(&self.words(lane, &request, world));
                let response = response(&request, reply);
                if response == Response::Unclaimed {
                    world.note("batch refused");
                }
                Flight::Back(response)
            }
            Flight::Back(_) if world.fault(60) => {
                world.note("reply lost");
                Flight::Back(Response::Failed)
            }
            Flight::Back(response) => {
                self.follower.respond(lane, response, world.now_ms);
                Flight::None
            }
        };
    }

    fn read(&mut self, world: &mut World) {
        let Some(stream) = &mut self.stream else {
            if let Some(from) = self.follower.resume_from(world.now_ms) {
                self.stream = Some(world.database.open(&from));
                self.follower.opened(vec![Ok(world.database.files.identity)]);
            }
            return;
        };
        self.follower.done().inspect(|done| world.database.confirm(done));
        for _ in 0..world.rng.u8(1..8) {
            if !world.database.is_visible(stream) {
                return;
            }
            self.follower.visible();
            let has_room = self.follower.has_room(world.now_ms);
            let Some(event) = has_room.then(|| world.database.next(stream)).flatten() else {
                return;
            };
            if matches!(event, Event::Refused { .. }) {
                world.note("position refused");
            }
            self.follower.event(event, world.now_ms);
        }
    }

    fn mark(&mut self, world: &mut World) {
        if std::mem::take(&mut self.is_marking) {
            self.follower.marked(&[Ok(world.database.files.identity)]);
        } else if let Some(nonce) = self.follower.mark_due(world.now_ms) {
            world.database.mark(nonce);
            self.is_marking = true;
        }
    }

    fn rebuild(&mut self, world: &mut World) -> Option<Build> {
        let mut run = |line: String| {
            let reply = world.run(&words(&line)).ok();
            if reply.is_none() {
                world.note("build lost");
            }
            reply
        };
        Some(match self.build.take() {
            None => Build::Planned(self.follower.build_due(0, world.now_ms)?.parts),
            Some(Build::Planned(parts)) => {
                let shards = self.lanes.len();
                let begin = |part: Part| {
                    let Part { shard, claim, .. } = part;
                    let size =
                        format!("ERROR 0.001 CAPACITY {} SHARD {shard} {shards}", 4 + claim % 30);
                    let reply =
                        run(format!("PBF.BEGIN {} {size} CLAIM {claim}", filter_key(shard)))?;
                    Some((part, number(&reply[0])))
                };
                Build::Begun(parts.into_iter().map(begin).collect::<Option<_>>()?)
            }
            Some(Build::Begun(builds)) => Build::Scanned(
                builds,
                (0..ROWS).filter(|&id| world.database.files.rows[id] != 0).collect(),
            ),
            Some(Build::Scanned(builds, ids)) => {
                let shards = self.lanes.len() as u16;
                for (part, build) in &builds {
                    for id in ids.iter().filter(|&&id| shard_of(id, shards) == part.shard) {
                        run(format!(
                            "PBF.LOAD {} BUILD {build} ITEMS {id}",
                            filter_key(part.shard)
                        ))?;
                    }
                }
                Build::Loaded(builds, self.follower.next_mark())
            }
            Some(Build::Loaded(mut builds, mark)) => {
                let (part, build) = *builds.last()?;
                let now_ms = world.now_ms;
                if !self.follower.has_passed(part, mark, now_ms)? {
                    return Some(Build::Loaded(builds, mark));
                }
                world
                    .run(&words(&format!("PBF.COMMIT {} {build} 0", filter_key(part.shard))))
                    .ok()?;
                builds.pop();
                Build::Committed(part, builds, mark)
            }
            Some(Build::Committed(part, builds, mark)) => {
                world.note("built");
                self.follower.built(part);
                Build::Loaded(builds, mark)
            }
        })
    }

    /// Like `SCAN`, it goes through the keys a few at a time.
    fn sweep(&mut self, world: &mut World) {
        let Some((parts, from)) = self.sweep.take() else {
            self.sweep = self.follower.sweep_due(0, world.now_ms).map(|job| (job.parts, 0));
            return;
        };
        let (to, shards) = (ROWS.min(from + 8), world.shards);
        for part in &parts {
            let ids = (from..to).filter(|&id| shard_of(id, shards) == part.shard);
            if world.run(&feed(part.shard, ids, &Batch::of_swept_keys(part.claim))).is_err() {
                return;
            }
        }
        if to < ROWS {
            self.sweep = Some((parts, to));
        } else {
            world.note("swept");
            parts.into_iter().for_each(|part| self.follower.swept(part));
        }
    }
}

fn feed(shard: u16, ids: impl Iterator<Item = Id>, batch: &Batch) -> Words {
    let keys = ids.map(|id| cache_key(id).into_bytes());
    let start = words(&format!("GUARD.FEED {}", filter_key(shard)));
    start.into_iter().chain(keys).chain([batch.to_bytes()]).collect()
}

fn response(request: &Request, reply: Result<Words, Error>) -> Response {
    match (request, reply.as_deref()) {
        (_, Err(Error::Follow(FollowRefusal::Unclaimed))) => Response::Unclaimed,
        (_, Err(Error::Follow(FollowRefusal::Taken))) => Response::Taken,
        (_, Err(Error::NoMemory)) => Response::Failed,
        (Request::Claim, Ok([claim, source, position, owes_sweep])) => Response::Claimed(Claimed {
            claim: number(claim),
            source: (source != b"nil").then(|| number(source)),
            position: (position != b"nil").then(|| position.clone()),
            owes_sweep: owes_sweep == b"1",
        }),
        (Request::Feed(_), Ok([ticket, max_lag_ms, wear])) => Response::Fed(Receipt {
            ticket: number(ticket),
            max_lag_ms: number(max_lag_ms),
            wear: Wear::ALL.into_iter().find(|known| *known as u64 == number(wear)),
        }),
        _ => panic!("an unexpected reply: {reply:?}"),
    }
}
