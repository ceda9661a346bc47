//! One library under test: its driver, its own table, and a connection to look behind it.

use std::thread;
use testkit::driver::{self, Call, Driver, Setup};
use testkit::{Client, poll};

/// The filters hold the ids from 1 to this.
const IDS: u32 = 99;

pub struct App {
    pub driver: Driver,
    pub table: String,
    pub shards: u32,
    admin: Client,
}

/// Starts every chosen library on enforcing filters of its own. `primary` is a primary's port.
pub fn start_all(setup: Setup, primary: u16) -> Vec<App> {
    let start = |client| {
        let table = format!("users:{client}");
        let driver = Driver::start(client, &table, setup);
        App { driver, table, shards: setup.shards, admin: admin(primary) }
    };
    let mut apps: Vec<App> = driver::clients().into_iter().map(start).collect();
    each(&mut apps, App::warm);
    apps
}

/// Takes all of `apps` through `step` at once.
pub fn each(apps: &mut [App], step: impl Fn(&mut App) + Sync) {
    thread::scope(|scope| {
        for app in apps {
            let named = thread::Builder::new().name(app.driver.client.into());
            named.spawn_scoped(scope, || step(app)).expect("a thread");
        }
    });
}

/// Logs in as `admin` where there is such a user, since `default` may have an application's rights.
fn admin(port: u16) -> Client {
    let connection = redis::Client::open(("127.0.0.1", port)).and_then(|c| c.get_connection());
    let mut admin = Client(connection.expect("the server accepts connections"));
    admin.run("AUTH admin any");
    admin
}

impl App {
    fn warm(&mut self) {
        let shards = self.shards;
        for (i, filter) in self.filters().iter().enumerate() {
            let shard = if shards == 0 { String::new() } else { format!("SHARD {i} {shards}") };
            assert_eq!(self.redis(&format!("PBF.RESERVE {filter} 1e-9 1000 {shard}")), "OK");
            assert_eq!(self.redis(&format!("PBF.ENFORCE {filter}")), "OK");
        }
        self.configure("item-format int lease-ms 600000 recheck-rate 0 adaptive-loads 0");
        for id in 1..=IDS {
            assert_eq!(self.on(id, "PBF.ADD FILTER ITEM"), "1");
        }
    }

    fn filters(&self) -> Vec<String> {
        match self.shards {
            0 => vec![self.table.clone()],
            shards => (0..shards).map(|i| format!("{{{}:{i}}}", self.table)).collect(),
        }
    }

    pub fn filter(&self, item: impl ToString) -> String {
        let shard = crc32fast::hash(item.to_string().as_bytes()) % self.shards.max(1);
        self.filters().swap_remove(shard as usize)
    }

    pub fn configure(&mut self, settings: &str) {
        for filter in self.filters() {
            assert_eq!(self.redis(&format!("GUARD.CONFIG {filter} {settings}")), "OK");
        }
    }

    /// Runs a command on the node that has its key.
    fn redis(&mut self, line: &str) -> String {
        let reply = self.admin.run(line);
        match reply.strip_prefix("MOVED ").and_then(|rest| rest.rsplit(':').next()) {
            Some(port) => {
                self.look_at(port.parse().expect("a port"));
                self.redis(line)
            }
            None => reply,
        }
    }

    pub fn look_at(&mut self, port: u16) {
        self.admin = admin(port);
    }

    /// Runs a command in which `FILTER`, `ITEM` and `KEY` stand for those of `id`.
    pub fn on(&mut self, id: u32, line: &str) -> String {
        let line = line.replace("KEY", "FILTER:ITEM").replace("ITEM", &id.to_string());
        self.redis(&line.replace("FILTER", &self.filter(id)))
    }

    pub fn stat(&mut self, id: u32, field: &str) -> u64 {
        let stats = self.on(id, "GUARD.STATS FILTER");
        let value = stats.split(&format!(" {field} ")).nth(1).and_then(|s| s.split(' ').next());
        value.and_then(|value| value.parse().ok()).unwrap_or_else(|| panic!("{field}: {stats}"))
    }

    /// Becomes the loader of `id`, and gives the token.
    pub fn take_lease(&mut self, id: u32) -> String {
        let answer = self.on(id, "GUARD.GET FILTER ITEM KEY");
        answer.strip_prefix("MISS ").unwrap_or_else(|| panic!("{id}: {answer}")).into()
    }

    /// Begins a call whose first line must fit `pattern`; see [`App::expect_next`].
    #[track_caller]
    pub fn expect(&mut self, line: &str, pattern: &str) -> Call {
        let call = self.driver.begin(line);
        self.expect_next(call, pattern);
        call
    }

    /// Answers a call's question.
    #[track_caller]
    pub fn answer(&mut self, call: Call, line: &str, pattern: &str) {
        self.driver.send(call, line);
        self.expect_next(call, pattern);
    }

    /// A failure fits if its message contains the pattern's; ids and rows may come in any order.
    #[track_caller]
    pub fn expect_next(&mut self, call: Call, pattern: &str) {
        let line = self.driver.receive(call);
        let (word, rest) = pattern.split_once(' ').unwrap_or((pattern, ""));
        let fits = match word {
            "later" | "error" => line.starts_with(word) && line.contains(rest),
            _ => sorted(&line) == sorted(pattern),
        };
        assert!(fits, "{} said {line:?}, not {pattern:?}", self.driver.client);
    }

    /// Reads `id`, which must be a miss, from a database that holds `row`.
    #[track_caller]
    pub fn load(&mut self, id: u32, row: &str) {
        let call = self.expect(&format!("get 60000 {id}"), &format!("load {id}"));
        self.answer(call, &format!("rows {id}={row}"), &format!("found {id}={row}"));
    }

    /// Repeats a write until it succeeds.
    pub fn write_eventually(&mut self, line: &str) {
        poll(line, || (self.driver.run(line) == "done").then_some(()));
    }

    /// Repeats a read while it says "try later", on a database in which every id has `row`.
    #[track_caller]
    pub fn read_eventually(&mut self, ids: &[u32], row: &str) {
        let ids: Vec<String> = ids.iter().map(u32::to_string).collect();
        let rows = |ids: &str| ids.split(' ').map(|id| format!(" {id}={row}")).collect::<String>();
        let found = poll("a read succeeds", || {
            let call = self.driver.begin(&format!("get_many 1000 {}", ids.join(" ")));
            let mut line = self.driver.receive(call);
            while let Some(misses) = line.strip_prefix("load ") {
                self.driver.send(call, &format!("rows{}", rows(misses)));
                line = self.driver.receive(call);
            }
            (!line.starts_with("later")).then_some(line)
        });
        assert_eq!(sorted(&found), sorted(&format!("found{}", rows(&ids.join(" ")))));
    }
}

fn sorted(line: &str) -> Vec<&str> {
    let mut words: Vec<&str> = line.split(' ').collect();
    words.sort_unstable();
    words
}
