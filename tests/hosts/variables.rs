//! Each variable has its effect on a real host.

use crate::harness::{Host, Launch, assert_near};

fn busy(host: &Host) -> Launch {
    host.script("tests/hosts/lua/busy.lua")
}

test_on!([tarantool, luajit]: the_mode_chooses_what_is_recorded);
fn the_mode_chooses_what_is_recorded(host: &Host) {
    for (mode, cpu, memory) in [("cpu", true, false), (" MEM ", false, true), ("1", true, true)] {
        let capture = busy(host).env("LJPROF", mode).run().capture();
        assert_eq!((capture.samples() > 0, capture.allocations() > 0), (cpu, memory), "{mode}");
    }
}

test_on!([tarantool, luajit]: off_does_nothing);
fn off_does_nothing(host: &Host) {
    let outcome = busy(host).env("LJPROF", "off").run();
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("done\n", ""));
    assert_eq!(outcome.files_in(""), ["busy.lua"]);
}

test_on!([tarantool, luajit]: out_names_the_file);
fn out_names_the_file(host: &Host) {
    let program = host.program.file_name().unwrap().to_str().unwrap();
    for (pattern, name) in [
        ("", "EXE-PID-0001.ljprof"),
        ("Chosen.bin", "Chosen.bin"),
        ("folder", "folder/EXE-PID-0001.ljprof"),
        ("folder/%p.%e.100%%", "folder/PID.EXE.100%"),
    ] {
        let outcome = busy(host).file("folder/.keep", "").env("LJPROF_OUT", pattern).run();
        let name = name.replace("EXE", program).replace("PID", &outcome.pid.to_string());
        outcome.capture_at(&name).assert_complete();
    }
}

test_on!([tarantool, luajit]: an_unwritable_out_is_named_and_the_host_runs_on);
fn an_unwritable_out_is_named_and_the_host_runs_on(host: &Host) {
    let outcome = busy(host).env("LJPROF_OUT", "busy.lua/capture").run();
    assert_eq!(outcome.stdout, "done\n");
    outcome.assert_said(&["busy.lua/capture"]);
    assert!(!outcome.stderr.contains("ljprof: wrote"), "{outcome}");
}

test_on!([tarantool, luajit]: hz_sets_the_rate);
fn hz_sets_the_rate(host: &Host) {
    // Both are below any kernel's tick, so either timer can keep them.
    for hz in [25.0, 80.0] {
        let outcome = busy(host).arg("1.5").env("LJPROF_HZ", hz.to_string()).run();
        let (capture, seconds) = (outcome.capture(), outcome.cpu_seconds);
        assert_near("samples a second", capture.samples() as f64 / seconds, hz, 0.25 * hz);
        assert_near("CPU seconds", capture.folded("cpu").total() / 1e6, seconds, 0.15 * seconds);
    }
}

test_on!([tarantool, luajit]: the_interval_sets_the_detail_but_not_the_total);
fn the_interval_sets_the_detail_but_not_the_total(host: &Host) {
    let record = |interval| busy(host).env("LJPROF_MEM_INTERVAL", interval).run().capture();
    let exact = record("all").folded("alloc-bytes");
    for (interval, bytes) in [("512", 512.0), ("2KiB", 2048.0)] {
        let capture = record(interval);
        let (total, due) =
            (capture.folded("alloc-bytes").under("allocate"), exact.under("allocate"));
        assert_near("bytes", total, due, 0.1 * due);
        let due = exact.total() / bytes;
        assert_near("sampled allocations", capture.allocations() as f64, due, 0.25 * due);
    }
}

test_on!([tarantool, luajit]: the_log_level_sets_how_much_is_said);
fn the_log_level_sets_how_much_is_said(host: &Host) {
    let lines = ["off", "warn", "info", "debug"].map(|level| {
        let outcome = busy(host).env("LJPROF_LOG", level).env("LJPROF_HZ", "bad").run();
        outcome.capture().assert_complete();
        outcome.messages().len()
    });
    assert_eq!(lines[..3], [0, 1, 3]);
    assert!(lines[3] > 3, "debug adds nothing");
}

test_on!([tarantool, luajit]: the_log_file_takes_the_place_of_stderr);
fn the_log_file_takes_the_place_of_stderr(host: &Host) {
    let outcome = busy(host).file("log", "earlier\n").env("LJPROF_LOG_FILE", "log").run();
    assert_eq!(outcome.stderr, "");
    let log = std::fs::read_to_string(outcome.path("log")).unwrap();
    assert!(log.starts_with("earlier\n"), "{log}");
    assert!(log.contains("recording to ") && log.contains("ljprof report "), "{log}");
}

test_on!([tarantool, luajit]: mistakes_get_a_line_each_and_the_defaults);
fn mistakes_get_a_line_each_and_the_defaults(host: &Host) {
    let outcome = busy(host).env("LJPROF_HZ", "fast").env("LJPROF_OUTPUT", "x").run();
    outcome.assert_said(&["LJPROF_HZ", "fast", "1 to 10000"]);
    outcome.assert_said(&["LJPROF_OUTPUT", "LJPROF_OUT,"]);
    assert_eq!((outcome.messages().len(), &*outcome.stdout), (4, "done\n"), "{outcome}");
    assert_ne!(outcome.capture().samples(), 0);
}
