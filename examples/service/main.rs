//! `make service`: runs the example service until Ctrl-C.

use testkit::service::{ROWS, Stack};

const PBF: &str = "target/release/pbf";

fn main() {
    let (stop, stopped) = std::sync::mpsc::channel();
    ctrlc::set_handler(move || _ = stop.send(())).expect("a handler for Ctrl-C");

    let stack = Stack::start(PBF.as_ref());
    let (port, redis, database) = (stack.port, stack.redis.port, stack.postgres.url());
    println!(
        "
Serving {ROWS} users from {database}. In other terminals:

  curl http://127.0.0.1:{port}/users/1
  curl http://127.0.0.1:{port}/users -d name=Ada
  psql {database} -c \"INSERT INTO users VALUES (500000, 'Grace')\"
  curl http://127.0.0.1:{port}/users/500000
  {PBF} stats users --watch -u redis://127.0.0.1:{redis}
  python3 examples/service/flood.py {port}

Ctrl-C stops everything and deletes the data."
    );
    let _ = stopped.recv();
}
