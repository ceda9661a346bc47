//! The read loop.
//!
//! Loads are shared in Redis and never in the process: a caller that joined a load under way could
//! get a row from before an invalidation that had already returned.

use crate::cache::{Cache, Place};
use crate::error::Error;
use crate::io::{Io, MOVE_WAIT, Role, is_moving, lift_error};
use redis::{Cmd, ErrorKind, RedisError, RedisResult, Value};
use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::hash::Hash;
use std::time::{Duration, Instant};

/// What a caller is told to wait after a failure of Redis.
const FAILURE_WAIT: Duration = Duration::from_secs(1);

/// A row as it is cached, or none.
type Row = Option<Vec<u8>>;

/// What is known of one item.
enum Answer {
    Unasked,
    Known(Row),
    Miss {
        token: Vec<u8>,
    },
    /// Another caller is loading it, or with a cause, its slot is moving.
    Busy(Duration, Option<RedisError>),
    Later(Duration, Option<RedisError>),
}

impl<T> Cache<T> {
    pub(crate) async fn read_one<E, F: Future<Output = Result<Option<T>, E>>>(
        &self,
        io: &mut impl Io,
        place: Place<'_>,
        load: impl FnOnce() -> F,
    ) -> Result<Option<T>, Error<E>> {
        let mut load = Some(load);
        let load_row = |_| {
            let loading = load.take().expect("an item is loaded once")();
            async { Ok(vec![self.encode(loading.await.map_err(Error::Database)?)?]) }
        };
        let row = Read::new(vec![place]).run(io, self.timeout, load_row).await?.pop().flatten();
        row.map(|bytes| self.codec.decode(bytes)).transpose().map_err(Error::Codec)
    }

    pub(crate) async fn read_many<Id, E, Rows, F>(
        &self,
        io: &mut impl Io,
        ids: Vec<Id>,
        mut load: impl FnMut(Vec<Id>) -> F,
    ) -> Result<HashMap<Id, T>, Error<E>>
    where
        Id: Display + Clone + Eq + Hash,
        Rows: IntoIterator<Item = (Id, T)>,
        F: Future<Output = Result<Rows, E>>,
    {
        // Each item has one place, however many ids spell it.
        let (mut places, mut spellings) = (Vec::new(), Vec::<Vec<Id>>::new());
        let mut indexes = HashMap::new();
        for id in ids {
            let place = self.place(&id);
            let index = *indexes.entry(place.item.clone()).or_insert(places.len());
            if index == places.len() {
                places.push(place);
                spellings.push(Vec::new());
            }
            spellings[index].push(id);
        }
        let load_rows = |missing: Vec<usize>| {
            let loading = load(missing.iter().map(|&index| spellings[index][0].clone()).collect());
            let indexes = &indexes;
            async move {
                let rows = loading.await.map_err(Error::Database)?.into_iter();
                let mut rows: HashMap<Option<&usize>, T> =
                    rows.map(|(id, row)| (indexes.get(&self.item(&id)), row)).collect();
                missing.iter().map(|index| self.encode(rows.remove(&Some(index)))).collect()
            }
        };
        let rows = Read::new(places).run(io, self.timeout, load_rows).await?;

        let mut found = HashMap::with_capacity(rows.len());
        for (ids, bytes) in spellings.into_iter().zip(rows) {
            let Some(bytes) = bytes else { continue };
            for (bytes, id) in std::iter::repeat_n(bytes, ids.len()).zip(ids) {
                found.insert(id, self.codec.decode(bytes).map_err(Error::Codec)?);
            }
        }
        Ok(found)
    }

    fn encode<E>(&self, row: Option<T>) -> Result<Row, Error<E>> {
        row.map(|row| self.codec.encode(row)).transpose().map_err(Error::Codec)
    }
}

struct Read<'a> {
    began: Instant,
    places: Vec<Place<'a>>,
    /// One for each place.
    answers: Vec<Answer>,
}

impl<'a> Read<'a> {
    fn new(places: Vec<Place<'a>>) -> Self {
        let answers = places.iter().map(|_| Answer::Unasked).collect();
        Self { began: Instant::now(), places, answers }
    }

    /// `load` takes the indexes of places, and gives a row for each.
    async fn run<I: Io, E, F: Future<Output = Result<Vec<Row>, Error<E>>>>(
        mut self,
        io: &mut I,
        timeout: Duration,
        mut load: impl FnMut(Vec<usize>) -> F,
    ) -> Result<Vec<Row>, Error<E>> {
        if I::HAS_REPLICA {
            self.peek(io, Role::Replica, &self.chosen(|_| true)).await;
        }
        loop {
            self.ask(io).await;
            // Loads come before any wait, so that nobody waits while holding a token.
            let missing = self.chosen(|answer| matches!(answer, Answer::Miss { .. }));
            if !missing.is_empty() {
                self.fill(io, &missing, &mut load).await?;
            }
            let (mut shortest, mut moving) = (None::<Duration>, None);
            for answer in &mut self.answers {
                match answer {
                    Answer::Later(wait, cause) => {
                        return Err(Error::TryLater { wait: *wait, cause: cause.take() });
                    }
                    Answer::Busy(wait, cause) => {
                        shortest = Some(shortest.unwrap_or(*wait).min(*wait));
                        moving = moving.or(cause.take());
                    }
                    _ => {}
                }
            }
            let Some(wait) = shortest else { break };
            let left = timeout.saturating_sub(self.began.elapsed());
            if left.is_zero() {
                return Err(Error::TryLater { wait, cause: moving });
            }
            I::sleep(wait.min(left)).await;
        }
        let row = |answer| match answer {
            Answer::Known(row) => row,
            _ => unreachable!("the loop ends when every answer is known"),
        };
        Ok(self.answers.into_iter().map(row).collect())
    }

    /// Asks the guard about every item that is not known yet.
    async fn ask(&mut self, io: &mut impl Io) {
        let (mut groups, mut commands) = (Vec::new(), Vec::new());
        for group in self.by_filter(&self.chosen(|answer| matches!(answer, Answer::Unasked))) {
            let (first, others) = (&self.places[group[0]], &group[1..]);
            let mut cmd = first.command(if others.is_empty() { "GUARD.GET" } else { "GUARD.MGET" });
            for place in others.iter().map(|&index| &self.places[index]) {
                cmd.arg(&place.item).arg(&place.key);
            }
            commands.push(cmd);
            groups.push(group);
        }
        for index in self.chosen(|answer| matches!(answer, Answer::Busy(..))) {
            let mut cmd = self.places[index].command("GUARD.GET");
            cmd.arg("WAITED").arg(self.began.elapsed().as_millis() as u64);
            commands.push(cmd);
            groups.push(vec![index]);
        }

        let mut refused = Vec::new();
        for (group, reply) in groups.into_iter().zip(io.run(Role::Primary, &commands).await) {
            if reply.as_ref().is_err_and(|e| matches!(e.code(), Some("MISCONF" | "NOREPLICAS"))) {
                refused.extend(&group);
            }
            match (&group[..], reply) {
                (&[index], reply) => self.answers[index] = Answer::of(reply),
                (_, Ok(Value::Array(replies))) if replies.len() == group.len() => {
                    for (index, reply) in group.into_iter().zip(replies) {
                        self.answers[index] = Answer::of(lift_error(Ok(reply)));
                    }
                }
                (_, reply) => {
                    let failure = reply.and(Err(unexpected()));
                    group
                        .iter()
                        .for_each(|&index| self.answers[index] = Answer::of(failure.clone()));
                }
            }
        }
        // A primary that refuses writes still serves what it has.
        self.peek(io, Role::Primary, &refused).await;
    }

    /// Takes the values that plain `MGET` finds, and tells whether it found all.
    async fn peek(&mut self, io: &mut impl Io, role: Role, indexes: &[usize]) -> bool {
        let groups = self.by_filter(indexes);
        let mget = |group: &Vec<usize>| {
            let mut cmd = redis::cmd("MGET");
            group.iter().for_each(|&index| _ = cmd.arg(&self.places[index].key));
            cmd
        };
        let commands: Vec<Cmd> = groups.iter().map(mget).collect();
        let mut found = 0;
        for (group, reply) in groups.into_iter().zip(io.run(role, &commands).await) {
            let Ok(Value::Array(values)) = reply else { continue };
            for (index, value) in group.into_iter().zip(values) {
                if let Value::BulkString(bytes) = value {
                    self.answers[index] = Answer::Known(Some(bytes));
                    found += 1;
                }
            }
        }
        found == indexes.len()
    }

    /// Loads the missing rows and reports them. A report that is lost costs one lease, so it does
    /// not fail the read.
    async fn fill<E, F: Future<Output = Result<Vec<Row>, Error<E>>>>(
        &mut self,
        io: &mut impl Io,
        missing: &[usize],
        load: &mut impl FnMut(Vec<usize>) -> F,
    ) -> Result<(), Error<E>> {
        let failures = missing.iter().map(|&index| self.report("GUARD.FAIL", index)).collect();
        let mut leases = Leases { io, failures };
        let loaded = load(missing.to_vec()).await;
        let (failures, io) = (std::mem::take(&mut leases.failures), &mut *leases.io);
        let rows = match loaded {
            Ok(rows) => rows,
            Err(error) => {
                io.run(Role::Primary, &failures).await;
                // If each key still has a value, these loads were refreshes.
                return if self.peek(io, Role::Primary, missing).await {
                    Ok(())
                } else {
                    Err(error)
                };
            }
        };
        let mut reports = Vec::with_capacity(rows.len());
        for (&index, row) in missing.iter().zip(rows) {
            let mut report =
                self.report(if row.is_some() { "GUARD.SET" } else { "GUARD.NULL" }, index);
            report.arg(&row);
            reports.push(report);
            self.answers[index] = Answer::Known(row);
        }
        io.run(Role::Primary, &reports).await;
        Ok(())
    }

    fn report(&self, name: &str, index: usize) -> Cmd {
        let mut cmd = self.places[index].command(name);
        if let Answer::Miss { token } = &self.answers[index] {
            cmd.arg(token);
        }
        cmd
    }

    fn chosen(&self, is_wanted: impl Fn(&Answer) -> bool) -> Vec<usize> {
        (0..self.answers.len()).filter(|&index| is_wanted(&self.answers[index])).collect()
    }

    fn by_filter(&self, indexes: &[usize]) -> Vec<Vec<usize>> {
        let mut groups: BTreeMap<&[u8], Vec<usize>> = BTreeMap::new();
        for &index in indexes {
            groups.entry(self.places[index].filter).or_default().push(index);
        }
        groups.into_values().collect()
    }
}

/// Gives leases back if their load is cancelled or panics.
struct Leases<'a, I: Io> {
    io: &'a mut I,
    failures: Vec<Cmd>,
}

impl<I: Io> Drop for Leases<'_, I> {
    fn drop(&mut self) {
        if !self.failures.is_empty() {
            self.io.run_detached(std::mem::take(&mut self.failures));
        }
    }
}

impl Answer {
    fn of(reply: RedisResult<Value>) -> Self {
        if is_moving(&reply) {
            return Self::Busy(MOVE_WAIT, reply.err());
        }
        reply.and_then(Self::parse).unwrap_or_else(|error| Self::Later(FAILURE_WAIT, Some(error)))
    }

    fn parse(reply: Value) -> RedisResult<Self> {
        let Value::Array(pair) = reply else { return Err(unexpected()) };
        let Ok([Value::SimpleString(word), payload]) = <[Value; 2]>::try_from(pair) else {
            return Err(unexpected());
        };
        let wait = |ms: i64| Duration::from_millis(ms.unsigned_abs());
        Ok(match (word.as_str(), payload) {
            ("HIT", Value::BulkString(bytes)) => Self::Known(Some(bytes)),
            ("NULL" | "BLOCKED" | "INVALID", _) => Self::Known(None),
            ("MISS", Value::BulkString(token)) => Self::Miss { token },
            ("BUSY", Value::Int(ms)) => Self::Busy(wait(ms), None),
            ("SHED", Value::Int(ms)) => Self::Later(wait(ms), None),
            _ => return Err(unexpected()),
        })
    }
}

fn unexpected() -> RedisError {
    (ErrorKind::UnexpectedReturnType, "the reply is not one of the guard's").into()
}
