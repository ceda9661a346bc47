//! Real servers on private sockets, for the tests, the benchmarks and the demo.

pub mod client;
pub mod cluster;
pub mod driver;
pub mod guard;
pub mod manual;
pub mod mysql;
pub mod parsers;
pub mod postgres;
pub mod sentinel;
pub mod server;
pub mod service;
pub mod spring;

pub use self::mysql::{Flavor, MySql};
pub use self::postgres::Postgres;
pub use client::{Client, Reply};
pub use cluster::Cluster;
pub use sentinel::Sentinel;
pub use server::{Server, free_port, module_path};

use std::path::Path;
use std::time::{Duration, Instant};

/// The top of the checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate is in crates/")
}

/// Makes `NAME.crt` and `NAME.key` in a folder, with `more` options for `openssl req`.
pub fn certificate(folder: &Path, name: &str, more: &str) {
    let words = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name} \
         -keyout {name}.key -out {name}.crt {more}"
    );
    let mut openssl = std::process::Command::new("openssl");
    let made = openssl.args(words.split_whitespace()).current_dir(folder).output();
    assert!(made.as_ref().expect("openssl runs").status.success(), "{made:?}");
}

/// Polls until `probe` gives a value.
#[track_caller]
pub fn poll<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Polls until `holds` is true.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    poll(what, || holds().then_some(()));
}
