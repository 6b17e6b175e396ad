//! A host that runs on while a test controls it.

use std::path::Path;

use serde_json::Value;

use super::{Capture, Host, Launch, Process, product};

/// `serving.lua`, with no recording started.
pub fn serving(host: &Host, manner: &str) -> Launch {
    host.script("tests/hosts/lua/serving.lua").arg(manner).env("LJPROF_START", "manual")
}

impl Launch {
    /// Starts a script, and waits for it to print `ready`.
    #[track_caller]
    pub fn ready(&self) -> Process {
        let process = self.spawn();
        process.wait_until("the script", |process| process.stdout().contains("ready\n"));
        process
    }
}

impl Process {
    /// `ljprof ARGUMENTS PID`, in a folder of its own.
    pub fn ljprof(&self, arguments: &[&str]) -> Launch {
        let maps =
            std::fs::read_to_string(format!("/proc/{}/maps", self.pid())).unwrap_or_default();
        let is_musl = maps.contains("-linux-musl/libc.so");
        let command = if is_musl { product::executable_for_both() } else { product::executable() };
        Launch::new(command).bare().args(arguments).arg(self.pid().to_string())
    }

    /// Its entry in `ljprof status --json`.
    #[track_caller]
    pub fn status(&self) -> Value {
        let outcome = self.ljprof(&["status", "--json"]).run();
        serde_json::from_str::<Value>(&outcome.stdout).unwrap()["processes"][0].take()
    }

    /// Waits until the recording has this many of `samples`, `dropped_memory_events` or the like.
    #[track_caller]
    pub fn wait_for_count(&self, name: &str, count: u64) {
        self.wait_until(name, |process| {
            process.status()["recording"][name].as_u64() >= Some(count)
        });
    }

    /// Waits for the `count`th time that stderr holds `text`.
    #[track_caller]
    pub fn wait_for_message(&self, text: &str, count: usize) {
        self.wait_until(text, |process| process.stderr().matches(text).count() >= count);
    }

    /// Runs `ljprof stop` or `ljprof rotate`, and gives the file that it names.
    #[track_caller]
    pub fn finish_file(&self, command: &str) -> Capture {
        self.capture_at(self.ljprof(&[command]).run().stdout.trim_end())
    }

    #[track_caller]
    pub fn capture_at(&self, path: impl AsRef<Path>) -> Capture {
        let path = self.path(path);
        assert!(path.is_file(), "{} is missing\n{}", path.display(), self.stderr());
        Capture::new(path, self.sandbox.clone())
    }

    /// Has `serving.lua` run some Lua, and waits until it has.
    #[track_caller]
    pub fn order(&self, code: &str) {
        let obeyed = |process: &Self| process.stdout().matches("obeyed\n").count();
        let before = obeyed(self);
        self.send_order(code);
        self.wait_until(code, |process| obeyed(process) > before);
    }

    /// As `order`, for code that does not return.
    pub fn send_order(&self, code: &str) {
        std::fs::write(self.path("draft"), code).unwrap();
        std::fs::rename(self.path("draft"), self.path("order")).unwrap();
    }
}
