//! Stands between the tool and a server, to break the connection at a chosen command.

use std::io::{Read, Write, copy};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;
use testkit::Server;

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// The server runs the command, but the connection closes before the reply. New ones work.
    LoseReply,
    /// The same, and no new connection is accepted.
    LoseServer,
    /// The command never reaches the server, and the proxy gives this reply.
    Answer(&'static str),
    /// A batch of lines never reaches the server, and the proxy replies with their true number.
    Swallow,
}

/// The URL of a proxy that applies `fault` to the first request that contains `command`.
pub fn start(server: &Server, command: &'static str, fault: Fault) -> String {
    to(server.port, command, fault)
}

/// The same in front of any port of the test's own.
pub fn to(port: u16, command: &'static str, fault: Fault) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
    let url = format!("redis://{}", listener.local_addr().expect("its address"));
    thread::spawn(move || {
        let mut pending = Some(fault);
        for mut tool in listener.incoming().flatten() {
            let Ok(mut server) = TcpStream::connect(("127.0.0.1", port)) else { return };
            let (mut replies, mut back) = (server.try_clone().unwrap(), tool.try_clone().unwrap());
            thread::spawn(move || copy(&mut replies, &mut back));
            let mut buffer = vec![0; 1 << 20];
            while let Ok(length @ 1..) = tool.read(&mut buffer) {
                let request = &buffer[..length];
                match pending
                    .take_if(|_| memchr::memmem::find(request, command.as_bytes()).is_some())
                {
                    None => drop(server.write_all(request)),
                    Some(Fault::Answer(reply)) => drop(tool.write_all(reply.as_bytes())),
                    Some(Fault::Swallow) => {
                        let ends = request.windows(2).filter(|w| w[0] != b'\r' && w[1] == b'\n');
                        drop(tool.write_all(format!(":{}\r\n", ends.count()).as_bytes()));
                    }
                    Some(_) => {
                        let _ = tool.shutdown(Shutdown::Write);
                        let _ = server.write_all(request);
                        break;
                    }
                }
            }
            if pending.is_none() && fault == Fault::LoseServer {
                return;
            }
        }
    });
    url
}
