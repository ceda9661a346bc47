//! Pipelined input, encoded before the clock starts, and replies, checked after it stops.

use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;
use testkit::Server;

#[derive(Default)]
pub struct Input(pub Vec<u8>);

impl Input {
    /// One command for each of `items`, appended by `command`.
    pub fn each<T>(
        items: impl IntoIterator<Item = T>,
        mut command: impl FnMut(&mut Self, T),
    ) -> Self {
        let mut input = Self::default();
        items.into_iter().for_each(|item| command(&mut input, item));
        input
    }

    /// `command key id ...`, with `batch` ids in each.
    pub fn batches(command: &str, key: &str, ids: &[u64], batch: usize) -> Self {
        Self::each(ids.chunks(batch), |input, ids| {
            input.header(b'*', 2 + ids.len());
            input.argument(command.as_bytes());
            input.argument(key.as_bytes());
            ids.iter().for_each(|&id| input.argument(itoa::Buffer::new().format(id).as_bytes()));
        })
    }

    pub fn command<A: AsRef<[u8]>>(&mut self, arguments: &[A]) {
        self.header(b'*', arguments.len());
        arguments.iter().for_each(|argument| self.argument(argument.as_ref()));
    }

    fn argument(&mut self, bytes: &[u8]) {
        self.header(b'$', bytes.len());
        self.0.extend_from_slice(bytes);
        self.0.extend_from_slice(b"\r\n");
    }

    fn header(&mut self, kind: u8, length: usize) {
        self.0.push(kind);
        self.0.extend_from_slice(itoa::Buffer::new().format(length).as_bytes());
        self.0.extend_from_slice(b"\r\n");
    }
}

/// One id a line.
pub fn lines(ids: impl IntoIterator<Item = u64>) -> Vec<u8> {
    let mut text = Vec::new();
    for id in ids {
        text.extend_from_slice(itoa::Buffer::new().format(id).as_bytes());
        text.push(b'\n');
    }
    text
}

/// Raw RESP2.
pub struct Replies(Vec<u8>);

impl Replies {
    /// How many lines start with `prefix`.
    pub fn count(&self, prefix: &str) -> usize {
        memchr::memmem::find_iter(&self.0, &format!("\n{prefix}")).count()
    }

    /// Fails unless `prefix` starts `wanted` lines, less a share for false positives. A run that
    /// got the wrong answers timed the wrong work.
    #[track_caller]
    pub fn expect(&self, prefix: &str, wanted: usize, slack: f64) {
        let found = self.count(prefix);
        let start = String::from_utf8_lossy(&self.0[..self.0.len().min(200)]);
        let enough = found as f64 >= wanted as f64 * (1.0 - slack);
        assert!(enough && found <= wanted, "{found} of {wanted} replies are {prefix}: {start:?}");
    }

    /// The bulk strings, which must hold no line break.
    pub fn strings(&self) -> Vec<&[u8]> {
        let lines: Vec<&[u8]> = self.0.split(|&byte| byte == b'\n').collect();
        let headed = lines.windows(2).filter(|pair| matches!(pair[0], [b'$', b'0'..=b'9', ..]));
        headed.map(|pair| pair[1].trim_ascii_end()).collect()
    }
}

pub struct Pipe(UnixStream);

impl Pipe {
    pub fn open(server: &Server) -> Self {
        let stream = UnixStream::connect(server.socket()).expect("the server accepts connections");
        stream.set_nonblocking(true).expect("a non-blocking socket");
        Self(stream)
    }

    /// Sends all of `input` and collects the replies, none of which may be an error. The client
    /// naps and never blocks on the socket, so that the server does not pay for waking it.
    #[track_caller]
    pub fn send(&mut self, input: &Input) -> Replies {
        const LAST_COMMAND: &[u8] = b"ECHO end-of-input\r\n";
        const LAST_REPLY: &[u8] = b"$12\r\nend-of-input\r\n";
        let mut unsent = [&input.0[..], LAST_COMMAND];
        let (mut received, mut buffer) = (b"\n".to_vec(), vec![0; 1 << 18]);
        while !received.ends_with(LAST_REPLY) {
            let mut written = 0;
            if let Some(part) = unsent.iter_mut().find(|part| !part.is_empty()) {
                written = moved(self.0.write(part));
                *part = &part[written..];
            }
            let read = moved(self.0.read(&mut buffer));
            received.extend_from_slice(&buffer[..read]);
            if written.max(read) < 1 << 17 {
                std::thread::sleep(Duration::from_micros(30));
            }
        }
        received.truncate(received.len() - LAST_REPLY.len());
        if let Some(at) = memchr::memmem::find(&received, b"\n-") {
            let error = &received[at + 1..received.len().min(at + 200)];
            panic!("the server answered {}", String::from_utf8_lossy(error));
        }
        Replies(received)
    }
}

/// The bytes that a non-blocking call moved.
fn moved(result: std::io::Result<usize>) -> usize {
    match result {
        Ok(0) => panic!("the server closed the connection"),
        Ok(bytes) => bytes,
        Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
        Err(error) => panic!("the connection failed: {error}"),
    }
}
