//! The archive of `make dist`, unpacked outside the checkout.

use std::fs;
use std::process::Command;
use testkit::{Server, manual};

#[test]
fn runs_the_first_run_with_the_sample_config() {
    let archive = std::env::var("CACHEGUARD_ARCHIVE").expect("make test-dist names the archive");
    let mut server = Server::prepare("");
    let dir = server.dir.path().to_owned();
    let mut tar = Command::new("tar");
    assert!(
        tar.args(["--strip-components=1", "-xf", &archive, "-C"])
            .arg(&dir)
            .status()
            .unwrap()
            .success()
    );
    for file in ["LICENSE", "packaging/pbf-follow.service", "packaging/follow.toml"] {
        assert!(dir.join(file).is_file(), "{file}");
    }

    server.command.extend(["--include".into(), "cacheguard.conf".into()]);
    server.restart();
    let readme = fs::read_to_string(dir.join("README.md")).unwrap();
    assert!(manual::replay("README.md", &readme, &mut server.client()) > 0);
    let stats =
        Command::new(dir.join("pbf")).args(["stats", "users", "-u", &server.url()]).output();
    assert!(String::from_utf8_lossy(&stats.unwrap().stdout).contains("enforcing"));

    // Each setting that the sample shows behind a `#` is at its default.
    let sample = fs::read_to_string(dir.join("cacheguard.conf")).unwrap();
    let shown: Vec<_> =
        sample.lines().filter_map(|line| line.strip_prefix("# cacheguard.")).collect();
    assert!(!shown.is_empty());
    for setting in shown {
        let name = setting.split(' ').next().unwrap();
        let live = server.client().run(&format!("CONFIG GET cacheguard.{name}"));
        assert_eq!(live, format!("cacheguard.{setting}"));
    }

    assert_eq!(manual::broken_links(&dir), [""; 0]);
}
