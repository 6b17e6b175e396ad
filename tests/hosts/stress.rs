//! Everything at once, at the highest rate and with every allocation recorded.
//! `scripts/stress` runs the same tests for longer.

use crate::harness::{Host, Process, cc, high_rate};

const SHORT_SECONDS: u32 = 4;
const SHORT_CYCLES: u32 = 600;
const LONG_CYCLES: u32 = 10_000;
/// Our buffers and tables fill up within this time.
const WARM_UP_SECONDS: u32 = 60;

/// The seconds, cycles and resident KiB of each line of progress.
fn progress(stderr: &str) -> Vec<Vec<u32>> {
    let numbers = |line: &str| line.split(' ').filter_map(|word| word.parse().ok()).collect();
    stderr.lines().filter_map(|line| line.strip_prefix("progress: ")).map(numbers).collect()
}

test_on!(main + no_gc64 + assertions + musl: the_host_survives);
fn the_host_survives(host: &Host) {
    let long = std::env::var("LJTEST_STRESS_SECONDS").ok().map(|seconds| seconds.parse().unwrap());
    let (seconds, cycles) = long.map_or((SHORT_SECONDS, SHORT_CYCLES), |long| (long, LONG_CYCLES));
    assert!(
        long.is_none_or(|seconds| seconds >= 2 * WARM_UP_SECONDS),
        "to show growth, the long form needs two minutes for each host"
    );
    let plugins = ["first", "second"]
        .map(|name| cc::library("plugin", &format!("{name}.so"), &[&format!("-DPLUGIN={name}")]));
    let churn = cc::library("churn", "churn.so", &["-pthread"]);
    let script = |seconds: u32| {
        let launch = host.script("tests/hosts/lua/stress.lua");
        launch.args([seconds, cycles].map(|number| number.to_string())).args(&plugins).arg(&churn)
    };
    let process = script(seconds)
        .env("LJPROF", "all")
        .env("LJPROF_HZ", high_rate("10000"))
        .env("LJPROF_MEM_INTERVAL", "all")
        .env("LJPROF_ROTATE", "3s")
        .env("LJPROF_MAX_DISK", "256MiB")
        .env("LJPROF_LOG", "debug")
        .spawn();
    // The harness's timeout then catches a hang, however long the whole run.
    for goal in (0..seconds).step_by(20) {
        let has_come = |process: &Process| {
            progress(&process.stderr()).last().is_some_and(|last| last[0] >= goal)
        };
        process.wait_until("more progress", has_come);
    }
    let outcome = process.wait();
    assert!(outcome.status.success(), "{outcome}");
    assert_eq!(outcome.stdout, script(0).bare().run().stdout);
    assert!(!outcome.stderr.contains("has stopped"), "{outcome}");

    let progress = progress(&outcome.stderr);
    assert_eq!(progress.last().unwrap()[1], cycles);
    let counts =
        outcome.messages().into_iter().rfind(|line| line.starts_with("Process recorded")).unwrap();
    let own = format!("-{}-", outcome.pid);
    let last = outcome
        .captures()
        .into_iter()
        .rfind(|capture| capture.path.to_string_lossy().contains(&own))
        .unwrap();
    last.assert_complete();
    assert!(!counts.starts_with("Process recorded Counts { samples: 0,"), "{counts}");

    println!("{seconds} s, {cycles} cycles: {counts}");
    if long.is_some() {
        assert_memory_settles(&progress);
    }
}

fn assert_memory_settles(progress: &[Vec<u32>]) {
    let settled: Vec<_> =
        progress.iter().filter(|line| line[0] >= WARM_UP_SECONDS).map(|line| line[2]).collect();
    let (early, late) = settled.split_at(settled.len() / 2);
    let (early, late) = early.iter().max().zip(late.iter().max()).expect("too few rounds ran");
    println!("peak KiB: {early} early, {late} late");
    assert!(*late <= early + early / 10, "memory grows from {early} to {late} KiB");
}
