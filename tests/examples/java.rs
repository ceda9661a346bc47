//! The Java README's examples in empty projects, and the Spring Boot service over HTTP.

use crate::service::request;
use std::fs;
use std::process::Command;
use testkit::spring::{ROWS, Stack};
use testkit::{Server, root, wait_until};

/// Builds the README's `nth` example with nothing but its own dependencies, and runs it.
fn run_example(nth: usize) {
    let readme = fs::read_to_string(root().join("clients/java/README.md")).unwrap();
    let block = |tag: &str, nth: usize| {
        let rest = readme.split(&format!("```{tag}\n")).nth(nth + 1).expect("the block exists");
        rest.split("```").next().unwrap()
    };
    let pom = format!(
        "<project><modelVersion>4.0.0</modelVersion>
         <groupId>example</groupId><artifactId>example</artifactId><version>1</version>
         <dependencies>{}</dependencies></project>",
        block("xml", nth)
    );
    let project = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("pom.xml", &*pom),
        ("Example.java", block("java", nth)),
        ("application.properties", block("properties", 0)),
    ] {
        fs::write(project.path().join(name), text).unwrap();
    }

    let server = Server::start();
    let script = r#"
        mvn --batch-mode --quiet -Dmdep.outputFile=jars >&2 \
            org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath
        javac -parameters -cp "$(cat jars)" -d . Example.java
        java -XX:TieredStopAtLevel=1 -cp ".:$(cat jars)" example.Example \
            --spring.data.redis.url="$REDIS_URL" --logging.level.root=off --spring.main.banner-mode=off"#;
    let output = (Command::new("sh").args(["-ec", script]).current_dir(&project))
        .env("REDIS_URL", format!("redis://127.0.0.1:{}", server.port))
        .output()
        .expect("sh runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(String::from_utf8_lossy(&output.stdout), block("text", nth));
    assert_eq!(server.client().run("TYPE users:1"), "string");
}

#[test]
fn readme_example_with_spring() {
    run_example(0);
}

#[test]
fn readme_example_with_jedis() {
    run_example(1);
}

#[test]
fn service_sees_its_own_writes_at_once_and_those_of_others_through_the_follower() {
    let mut stack = Stack::start(&root().join("target/release/pbf"));
    let (port, mut redis) = (stack.port, stack.redis.client());
    let get = |path: &str| request(port, "GET", path, "");
    let row = |id: u32, name: &str| format!(r#"{{"id":{id},"name":"{name}"}}"#);
    assert_eq!(get("/users/7"), format!("200 {}", row(7, "user 7")));
    let page = format!("200 [{},{}]", row(8, "user 8"), row(7, "user 7"));
    assert_eq!(get("/users?ids=8,999999999,7"), page);

    let id = ROWS + 1;
    let path = format!("/users/{id}");
    assert_eq!(get(&path), "404");
    assert_eq!(request(port, "POST", "/users", "name=Ada"), format!("201 {}", row(id, "Ada")));
    assert_eq!(get(&path), format!("200 {}", row(id, "Ada")));
    assert_eq!(request(port, "PUT", &path, "name=Grace"), "204");
    assert_eq!(get(&path), format!("200 {}", row(id, "Grace")));
    assert_eq!(request(port, "DELETE", &path, ""), "204");
    assert_eq!(get(&path), "404");

    stack.mysql.run("UPDATE users SET name = 'Eve' WHERE id = 7");
    stack.mysql.run("INSERT INTO users (id, name) VALUES (500000, 'Cy')");
    wait_until("the follower has added the row", || redis.get("PBF.EXISTS users 500000"));
    wait_until("the update shows", || get("/users/7") == format!("200 {}", row(7, "Eve")));
    assert_eq!(get("/users/500000"), format!("200 {}", row(500_000, "Cy")));

    redis.ok("FLUSHALL");
    let mut invented = 600_000..;
    wait_until("the filter is back and blocks", || {
        get(&format!("/users/{}", invented.next().unwrap()));
        let stats = redis.map("GUARD.STATS users");
        stats["state"] == "enforcing" && stats["blocked"] != "0"
    });
    let blocked = get("/actuator/metrics/cacheguard.answers?tag=answer:blocked");
    assert!(blocked.starts_with("200 ") && !blocked.contains(r#""value":0.0"#), "{blocked}");

    stack.redis.kill();
    assert_eq!(get("/users/7"), "503");
}
