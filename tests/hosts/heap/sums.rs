//! Every way to take a snapshot finds every byte.

use std::process::Command;

use rustix::process::Signal;
use serde_json::Value;

use super::{go_on, held, json, nginx, paused, script, take, take_of};
use crate::harness::{Host, Launch, Process, product};

/// Right after a full collection, so the walker must find no garbage either.
#[track_caller]
fn assert_exact(heap: &Value, method: &str, size: f64) {
    assert_eq!(heap["snapshots"][0]["method"], method);
    for field in ["counted_bytes", "listed_bytes", "held_bytes"] {
        assert_eq!(heap[field].as_f64(), Some(size), "{field} of {:#}", heap["types"]);
    }
}

fn dump_core(process: &Process, pid: &str) -> String {
    let start = process.path("core").display().to_string();
    let output = Command::new("gcore").args(["-o", &start, pid]).output().expect("gcore");
    assert!(output.status.success(), "{output:?}");
    format!("{start}.{pid}")
}

test_on!(all + nvim + lupa + musl: objects_add_up_to_the_collectors_count);
fn objects_add_up_to_the_collectors_count(host: &Host) {
    let launch = script(host, "everything");
    for (launch, method) in [(launch.clone(), "cloned"), (launch.bare(), "stopped")] {
        let process = launch.spawn();
        let size = paused(&process, 1);
        assert_exact(&json(&take_of(&process), &[]), method, size);
        go_on(&process);
        assert!(process.wait().status.success());
    }
}

test_on!([tarantool, luajit, no_gc64]: a_core_file_gives_the_same_report);
fn a_core_file_gives_the_same_report(host: &Host) {
    let process = script(host, "everything").spawn();
    let (size, pid) = (paused(&process, 1), process.pid().to_string());
    let mut live = json(&take_of(&process), &["--top", "1000"]);
    let core = dump_core(&process, &pid);
    let mut dead = json(&take(&process, &[&core]), &["--top", "1000"]);
    assert_exact(&dead, "core", size);
    for heap in [&mut live, &mut dead] {
        heap["snapshots"].take();
        heap["holders"].as_array_mut().unwrap().iter_mut().for_each(|it| _ = it["origins"].take());
    }
    assert_eq!(live, dead);

    std::fs::File::options().write(true).open(&core).unwrap().set_len(100_000).unwrap();
    let refused = product::ljprof(&["heap", &core]).outcome();
    assert!(!refused.status.success() && refused.stderr.contains("cut short"), "{refused}");
}

test_on!([nginx]: a_worker_adds_up_in_every_way);
fn a_worker_adds_up_in_every_way(host: &Host) {
    for (adjust, method) in [((|it| it) as fn(_) -> _, "cloned"), (Launch::bare, "stopped")] {
        let (nginx, worker) = nginx(host, adjust);
        (0..20).for_each(|_| _ = nginx.get_path("/keep"));
        let _standing = nginx.ask("/pause");
        let size = paused(&nginx.process, 1);
        let heap = json(&take(&nginx.process, &[&worker]), &[]);
        assert_exact(&heap, method, size);
        assert_eq!(heap["holders"][0]["path"], "package.loaded.store.bodies");
        assert!(held(&heap, "store.bodies") > 2e6);
        let core = dump_core(&nginx.process, &worker);
        assert_exact(&json(&take(&nginx.process, &[&core]), &[]), "core", size);

        let family = nginx.process.ljprof(&["heap", "--children", "-o", "all"]).run();
        assert_eq!(family.files_in("all").len(), 2, "the master's and the worker's: {family}");
    }
}

test_on!([luajit]: a_stopped_process_is_read_and_stays_stopped);
fn a_stopped_process_is_read_and_stays_stopped(host: &Host) {
    let process = script(host, "everything").spawn();
    let size = paused(&process, 1);
    let is_stopped = |process: &Process| {
        let status = std::fs::read_to_string(format!("/proc/{}/status", process.pid()));
        status.unwrap().contains("T (stopped)")
    };
    process.signal(Signal::STOP);
    process.wait_until("the stop", is_stopped);
    assert_exact(&json(&take_of(&process), &[]), "stopped", size);
    process.wait_until("the stop", is_stopped);
}

#[test]
fn what_has_no_heap_is_refused_with_the_reason() {
    let sleeper = Launch::new("sleep").arg("100").bare().spawn();
    let pid = sleeper.pid().to_string();
    for (target, reason) in
        [(&*pid, "no VM"), ("/bin/sh", "no core file"), ("missing", "No such file")]
    {
        let outcome = product::ljprof(&["heap", target]).outcome();
        assert!(!outcome.status.success() && outcome.stderr.contains(reason), "{outcome}");
        assert_eq!(outcome.files_in(""), [""; 0]);
    }
}
