//! PostgreSQL, Redis, `pbf follow` and `app.py`, on free loopback ports and stopped on drop.

use crate::postgres::Postgres;
use crate::{Server, free_port, wait_until};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

pub const ROWS: u32 = 100_000;

const FILTER: &str = "[[filter]]
name = 'users'
table = 'users'
settings = { item-format = 'int', item-min = 1, load-rate = 1000 }";

pub struct Stack {
    pub port: u16,
    pub redis: Server,
    pub postgres: Postgres,
    programs: [Child; 2],
}

/// The Python that has the client library and the packages of examples/requirements.txt, run from
/// the project's root.
pub fn python() -> Command {
    let root = crate::root();
    let mut python = Command::new(root.join("target/venv/bin/python"));
    python.current_dir(root);
    python
}

impl Stack {
    pub fn start(pbf: &Path) -> Self {
        let (redis, postgres, port) = (Server::start(), Postgres::logical(), free_port());
        let schema = format!(
            "CREATE TABLE users (id bigserial PRIMARY KEY, name text NOT NULL);
             INSERT INTO users (name) SELECT 'user ' || n FROM generate_series(1, {ROWS}) n"
        );
        postgres.client().batch_execute(&schema).expect("the table is made");

        let config = postgres.dir.path().join("pbf.toml");
        let servers = format!("redis = '{}'\ndb = '{}'\n", redis.url(), postgres.url());
        std::fs::write(&config, servers + FILTER).expect("the config is written");
        let follower = Command::new(pbf).args(["follow", "--config"]).arg(config).spawn();

        let app = python()
            .args(["examples/service/app.py", &port.to_string(), &redis.url(), &postgres.url()])
            .stdin(Stdio::null())
            .spawn();
        let programs = [follower.expect("pbf runs"), app.expect("Python runs")];
        let mut stack = Self { port, redis, postgres, programs };
        let mut client = stack.redis.client();
        wait_until("the service listens, and its filter is current", || {
            let is_running = |program: &mut Child| matches!(program.try_wait(), Ok(None));
            assert!(stack.programs.iter_mut().all(is_running), "pbf or the service exited");
            client.map("GUARD.STATS users").get("follower").is_some_and(|state| state == "current")
                && TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        stack
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        for program in &mut self.programs {
            let _ = program.kill();
            let _ = program.wait();
        }
    }
}
