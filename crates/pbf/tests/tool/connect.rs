//! Addresses, passwords and TLS.

use crate::pbf::{Ended, Running, command, pbf};
use std::process::Command;
use testkit::{Server, free_port, wait_until};

const ADD: &str = "add users --capacity 100";

fn add(tool: &mut Command) -> Ended {
    let mut running = Running::start(tool);
    running.write("1\n");
    running.end()
}

#[test]
fn tcp_a_database_number_and_resp3() {
    let server = Server::start();
    let url = format!("redis://127.0.0.1:{}/3?protocol=resp3", server.port);
    add(&mut command(&url, ADD)).is(0, &["warming"]);
    let mut client = server.client();
    client.ok("SELECT 3");
    assert_eq!(client.run("PBF.EXISTS users 1"), "1");
}

#[test]
fn what_is_wrong_with_the_server_is_named() {
    pbf(&Server::bare(""), "stats users").is(1, &["has not loaded the cacheguard module"]);
    let mut server = Server::start();
    server.client().ok("SET users text");
    pbf(&server, "stats users").is(1, &["users: WRONGTYPE"]);
    pbf(&server, "stats users --cacert ca.pem").is(1, &["need a rediss://"]);
    server.kill();
    pbf(&server, "stats users").is(1, &["cannot connect to", "redis.sock"]);
}

#[test]
fn passwords_are_used_and_never_shown() {
    let server = Server::with("--requirepass s3cret --user ann on >s3cret-ann ~users +@all");
    let url = |login: &str| format!("redis://{login}127.0.0.1:{}", server.port);
    let with_env =
        |login: &str, password: &str| add(command(&url(login), ADD).env("REDISCLI_AUTH", password));
    let unix = format!("{}?pass=s3cret", server.url());
    let line = format!("psql password=s3cret {}", url(":s3cret@"));
    for ended in [
        with_env("", "s3cret").is(0, &[]),
        with_env("ann@", "s3cret-ann").is(0, &[]),
        with_env(":s3cret@", "overruled").is(0, &[]),
        add(&mut command(&unix, ADD)).is(0, &[]),
        add(&mut command(&url(""), ADD)).is(1, &["REDISCLI_AUTH"]),
        with_env("", "s3cret-wrong").is(1, &["refused the user name or password"]),
        add(&mut command(&url(":s3cret-wrong@"), ADD)).is(1, &["refused"]),
        add(&mut command(&url(":s3cret/#@"), ADD)).is(1, &["--url"]),
        add(&mut command(&unix, &format!("add users - {}", url(":s3cret@")))).is(2, &[]),
        add(&mut command(&unix, &format!("add users {unix}"))).is(1, &["cannot open"]),
        add(command(&unix, "rebuild users --grace 0 --").arg(line)).is(1, &["cannot run"]),
        add(&mut command(&unix, "rebuild users --grace 0 -- false -ps3cret")).is(1, &["failed"]),
    ] {
        assert!(!ended.says("s3cret"), "{ended:?}");
    }
}

#[test]
fn tls_checks_both_certificates() {
    let dir = tempfile::tempdir().unwrap();
    let openssl = |name: &str, more: &str| testkit::certificate(dir.path(), name, more);
    openssl("ca", "");
    openssl("stranger", "");
    openssl(
        "node",
        "-CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );

    let (port, path) = (free_port(), dir.path().display());
    let server = Server::with(&format!(
        "--tls-port {port} --tls-cert-file {path}/node.crt --tls-key-file {path}/node.key \
         --tls-ca-cert-file {path}/ca.crt"
    ));
    let run = |options: &str| {
        let words = format!("{ADD} --timeout 2 {options}");
        add(command(&format!("rediss://127.0.0.1:{port}"), &words).current_dir(&dir))
    };
    run("--cacert stranger.crt --cert node.crt --key node.key").is(1, &["certificate"]);
    run("--cacert ca.crt").is(1, &["nothing was added"]);
    assert_eq!(server.client().run("DBSIZE"), "0");
    run("--cacert ca.crt --cert node.crt --key node.key").is(0, &[]);
    assert_eq!(server.client().run("PBF.EXISTS users 1"), "1");

    // redis-cli takes each of these.
    let signed = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE";
    openssl("127.0.0.1", signed);
    openssl("elsewhere", &format!("{signed} -addext subjectAltName=DNS:elsewhere.invalid"));
    for name in ["127.0.0.1", "elsewhere", "ca"] {
        let files = format!("tls-cert-file {path}/{name}.crt tls-key-file {path}/{name}.key");
        server.client().ok(&format!("CONFIG SET {files}"));
        run("--cacert ca.crt --cert node.crt --key node.key").is(1, &["needs a subjectAltName"]);
    }
}

#[test]
fn a_full_server_is_not_taken_for_a_wrong_password() {
    let server = Server::start();
    let mut client = server.client();
    wait_until("no other client is left", || {
        client.info::<u32>("clients", "connected_clients") == 1
    });
    client.ok("CONFIG SET maxclients 1 requirepass s3cret");
    let mut tool = command(&format!("redis://127.0.0.1:{}", server.port), ADD);
    add(tool.env("REDISCLI_AUTH", "s3cret")).is(1, &["cannot connect", "max number of clients"]);
}
