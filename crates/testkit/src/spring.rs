//! MySQL, Redis, `pbf follow` and examples/spring, each on loopback and stopped on drop.

use crate::{Flavor, MySql, Server, free_port, root, wait_until};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

pub const ROWS: u32 = 100_000;

/// A MySQL whose table `users` has the ids 1 to [`ROWS`].
pub fn database() -> MySql {
    let mysql = MySql::start(Flavor::MySql);
    mysql.run(&format!(
        "CREATE TABLE users (id BIGINT AUTO_INCREMENT PRIMARY KEY, name TEXT NOT NULL,
                             version BIGINT NOT NULL DEFAULT 0);
         SET cte_max_recursion_depth = {ROWS};
         INSERT INTO users (id, name)
         WITH RECURSIVE ids (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM ids WHERE n < {ROWS})
         SELECT n, CONCAT('user ', n) FROM ids"
    ));
    mysql
}

pub struct Stack {
    pub port: u16,
    pub redis: Server,
    pub mysql: MySql,
    children: Vec<Child>,
}

impl Stack {
    pub fn start(pbf: &Path) -> Self {
        let (redis, mysql, port) = (Server::start(), database(), free_port());
        let redis_url = format!("redis://127.0.0.1:{}", redis.port);
        let mut follower = Command::new(pbf);
        follower.args(["follow", "users", "--table", "users"]);
        follower.args(["--db", &mysql.url(), "-u", &redis_url]);
        let mut app = Command::new("java");
        app.args(["-XX:TieredStopAtLevel=1", "-jar", "examples/spring/target/shop.jar"]);
        app.current_dir(root()).args([
            format!("--server.port={port}"),
            format!("--spring.data.redis.url={redis_url}"),
            format!("--spring.datasource.url=jdbc:{}", mysql.url()),
        ]);

        let mut stack = Self { port, redis, mysql, children: Vec::new() };
        for mut command in [follower, app] {
            let child = command.stdin(Stdio::null()).spawn();
            stack.children.push(child.unwrap_or_else(|error| panic!("{command:?}: {error}")));
        }
        wait_until("the filter enforces and the service listens", || {
            let runs = |child: &mut Child| matches!(child.try_wait(), Ok(None));
            assert!(stack.children.iter_mut().all(runs), "the follower or the service exited");
            TcpStream::connect(("127.0.0.1", port)).is_ok()
                && stack.redis.client().map("GUARD.STATS users")["state"] == "enforcing"
        });
        stack
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        for child in &mut self.children {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
