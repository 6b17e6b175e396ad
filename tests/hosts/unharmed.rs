//! A host behaves as it does without the preload.

use crate::harness::{Host, Launch};

test_on!(all: service_runs_unchanged_and_is_explained);
fn service_runs_unchanged_and_is_explained(host: &Host) {
    let launch = host.script("tests/workloads/service.lua");
    let (profiled, bare) = (launch.run(), launch.bare().run());
    assert_eq!(profiled.stdout, bare.stdout);
    assert_eq!(profiled.host_stderr(), bare.host_stderr());

    let capture = profiled.capture();
    let path = capture.path.display();
    let wrote = format!("wrote {path}; read it with: ljprof report {path}");
    assert_eq!(profiled.messages(), [format!("recording to {path}"), wrote]);

    let (report, json) = (capture.ljprof(&["report"]).stdout, capture.json_report().to_string());
    for name in ["checksum", "encode", "parse_query"] {
        assert!(report.contains(name), "the report lacks {name}:\n{report}");
        assert!(json.contains(name), "the JSON report lacks {name}:\n{json}");
    }
}

test_on!(with_jit: the_jit_compiles_the_same);
fn the_jit_compiles_the_same(host: &Host) {
    let launch = host.script("tests/hosts/lua/traces.lua");
    let (profiled, bare) = (launch.run(), launch.bare().run());
    assert!(bare.stdout.lines().count() >= 4, "three loops and a side trace are due\n{bare}");
    assert_eq!(profiled.stdout, bare.stdout);

    let cpu = profiled.capture().folded("cpu");
    let compiled = cpu.sum(|stack| stack.has("arithmetic") && stack.has("[trace 1]"));
    assert!(compiled > 0.9 * cpu.under("arithmetic"), "{cpu}");
}

test_on!([puc_lua]: another_lua_is_left_alone);
fn another_lua_is_left_alone(host: &Host) {
    let script = "print(io.open('/proc/self/status'):read('*a'):match('Threads:%s*(%d+)'))";
    let outcome = host.command().args(["-e", script]).run();
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("1\n", ""));
    assert_eq!(outcome.files_in(""), [""; 0]);
}

#[test]
fn a_program_without_lua_is_left_alone() {
    let launch = Launch::new("grep").args(["-E", "^(Threads|SigBlk|SigIgn)", "/proc/self/status"]);
    let (profiled, bare) = (launch.run(), launch.bare().run());
    assert_eq!((&profiled.stdout, &*profiled.stderr), (&bare.stdout, ""));
    assert_eq!(profiled.files_in(""), [""; 0]);
}
