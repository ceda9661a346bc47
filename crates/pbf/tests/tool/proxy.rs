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
    /// The same, and each new connection gets this reply unasked and is closed.
    LoseReplyThenRefuse(&'static str),
    /// The command goes through once. The next time, the proxy gives this reply.
    AnswerSecond(&'static str),
    /// The command never reaches the server, and the proxy gives this reply.
    Answer(&'static str),
    /// A batch of lines never reaches the server, and the proxy replies with their true number.
    Swallow,
}

/// The URL of a proxy that applies `fault` to the first request that contains `command`.
pub fn start(server: &Server, command: &'static str, fault: Fault) -> String {
    to(server.port, command, fault)
}

/// The same in front of another proxy.
pub fn before(proxy: &str, command: &'static str, fault: Fault) -> String {
    to(proxy.rsplit(':').next().unwrap().parse().unwrap(), command, fault)
}

fn to(port: u16, command: &'static str, fault: Fault) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
    let url = format!("redis://{}", listener.local_addr().expect("its address"));
    thread::spawn(move || {
        let mut pending = Some(fault);
        for mut tool in listener.incoming().flatten() {
            if let (None, Fault::LoseReplyThenRefuse(reply)) = (pending, fault) {
                let _ = tool.write_all(reply.as_bytes());
                let _ = tool.shutdown(Shutdown::Write);
                let _ = copy(&mut tool, &mut std::io::sink());
                continue;
            }
            let Ok(mut server) = TcpStream::connect(("127.0.0.1", port)) else { return };
            let (mut replies, mut back) = (server.try_clone().unwrap(), tool.try_clone().unwrap());
            thread::spawn(move || {
                let _ = copy(&mut replies, &mut back);
                back.shutdown(Shutdown::Write)
            });
            let mut buffer = vec![0; 1 << 20];
            while let Ok(length @ 1..) = tool.read(&mut buffer) {
                let request = &buffer[..length];
                match pending
                    .take_if(|_| memchr::memmem::find(request, command.as_bytes()).is_some())
                {
                    None => drop(server.write_all(request)),
                    Some(Fault::Answer(reply)) => drop(tool.write_all(reply.as_bytes())),
                    Some(Fault::AnswerSecond(reply)) => {
                        pending = Some(Fault::Answer(reply));
                        let _ = server.write_all(request);
                    }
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
            let _ = server.shutdown(Shutdown::Write);
            if pending.is_none() && fault == Fault::LoseServer {
                return;
            }
        }
    });
    url
}
