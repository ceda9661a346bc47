//! The Java README's examples in empty projects.

use std::fs;
use std::process::Command;
use testkit::{Server, root};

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
