//! Notices when a reader of the log has got to a row.
//!
//! A probe is an update of row N that sets its name to `users:N`. A peer prints that name. The
//! follower drops the cached key `users:N`, and Redis tells a client that tracks it. So in either
//! case the same bytes come down a pipe.

use super::database::Session;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use testkit::Server;

/// The rows that a table starts with. Each can be a probe once.
pub const ROWS: u64 = 10_000;

const PREFIX: &[u8] = b"users:";

pub struct Probes {
    sent: u64,
    seen: Receiver<(u64, Instant)>,
    /// While a peer prints a million rows, waking up for each would slow it.
    is_napping: Arc<AtomicBool>,
}

impl Probes {
    pub fn printed_to(mut pipe: impl Read + Send + 'static) -> Self {
        let ((sender, seen), is_napping) = (mpsc::channel(), Arc::new(AtomicBool::new(false)));
        let probes = Self { sent: 0, seen, is_napping: is_napping.clone() };
        std::thread::spawn(move || {
            // The end of one read is kept, since a name may go on in the next.
            const KEPT: usize = 16;
            let mut bytes = vec![0; 1 << 20];
            while let Ok(length @ 1..) = pipe.read(&mut bytes[KEPT..]) {
                let (now, text) = (Instant::now(), &bytes[..KEPT + length]);
                for start in memchr::memmem::find_iter(text, PREFIX) {
                    let rest = &text[start + PREFIX.len()..];
                    let Some(end) = rest.iter().position(|byte| !byte.is_ascii_digit()) else {
                        break;
                    };
                    let id =
                        rest[..end].iter().fold(0, |id, digit| 10 * id + u64::from(digit - b'0'));
                    let _ = sender.send((id, now));
                }
                bytes.copy_within(length..length + KEPT, 0);
                if length < 16 << 10 && is_napping.load(Relaxed) {
                    std::thread::sleep(Duration::from_millis(1));
                }
            }
        });
        probes
    }

    /// Caches every row that can be a probe, and tracks its key.
    pub fn dropped_from(server: &Server) -> Self {
        let mut fill = redis::pipe();
        for id in 1..=ROWS {
            fill.cmd("SET").arg(format!("users:{id}")).arg(("row", "EX", 3600));
        }
        fill.exec(&mut server.client().0).expect("the rows are cached");
        let mut socket = UnixStream::connect(server.socket()).expect("Redis accepts us");
        let reads: String = (1..=ROWS).map(|id| format!("GET users:{id}\r\n")).collect();
        write!(socket, "HELLO 3\r\nCLIENT TRACKING ON\r\n{reads}ECHO users:0\r\n")
            .expect("it reads");
        let probes = Self::printed_to(socket);
        probes.time_of(0);
        probes
    }

    /// Updates the next row, and gives its id.
    pub fn send(&mut self, run: &mut Session) -> u64 {
        self.sent += 1;
        assert!(self.sent <= ROWS, "there are rows left to be probes");
        run(&format!("UPDATE users SET name = 'users:{0};' WHERE id = {0}", self.sent));
        self.sent
    }

    /// Sends probes until one comes back.
    pub fn await_reader(&mut self, run: &mut Session) {
        testkit::poll("the reader streams", || {
            self.send(run);
            self.seen.recv_timeout(Duration::from_millis(100)).ok()
        });
    }

    /// When a probe was first seen. Those before it are skipped.
    pub fn time_of(&self, probe: u64) -> Instant {
        loop {
            match self.seen.recv_timeout(Duration::from_secs(120)).expect("the probe arrives") {
                (id, at) if id == probe => return at,
                _ => {}
            }
        }
    }

    /// When each of the last `count` probes was first seen.
    pub fn times_of_last(&self, count: u64) -> Vec<Instant> {
        let mut times = std::collections::BTreeMap::new();
        while (times.len() as u64) < count {
            let (id, at) =
                self.seen.recv_timeout(Duration::from_secs(60)).expect("every probe arrives");
            if id > self.sent - count {
                times.entry(id).or_insert(at);
            }
        }
        times.into_values().collect()
    }

    pub fn nap(&self, is_napping: bool) {
        self.is_napping.store(is_napping, Relaxed);
    }
}
