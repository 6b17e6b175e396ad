//! Processes that were started with no library, and the live view.

mod afterwards;
mod refusals;
mod top;
mod unharmed;

use std::fs;

use crate::harness::{Host, Launch, Outcome, Process};

fn script(host: &Host, name: &str) -> Launch {
    let launch = host.script(&format!("tests/hosts/lua/attach/{name}.lua")).bare();
    launch.file("instance.lua", include_str!("../lua/latency/instance.lua"))
}

#[track_caller]
fn attach(process: &Process) {
    let outcome = process.ljprof(&["attach"]).outcome();
    assert!(outcome.status.success(), "{outcome}{}", process.stderr());
}

/// Has a script that checks its own results end, which it must do as ever.
#[track_caller]
fn finish(process: Process) -> Outcome {
    fs::write(process.path("go"), "").unwrap();
    let outcome = process.wait();
    assert!(outcome.status.success() && outcome.stdout.ends_with("ready\ndone\n"), "{outcome}");
    assert_eq!(outcome.host_stderr(), [""; 0]);
    outcome
}
