//! The example service, over HTTP.

use std::process::Command;
use testkit::service::{ROWS, Stack, python};
use testkit::{Postgres, wait_until};

fn http(stack: &Stack, method: &str, path: &str, form: &str) -> String {
    request(stack.port, method, path, form)
}

/// The status, and the body of a success.
pub fn request(port: u16, method: &str, path: &str, form: &str) -> String {
    let url = format!("http://127.0.0.1:{port}{path}");
    let output = Command::new("curl")
        .args(["-sf", "--noproxy", "*", "-m", "30", "-w", "%{http_code}"])
        .args(["-X", method, "-d", form, &url])
        .output();
    let mut body = String::from_utf8(output.expect("curl runs").stdout).unwrap();
    let status = body.split_off(body.len() - 3);
    format!("{status} {body}").trim_end().into()
}

fn get(stack: &Stack, id: u32) -> String {
    http(stack, "GET", &format!("/users/{id}"), "")
}

fn wait_for_filter(stack: &Stack) {
    let state = || stack.redis.client().map("GUARD.STATS users").remove("state");
    wait_until("the filter enforces", || state().is_some_and(|state| state == "enforcing"));
}

fn loads(stack: &Stack) -> u32 {
    stack.redis.client().map("GUARD.STATS users")["miss"].parse().unwrap()
}

#[test]
fn serves_every_write_and_keeps_a_flood_from_the_database() {
    let mut stack = Stack::start(&testkit::root().join("target/release/pbf"));
    for path in ["/users/7", "/users/7", "/users/007"] {
        assert_eq!(http(&stack, "GET", path, ""), r#"200 {"id": 7, "name": "user 7"}"#);
    }
    assert_eq!(loads(&stack), 1);

    let id = ROWS + 1;
    let (path, row) =
        (format!("/users/{id}"), |name| format!(r#"{{"id": {id}, "name": "{name}"}}"#));
    assert_eq!(get(&stack, id), "404");
    assert_eq!(http(&stack, "POST", "/users", "name="), "400");
    assert_eq!(http(&stack, "POST", "/users", "name=Ada"), format!("201 {}", row("Ada")));
    assert_eq!(get(&stack, id), format!("200 {}", row("Ada")));
    assert_eq!(http(&stack, "PUT", &path, "name=Grace"), "204");
    assert_eq!(get(&stack, id), format!("200 {}", row("Grace")));
    assert_eq!(http(&stack, "DELETE", &path, ""), "204");
    assert_eq!(get(&stack, id), "404");
    assert_eq!(http(&stack, "DELETE", &path, ""), "404");

    // Nothing tells Redis of these but the follower.
    assert_eq!(get(&stack, 500_000), "404");
    let write =
        "INSERT INTO users VALUES (500000, 'Alan'); UPDATE users SET name = 'Bo' WHERE id = 7";
    let mut psql = Command::new(Postgres::program("psql"));
    assert!(psql.args(["-Xq", "-c", write, &stack.postgres.url()]).status().unwrap().success());
    wait_until("the new row is served", || get(&stack, 500_000).contains("Alan"));
    wait_until("the changed row is served", || get(&stack, 7).contains("Bo"));

    // So that a follower that is starved of CPU does not let the flood through.
    stack.redis.client().ok("GUARD.CONFIG users max-lag-ms 60000");
    wait_for_filter(&stack);
    let before = loads(&stack);
    let flood = python()
        .args(["examples/service/flood.py", &stack.port.to_string()])
        .args(["--requests", "1000", "--rate", "5000"])
        .output();
    assert_eq!(String::from_utf8_lossy(&flood.unwrap().stdout), "200: 100\n404: 900\n");
    // 20 real ids, and room for false positives far beyond their rate.
    assert!(loads(&stack) - before <= 30, "{} loads", loads(&stack) - before);

    // Neither a refused load nor a lost Redis is "not found", and writers need no Redis.
    stack.redis.client().ok("CONFIG SET maxmemory 1");
    assert_eq!(get(&stack, 5000), "503");
    stack.redis.kill();
    assert_eq!(get(&stack, 7), "503");
    assert_eq!(http(&stack, "POST", "/users", "name=Kept")[..3], *"201");
    stack.redis.restart();
    wait_for_filter(&stack);
    wait_until("the row is served", || get(&stack, id + 1).contains("Kept"));
}
