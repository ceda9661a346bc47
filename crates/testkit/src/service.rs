//! PostgreSQL, Redis and `app.py`, each on a free loopback port and stopped on drop.

use crate::postgres::Postgres;
use crate::{Server, free_port, wait_until};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

pub const ROWS: u32 = 100_000;

pub struct Stack {
    pub port: u16,
    pub redis: Server,
    pub postgres: Postgres,
    app: Child,
}

/// The Python that has the client library and the packages of examples/requirements.txt, run from the project's root.
pub fn python() -> Command {
    let root = crate::root();
    let mut python = Command::new(root.join("target/venv/bin/python"));
    python.current_dir(root);
    python
}

impl Stack {
    pub fn start(pbf: &Path) -> Self {
        let (redis, postgres, port) = (Server::start(), Postgres::start(), free_port());
        let schema = format!(
            "CREATE TABLE users (id bigserial PRIMARY KEY, name text NOT NULL);
             INSERT INTO users (name) SELECT 'user ' || n FROM generate_series(1, {ROWS}) n"
        );
        postgres.client().batch_execute(&schema).expect("the table is made");

        // Nothing writes yet, so there are no open transactions to wait for.
        let warmed = Command::new(pbf)
            .args(["rebuild", "users", "-u", &redis.url(), "--error", "0.001", "--grace", "0"])
            .args(["--capacity", &(2 * ROWS).to_string(), "--"])
            .arg(Postgres::program("psql"))
            .args(["-X", "-c", "COPY (SELECT id FROM users) TO STDOUT", &postgres.url()])
            .status();
        assert!(warmed.expect("pbf runs").success(), "the filter is warmed");
        redis.client().ok("GUARD.CONFIG users item-format int item-min 1 load-rate 1000");

        let app = python()
            .args(["examples/service/app.py", &port.to_string(), &redis.url(), &postgres.url()])
            .stdin(Stdio::null())
            .spawn();
        let mut stack = Self { port, redis, postgres, app: app.expect("Python runs") };
        wait_until("the service listens", || {
            assert!(matches!(stack.app.try_wait(), Ok(None)), "the service exited");
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        stack
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        let _ = self.app.kill();
        let _ = self.app.wait();
    }
}
