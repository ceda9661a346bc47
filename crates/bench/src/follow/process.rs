//! A reader of a database's log, which ends when it is dropped.

use std::process::{Child, ChildStdout, Command, Stdio};

pub struct Process(Child);

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let stderr =
            if crate::option("VERBOSE").is_some() { Stdio::inherit() } else { Stdio::null() };
        let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(stderr).spawn();
        Self(child.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")))
    }

    pub fn stdout(&mut self) -> ChildStdout {
        self.0.stdout.take().expect("it is taken once")
    }

    /// The most memory that it has had resident.
    pub fn peak_megabytes(&self) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id()));
        let status = status.expect("this is Linux");
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        peak.and_then(|peak| peak.trim().parse::<f64>().ok()).expect("it still runs") * 1024.0 / 1e6
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
