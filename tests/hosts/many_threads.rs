//! Hosts with a great many threads, at once or one after another.

use ljprof_core::event::Event;

use crate::harness::{Host, Launch, assert_near, cc, cores};

#[test]
fn a_thread_for_each_request_leaves_nothing_behind() {
    let host = cc::program("thread_per_request", &["-lluajit-5.1", "-pthread"]);
    // Each arena of malloc's would take 64 MiB of address space.
    let outcome = Launch::new(host).args(["16", "300", "5"]).env("MALLOC_ARENA_MAX", "1").run();
    let numbers = |line: &str| line.split(' ').map(|number| number.parse().unwrap()).collect();
    let rounds: Vec<Vec<u64>> = outcome.stdout.lines().map(numbers).collect();
    println!("{rounds:?}");
    assert_eq!(rounds.len(), 5, "{outcome}");
    for round in rounds {
        assert!(round[0] < 500 && round[1] < 40 << 10 && round[2] < 1 << 20, "{outcome}");
    }

    let mut captures = outcome.captures();
    captures.sort_by_key(|capture| capture.folded("cpu").under("spin") > 0.0);
    let [parent, child] = &captures[..] else { panic!("{outcome}") };
    parent.assert_complete();
    let named = parent.count(|event| matches!(event, Event::Thread { .. }));
    // The first thread is named even with no sample.
    assert!((1..=parent.samples() + 1).contains(&named), "{named} threads");
    assert_eq!(parent.folded("cpu").under("spin"), 0.0);
    assert_near("the child's seconds", child.folded("cpu").under("spin") / 1e6, 0.2, 0.05);
}

test_on!([sysbench]: a_recording_sees_the_time_of_200_busy_threads);
fn a_recording_sees_the_time_of_200_busy_threads(host: &Host) {
    cores::wait_for_quiet();
    let script = host.script("tests/hosts/lua/many_threads.lua").env("LJPROF_START", "manual");
    let process = script.args(["--threads=200", "--time=60", "run"]).spawn();
    process.wait_until("the threads", |process| process.stdout().matches("ready").count() == 200);
    let recorder = process.ljprof(&["record", "--duration", "6s", "-o", "out.ljprof"]).run();
    drop(process);
    let report = recorder.capture_at("out.ljprof").json_report();
    let [whole, unseen] = ["process_us", "unseen_us"].map(|key| report["cpu"][key].as_f64());
    println!("{unseen:?} of {whole:?} microseconds are not seen");
    assert!(unseen.unwrap() < 0.1 * whole.unwrap(), "{}", report["cpu"]);
    assert!(report["threads"].as_array().unwrap().len() > 100, "{}", report["threads"]);
}
