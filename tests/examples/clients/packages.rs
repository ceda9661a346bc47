//! Each package's own tests, and its README's first example in an empty project.

use std::fs;
use std::path::Path;
use std::process::Command;
use testkit::{Server, root};

/// Runs a script in `dir`, with a new server at `$REDIS_URL` and the checkout at `$ROOT`.
#[track_caller]
fn sh(dir: &Path, script: &str) -> String {
    let server = Server::start();
    let output = Command::new("sh")
        .args(["-ec", script])
        .current_dir(dir)
        .env("REDIS_URL", format!("redis://127.0.0.1:{}", server.port))
        .env("ROOT", root())
        .output()
        .expect("sh runs");
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|b| String::from_utf8_lossy(b));
    assert!(output.status.success(), "{script}\n{stdout}{stderr}");
    stdout.into()
}

/// Saves the README's first block in `language` as `file`. `run` must print its first text block.
#[track_caller]
fn first_example(language: &str, file: &str, install: &str, run: &str) {
    let readme = fs::read_to_string(root().join(format!("clients/{language}/README.md"))).unwrap();
    let block = |tag: &str| readme.split(&format!("```{tag}\n")).nth(1)?.split("```").next();
    let project = tempfile::tempdir().unwrap();
    fs::write(project.path().join(file), block(language).expect("an example")).unwrap();
    sh(project.path(), install);
    assert_eq!(Some(&*sh(project.path(), run)), block("text"));
}

#[test]
fn python_passes_its_own_tests() {
    sh(root(), "target/venv/bin/pytest --quiet -p no:cacheprovider clients/python");
}

#[test]
fn typescript_passes_its_own_tests() {
    sh(root(), "node --test clients/typescript/dist/test/cache.test.js");
}

#[test]
fn go_passes_its_own_tests() {
    sh(root(), "go -C clients/go test -count 1 .");
}

#[test]
fn python_installs_from_its_wheel() {
    let install = r#"
        bin=$ROOT/target/venv/bin
        "$bin/python" -m build --no-isolation --outdir built "$ROOT/clients/python"
        python3 -m venv --without-pip venv
        "$bin/pip" --python venv/bin/python install --no-compile built/*.whl
        "$bin/mypy" --strict --cache-dir "$ROOT/target/mypy-example" --python-executable venv/bin/python example.py"#;
    first_example("python", "example.py", install, "venv/bin/python example.py");
}

#[test]
fn typescript_installs_from_its_tarball() {
    let install = r#"
        package=$ROOT/clients/typescript
        echo '{"type": "module"}' >package.json
        npm pack --ignore-scripts "$package"
        npm install --no-audit --no-fund --prefer-offline ./cacheguard-*.tgz redis@6 @types/node@20
        "$package/node_modules/.bin/tsc" --strict --skipLibCheck --module nodenext --types node example.ts"#;
    first_example("typescript", "example.ts", install, "node example.js");
}

#[test]
fn go_builds_from_a_copy_of_its_module() {
    let install = r#"
        cp -R "$ROOT/clients/go" cacheguard
        go mod init example
        go mod edit -require cacheguard@v0.1.0 -replace cacheguard=./cacheguard
        go mod tidy
        go build -o example ."#;
    first_example("go", "main.go", install, "./example");
}
