//! The crate as it is published.

use std::process::Command;
use testkit::{Server, root};

const INSTALL_AND_RUN: &str = r#"
    (cd "$ROOT" && cargo package --quiet --allow-dirty --no-verify -p cacheguard-core -p cacheguard)
    for name in cacheguard-core cacheguard; do
        tar -xzf "$CARGO_TARGET_DIR/package/$name-$VERSION.crate"
        printf '%s = { path = "../%s" }\n' "$name" "$name-$VERSION" >>patches
    done
    cargo new --quiet --vcs none example && cd example
    printf 'cacheguard = "%s"\n[patch.crates-io]\n' "$VERSION" | cat - ../patches >>Cargo.toml
    awk '/^```$/ && inside { exit } inside; /^```rust/ { inside = 1 }' \
        "../cacheguard-$VERSION/README.md" >src/main.rs
    cargo run --quiet"#;

#[test]
#[ignore = "builds a project of its own; make test-rust runs it"]
fn the_first_example_of_the_readme_runs_in_an_empty_project() {
    let server = Server::start();
    let output = Command::new("sh")
        .args(["-ec", INSTALL_AND_RUN])
        .current_dir(&server.dir)
        .env("ROOT", root())
        .env("VERSION", env!("CARGO_PKG_VERSION"))
        .env("CARGO_TARGET_DIR", root().join("target/rust-package"))
        .env("REDIS_URL", server.url())
        .output()
        .expect("sh runs");
    let errors = String::from_utf8_lossy(&output.stderr);
    assert_eq!(String::from_utf8_lossy(&output.stdout), "Some(\"Ada\")\nNone\n", "{errors}");
    assert_eq!(server.client().run("GET users:7"), "\"Ada\"");
}
