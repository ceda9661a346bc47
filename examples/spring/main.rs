//! `make spring-service`: runs the Spring Boot service until Ctrl-C.

use testkit::spring::{ROWS, Stack};

const PBF: &str = "target/release/pbf";

fn main() {
    let (stop, stopped) = std::sync::mpsc::channel();
    ctrlc::set_handler(move || _ = stop.send(())).expect("a handler for Ctrl-C");

    let stack = Stack::start(PBF.as_ref());
    let (port, redis, database) = (stack.port, stack.redis.port, stack.mysql.port);
    let mysql = stack.mysql.flavor.server().with_file_name("mysql");
    println!(
        "
Serving {ROWS} users from MySQL, which pbf follows. In other terminals:

  curl http://127.0.0.1:{port}/users/1
  curl http://127.0.0.1:{port}/users?ids=1,2,3
  curl http://127.0.0.1:{port}/users -d name=Ada
  {} -h 127.0.0.1 -P {database} -u root shop -e \"UPDATE users SET name = 'Grace' WHERE id = 1\"
  {PBF} stats users --watch -u redis://127.0.0.1:{redis}
  python3 examples/service/flood.py {port}

Ctrl-C stops everything and deletes the data.",
        mysql.display()
    );
    let _ = stopped.recv();
}
