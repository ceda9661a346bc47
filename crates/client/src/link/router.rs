//! Finds each command's server, and tries until it has answered.
//!
//! Where a slot lives is learnt from `MOVED`, so one node and a cluster take the same path.

use super::address::Address;
use super::error::{Error, Refusal, Result, parse};
use super::node::{IsReplaced, Node, Ticket};
use super::sentinel::Watch;
use super::wire::POLL;
use redis::cluster_routing::Slot;
use redis::{Cmd, FromRedisValue, Value};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Tries that need no patience: enough for a dead connection, a `MOVED` and then an `ASK`.
const QUICK_TRIES: u32 = 4;

const ASKING: &[u8] = b"*1\r\n$6\r\nASKING\r\n";

/// A command that is harmless to run twice, as it is when a connection is lost before the reply.
#[derive(Clone)]
pub struct Request {
    slot: Slot,
    packed: Arc<Vec<u8>>,
}

impl Request {
    /// It goes to the server that holds `key`.
    pub fn new(key: &[u8], cmd: &Cmd) -> Self {
        Self { slot: Slot::for_key(key), packed: Arc::new(cmd.get_packed_command()) }
    }
}

/// One thread's connections.
pub struct Link {
    /// For how long a call tries again after errors that [pass](Error::is_passing). At zero it
    /// still follows redirections and replaces a dead connection.
    pub patience: Duration,
    nodes: Vec<Node>,
    /// The node of each slot that is not with `usual`.
    homes: HashMap<Slot, usize>,
    usual: usize,
    /// The Sentinels, and the primary that `usual` stands for.
    watch: Option<(Watch, Option<Arc<Address>>)>,
}

/// A request on its way.
pub(super) struct Call {
    request: Request,
    /// The node that an `ASK` has named.
    asked: Option<usize>,
    /// The last try that got no reply.
    lost: Option<Error>,
    /// The try whose reply is to be read: its node, and what became of sending it.
    sent: Option<(usize, Result<Ticket>)>,
    /// The last try's.
    outcome: Result<Value>,
    pub is_done: bool,
}

impl Call {
    pub fn new(request: Request) -> Self {
        let outcome = Ok(Value::Nil);
        Self { request, asked: None, lost: None, sent: None, outcome, is_done: false }
    }

    pub fn into_result(self) -> Result<Value> {
        match (self.outcome, self.lost) {
            (Err(error), Some(lost)) => Err(match error {
                Error::Refused(refusal) if self.is_done => {
                    Error::Refused(Refusal { follows_loss: true, ..refusal })
                }
                _ => lost,
            }),
            (outcome, _) => outcome,
        }
    }
}

impl Link {
    pub(super) fn open(first: Address, watch: Option<Watch>) -> Result<Self> {
        let mut link = Self {
            patience: first.timeout,
            nodes: Vec::new(),
            homes: HashMap::new(),
            usual: 0,
            watch: watch.map(|watch| (watch, None)),
        };
        link.node_at(first);
        match link.nodes[0].connect() {
            // The Sentinels are about to name another.
            Err(error) if error.is_passing() && link.watch.is_some() => {}
            connected => connected?,
        }
        if link.watch.is_none() {
            // So that a cluster can be found again if this node dies. Anything else refuses.
            let _ = link.nodes[0].query(&cluster_slots()).map(|slots| link.learn_nodes(0, slots));
        }
        Ok(link)
    }

    /// A link for another thread, which knows the nodes that this one has learnt. With a `timeout`
    /// of its own its waits cannot be cancelled, which saves each call two switches of thread.
    pub fn fork(&self, timeout: Option<Duration>) -> Self {
        let (homes, watch) = (self.homes.clone(), self.watch.clone());
        let mut link = Self { nodes: Vec::new(), homes, watch, ..*self };
        for Node { address, .. } in &self.nodes {
            link.node_at(match timeout {
                Some(timeout) => Address { timeout, cancel: None, ..address.clone() },
                None => address.clone(),
            });
        }
        link
    }

    /// The name of the node that a command on `key` goes to first.
    pub fn node_of(&self, key: &[u8]) -> String {
        self.nodes[self.home(Slot::for_key(key))].address.name()
    }

    /// Runs a command on `key`. See [`Request`].
    pub fn call<T: FromRedisValue>(&mut self, key: &[u8], cmd: &Cmd) -> Result<T> {
        let mut call = Call::new(Request::new(key, cmd));
        self.finish(&mut [&mut call]);
        parse(call.into_result()?)
    }

    /// Runs the requests in one pipeline for each node, and gives each its own result. Those on one
    /// key run in their order, except that one which is tried again comes after the others.
    pub fn call_all(&mut self, requests: &[Request]) -> Vec<Result<Value>> {
        let mut calls: Vec<Call> = requests.iter().cloned().map(Call::new).collect();
        self.finish(&mut calls.iter_mut().collect::<Vec<_>>());
        calls.into_iter().map(Call::into_result).collect()
    }

    /// Runs a command that has no key on every primary. It needs the right to `CLUSTER SLOTS`.
    pub fn call_primaries<T: FromRedisValue>(&mut self, cmd: &Cmd) -> Result<Vec<T>> {
        let slots = match self.call(b"", &cluster_slots()) {
            // A user who may not ask must not take one node for the whole cluster.
            Err(error) if error.code() == Some("ERR") => return Ok(vec![self.call(b"", cmd)?]),
            slots => slots?,
        };
        let answered = self.home(Slot::for_key(b""));
        let primaries = self.learn_nodes(answered, slots)?;
        primaries.into_iter().map(|node| parse(self.nodes[node].query(cmd)?)).collect()
    }

    /// Notes the nodes in the reply of `from` to `CLUSTER SLOTS`, and gives the primaries.
    fn learn_nodes(&mut self, from: usize, slots: Value) -> Result<Vec<usize>> {
        let mut primaries = Vec::new();
        for range in parse::<Vec<Vec<Value>>>(slots)? {
            for (rank, node) in range.into_iter().skip(2).enumerate() {
                let mut fields = parse::<Vec<Value>>(node)?.into_iter();
                let mut next = || fields.next().unwrap_or(Value::Nil);
                let (host, port): (Option<String>, u16) = (parse(next())?, parse(next())?);
                let node =
                    self.node_at(self.nodes[from].address.at(&host.unwrap_or_default(), port));
                if rank == 0 && !primaries.contains(&node) {
                    primaries.push(node);
                }
            }
        }
        Ok(primaries)
    }

    /// Tries until each call is done, or patience runs out. No reply may be awaited.
    pub(super) fn finish(&mut self, calls: &mut [&mut Call]) {
        let start = Instant::now();
        for tries in 1.. {
            self.send(calls);
            calls.iter_mut().for_each(|call| self.receive(call));
            if calls.iter().all(|call| call.is_done) {
                return;
            }
            if tries >= QUICK_TRIES {
                if start.elapsed() >= self.patience || self.nodes[0].address.is_cancelled() {
                    break;
                }
                std::thread::sleep(POLL);
            }
        }
        // A redirection that was the last word is less telling than what is wrong where it leads.
        for call in calls {
            if call.outcome.as_ref().is_err_and(|error| error.code() == Some("MOVED")) {
                let home = self.home(call.request.slot);
                call.outcome = self.nodes[home].connect().and(call.outcome.clone());
            }
        }
    }

    /// Writes the calls that are not done, with one write for each node.
    pub(super) fn send(&mut self, calls: &mut [&mut Call]) {
        self.follow_sentinels();
        if let [call] = calls
            && call.asked.is_none()
        {
            let node = self.home(call.request.slot);
            call.sent = Some((node, self.nodes[node].send(&call.request.packed, 1)));
            return;
        }
        let mut by_node: Vec<Vec<&mut Call>> = self.nodes.iter().map(|_| Vec::new()).collect();
        for call in calls.iter_mut().filter(|call| !call.is_done) {
            by_node[call.asked.unwrap_or(self.home(call.request.slot))].push(call);
        }
        for (node, calls) in by_node.into_iter().enumerate().filter(|(_, calls)| !calls.is_empty())
        {
            let (mut packed, mut count) = (Vec::new(), calls.len());
            for call in &calls {
                if call.asked.is_some() {
                    packed.extend_from_slice(ASKING);
                    count += 1;
                }
                packed.extend_from_slice(&call.request.packed);
            }
            let ticket = self.nodes[node].send(&Arc::new(packed), count);
            calls.into_iter().for_each(|call| call.sent = Some((node, ticket.clone())));
        }
    }

    /// Reads the reply to a call, if one is awaited, and works out where its next try goes.
    /// Calls are received in the order in which they were sent.
    pub(super) fn receive(&mut self, call: &mut Call) {
        let Some((node, ticket)) = call.sent.take() else { return };
        let asked = call.asked.take();
        call.outcome = ticket.and_then(|ticket| {
            let asking = asked.map(|_| self.nodes[node].receive(ticket)).transpose();
            self.nodes[node].receive(ticket).map_err(|error| asking.err().unwrap_or(error))
        });
        let Err(error) = &call.outcome else {
            call.is_done = true;
            return;
        };
        let is_failing_over = self.watch.is_some() && error.code() == Some("READONLY");
        call.is_done = !error.is_passing() && !is_failing_over;
        match error {
            Error::Refused(Refusal { code, detail, .. }) if code == "ASK" => {
                call.asked = self.redirected(node, detail);
            }
            Error::Refused(Refusal { code, detail, .. }) if code == "MOVED" => {
                let home = self.redirected(node, detail);
                self.homes.extend(home.map(|home| (call.request.slot, home)));
            }
            Error::Lost { .. } | Error::Unreachable { .. } => {
                if matches!(error, Error::Lost { .. }) {
                    call.lost = Some(error.clone());
                }
                // Another node of a cluster will name the successor, once there is one.
                if self.watch.is_none() {
                    self.homes.insert(call.request.slot, (node + 1) % self.nodes.len());
                }
            }
            _ => {}
        }
    }

    pub(super) fn forget_replies(&mut self) {
        self.nodes.iter_mut().for_each(Node::forget_replies);
    }

    fn home(&self, slot: Slot) -> usize {
        self.homes.get(&slot).copied().unwrap_or(self.usual)
    }

    fn follow_sentinels(&mut self) {
        if let Some((watch, known)) = &mut self.watch
            && let Some(primary) = watch.primary()
            && known.as_ref().is_none_or(|known| !Arc::ptr_eq(known, &primary))
        {
            *known = Some(primary.clone());
            self.usual = self.node_at(Address::clone(&primary));
        }
    }

    /// The node that a redirection from node `from` names.
    fn redirected(&mut self, from: usize, redirection: &str) -> Option<usize> {
        let (host, port) = redirection.split_once(' ')?.1.rsplit_once(':')?;
        Some(self.node_at(self.nodes[from].address.at(host, port.parse().ok()?)))
    }

    fn node_at(&mut self, address: Address) -> usize {
        let name = address.name();
        self.nodes.iter().position(|node| node.address.name() == name).unwrap_or_else(|| {
            let is_replaced = self.watch.clone().map(|(watch, _)| -> IsReplaced {
                Box::new(move || watch.primary().is_some_and(|primary| primary.name() != name))
            });
            self.nodes.push(Node::new(address, is_replaced));
            self.nodes.len() - 1
        })
    }
}

fn cluster_slots() -> Cmd {
    redis::cmd("CLUSTER").arg("SLOTS").clone()
}
