//! Snapshots of a host that is in the middle of its work.

use super::{go_on, json, nginx, script, take};
use crate::harness::{Host, Launch, Process};

/// Each must add up. Gives how many were taken again.
fn take_many(process: &Process, pid: &str) -> usize {
    let count = std::env::var("LJTEST_SNAPSHOTS").map_or(20, |text| text.parse().unwrap());
    let is_retaken = |_: &usize| {
        let file = take(process, &[pid]);
        let heap = json(&file, &[]);
        std::fs::remove_file(file).unwrap();
        assert_eq!(heap["counted_bytes"], heap["listed_bytes"]);
        heap["snapshots"][0]["attempts"] != 1
    };
    (0..count).filter(is_retaken).count()
}

test_on!(main + no_gc64: each_snapshot_adds_up_and_the_host_is_unharmed);
fn each_snapshot_adds_up_and_the_host_is_unharmed(host: &Host) {
    for launch in [script(host, "busy"), script(host, "busy").bare()] {
        let process = launch.ready();
        println!("taken again: {}", take_many(&process, &process.pid().to_string()));
        go_on(&process);
        let outcome = process.wait();
        assert!(outcome.status.success() && outcome.stdout.ends_with("done\n"), "{outcome}");
        assert_eq!(outcome.host_stderr(), [""; 0]);
    }
}

test_on!([nginx]: a_busy_worker_is_unharmed);
fn a_busy_worker_is_unharmed(host: &Host) {
    for adjust in [(|it| it) as fn(_) -> _, Launch::bare] {
        let (nginx, worker) = nginx(host, adjust);
        let _working = nginx.ask("/busy");
        nginx.process.wait_until("the handler", |it| it.stdout().contains("ready"));
        println!("taken again: {}", take_many(&nginx.process, &worker));
        go_on(&nginx.process);
        assert!(nginx.get().trim_end().ends_with(&worker));
        assert!(nginx.process.stdout().ends_with("done\n"), "{}", nginx.process.stderr());
        assert!(!nginx.process.stderr().contains("[alert]"), "{}", nginx.process.stderr());
    }
}
