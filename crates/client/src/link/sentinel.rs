//! Keeps up with the primary that the Sentinels name.
//!
//! A replaced primary can go on taking writes for seconds, or hang, so no failure of a command
//! tells of a failover in time. Each Sentinel is asked all along, on a thread of its own. Where
//! they differ, the highest configuration epoch wins, as it does among them.

use super::address::Address;
use super::error::{Error, Result, parse};
use super::node::Node;
use redis::Value;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_millis(100);

/// How long the first to answer waits for the others, who may know better.
const GRACE: Duration = Duration::from_millis(200);

/// The threads end with the last clone.
#[derive(Clone)]
pub struct Watch(Arc<Mutex<Vec<View>>>);

/// What one Sentinel last said. An outage does not wipe it.
type View = Option<Result<Primary>>;

#[derive(Clone)]
struct Primary {
    epoch: u64,
    address: Arc<Address>,
}

impl Watch {
    pub fn start(name: &str, sentinels: Vec<Address>, password: Option<String>) -> Self {
        let views = Arc::new(Mutex::new(vec![None; sentinels.len()]));
        for (index, servers) in sentinels.into_iter().enumerate() {
            let own = Address {
                user: None,
                password: password.clone(),
                db: 0,
                cancel: None,
                ..servers.clone()
            };
            let asker = Asker { name: name.into(), sentinel: Node::new(own, None), servers };
            let views = Arc::downgrade(&views);
            std::thread::spawn(move || asker.run(&views, index));
        }
        Self(views)
    }

    /// The same `Arc` for as long as the primary and the Sentinel that knows best stay the same.
    pub fn primary(&self) -> Option<Arc<Address>> {
        let views = lock(&self.0);
        let newest = views.iter().flatten().flatten().max_by_key(|primary| primary.epoch);
        newest.map(|primary| primary.address.clone())
    }

    /// Waits for the first answers. If no Sentinel names a primary, gives the most telling error.
    pub fn wait(&self, is_cancelled: impl Fn() -> bool) -> Result<Arc<Address>> {
        let start = Instant::now();
        loop {
            let views = lock(&self.0).clone();
            let all_in = views.iter().all(Option::is_some) || is_cancelled();
            match self.primary() {
                Some(primary) if all_in || start.elapsed() >= GRACE => return Ok(primary),
                None if all_in => {
                    let errors = views.into_iter().flatten().filter_map(Result::err);
                    let error = errors.min_by_key(Error::is_passing);
                    return Err(error.unwrap_or(Error::Setup("no Sentinel has answered".into())));
                }
                _ => std::thread::sleep(Duration::from_millis(1)),
            }
        }
    }
}

fn lock(views: &Mutex<Vec<View>>) -> MutexGuard<'_, Vec<View>> {
    views.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Asker {
    name: String,
    sentinel: Node,
    /// The Sentinel's address with the servers' login.
    servers: Address,
}

impl Asker {
    fn run(mut self, views: &Weak<Mutex<Vec<View>>>, index: usize) {
        loop {
            let answer = self.ask();
            let Some(views) = views.upgrade() else { return };
            match (&mut lock(&views)[index], answer) {
                (Some(Ok(_)), Err(_)) => {}
                (Some(Ok(old)), Ok(new)) if old.address.name() == new.address.name() => {
                    old.epoch = new.epoch;
                }
                (view, answer) => *view = Some(answer),
            }
            drop(views);
            std::thread::sleep(PERIOD);
        }
    }

    fn ask(&mut self) -> Result<Primary> {
        if let Err(Error::NeedsPassword { .. }) = self.sentinel.connect() {
            self.sentinel.address.user = self.servers.user.clone();
            self.sentinel.address.password = self.servers.password.clone();
        }
        // The epoch first, so that a new one never goes with the old address.
        let state = self.query("MASTER");
        let (sentinel, name) = (self.sentinel.address.name(), self.name.clone());
        let address = match self.query("GET-MASTER-ADDR-BY-NAME") {
            Ok(Value::Nil) => Err(Error::Setup(format!("{sentinel} watches no primary `{name}`"))),
            Err(error) if error.is_unknown_command() => {
                Err(Error::Setup(format!("{sentinel} is not a Sentinel")))
            }
            other => other,
        };
        let (host, port): (String, u16) = parse(address?)?;
        let state: HashMap<String, String> = parse(state?)?;
        let epoch = state.get("config-epoch").and_then(|epoch| epoch.parse().ok()).unwrap_or(0);
        Ok(Primary { epoch, address: Arc::new(self.servers.at(&host, port)) })
    }

    fn query(&mut self, subcommand: &str) -> Result<Value> {
        self.sentinel.query(redis::cmd("SENTINEL").arg(subcommand).arg(&self.name))
    }
}
