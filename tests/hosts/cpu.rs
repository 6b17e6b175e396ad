//! CPU time goes to the code that spent it.

use ljprof_core::event::{Event, Timer};

use crate::harness::{Capture, Host, Launch, assert_near, cc, is_emulated};

fn check_split(launch: Launch) -> Capture {
    let outcome = launch.run();
    let capture = outcome.capture();
    let samples = capture.samples();
    assert!(samples >= 2000, "only {samples} samples");

    let cpu = capture.folded("cpu");
    let phases: Vec<Vec<_>> = outcome.stdout.lines().map(|l| l.split(' ').collect()).collect();
    assert_eq!(phases.len(), 5, "{outcome}");
    let in_phase = |phase: &[&str]| {
        let frame = format!("{} (cpu_split.lua:{})", phase[0], phase[1]);
        cpu.sum(|stack| stack.frames.iter().any(|each| each.text == frame))
    };
    let in_phases: f64 = phases.iter().map(|phase| in_phase(phase)).sum();
    for phase in &phases {
        assert_near(phase[0], 100.0 * in_phase(phase) / in_phases, phase[2].parse().unwrap(), 2.0);
    }

    let report = capture.json_report();
    let own = outcome.cpu_seconds - report["cpu"]["profiler_us"].as_f64().unwrap() / 1e6;
    assert_near("total CPU seconds", cpu.total() / 1e6, own, 0.05 * own);
    let unknown = report["cpu"]["unknown_samples"].as_f64().unwrap();
    let unknown = 100.0 * unknown / samples as f64;
    println!("{samples} samples, {unknown:.2}% unknown");
    assert!(unknown < 1.0, "{unknown}% is unknown:\n{cpu}");
    capture
}

test_on!(main + musl: phases_get_their_shares);
fn phases_get_their_shares(host: &Host) {
    check_split(host.script("tests/workloads/cpu_split.lua").arg(if is_emulated() {
        "40"
    } else {
        "6"
    }));
}

test_on!(main: phases_get_their_shares_without_perf_events);
fn phases_get_their_shares_without_perf_events(host: &Host) {
    let launcher = cc::program("refuse_perf", &[]);
    // There is one sample a kernel tick, and no gap can be varied: a phase as short as a few ticks
    // can keep in step with them, as docs/limits.md says.
    let script = host.script("tests/workloads/cpu_split.lua").args(["10", "40"]);
    let capture = check_split(script.through([launcher]));
    let threads = |wanted| {
        capture.count(|event| matches!(event, Event::Thread { timer, .. } if *timer == wanted))
    };
    assert_eq!(threads(Timer::Perf), 0);
    assert_ne!(threads(Timer::Posix), 0);
}

test_on!([tarantool] + extra_tarantool: time_on_threads_without_lua_is_reported_as_not_seen);
fn time_on_threads_without_lua_is_reported_as_not_seen(host: &Host) {
    let outcome = host.script("tests/hosts/lua/logging.lua").run();
    let (capture, elsewhere) = (outcome.capture(), outcome.stdout.trim().parse::<f64>().unwrap());
    assert!(elsewhere > 0.2, "the network and WAL threads used only {elsewhere} s");
    let seconds = |key: &str| capture.json_report()["cpu"][key].as_f64().unwrap() / 1e6;
    let whole = outcome.cpu_seconds;
    assert_near("the process's seconds", seconds("process_us"), whole, 0.1 * whole);
    assert_near("seconds not seen", seconds("unseen_us"), elsewhere, 0.2 * elsewhere);
    let screen = capture.ljprof(&["report"]).stdout;
    assert!(screen.contains("not seen by samples"), "{screen}");
}
