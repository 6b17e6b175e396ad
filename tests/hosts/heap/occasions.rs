//! Snapshots that the host brings on itself.

use std::path::PathBuf;

use super::{MIB, json, script};
use crate::harness::{Host, Outcome, assert_near};

fn snapshots(outcome: &Outcome) -> Vec<PathBuf> {
    let names = outcome.files_in("").into_iter().filter(|name| name.ends_with(".ljheap"));
    names.map(|name| outcome.path(name)).collect()
}

fn hoard(file: &std::path::Path) -> f64 {
    json(file, &["--focus", "app.hoard"])["held_bytes"].as_f64().unwrap() / MIB
}

test_on!(main + no_gc64: a_program_takes_its_own_snapshots);
fn a_program_takes_its_own_snapshots(host: &Host) {
    let code = r#"
        local ljprof = require("ljprof")
        print(ljprof.snapshot("missing/folder.ljheap"))
        assert(ljprof.snapshot("named.ljheap", { wait = true }):find("named.ljheap$"))
        assert(io.open("named.ljheap"):seek("end") > 1000)
        print(ljprof.snapshot())
        package.loaded.app = nil
        collectgarbage()"#;
    let outcome = script(host, "grows").args(["10", code]).env("LJPROF_START", "manual").run();
    assert!(outcome.stdout.contains("folder.ljheap: No such file"), "{outcome}");
    let files = snapshots(&outcome);
    assert_eq!(files.len(), 2, "{outcome}");
    files.iter().for_each(|file| assert_near("the hoard", hoard(file), 10.0, 0.01));
}

test_on!([luajit]: the_host_sees_no_child_signal_or_descriptor);
fn the_host_sees_no_child_signal_or_descriptor(host: &Host) {
    let code = r#"
        local ffi = require("ffi")
        ffi.cdef("int waitpid(int, int *, int); int dup(int); int close(int); void *signal(int, void *);")
        local function next_descriptor() local it = ffi.C.dup(0) ffi.C.close(it) return it end
        local before, SIGCHLD, WNOHANG = next_descriptor(), 17, 1
        ffi.cdef("void abort(void);")
        ffi.C.signal(SIGCHLD, ffi.C.abort)
        for number = 1, 10 do
          assert(require("ljprof").snapshot(number .. ".ljheap"))
          for _ = 1, 5000 do
            assert(ffi.C.waitpid(-1, nil, WNOHANG) == -1 and next_descriptor() == before)
          end
        end"#;
    let outcome = script(host, "grows").args(["10", code]).env("LJPROF_START", "manual").run();
    assert_eq!(snapshots(&outcome).len(), 10, "{outcome}");
}

test_on!(main + no_gc64: a_heap_that_passes_the_limit_gets_one_snapshot);
fn a_heap_that_passes_the_limit_gets_one_snapshot(host: &Host) {
    for (start, mode) in [("now", "cpu,mem"), ("now", "cpu"), ("manual", "cpu,mem")] {
        let launch = |size| {
            let launch = script(host, "grows").arg(size).env("LJPROF_HEAP_ABOVE", "40M");
            launch.env("LJPROF_START", start).env("LJPROF", mode)
        };
        assert_eq!(snapshots(&launch("5").run()).len(), 0);
        let outcome = launch("100").run();
        let files = snapshots(&outcome);
        assert_eq!(files.len(), 1, "{start} {mode}: {outcome}");
        assert!(hoard(&files[0]) > 20.0);
        outcome.assert_said(&["ljprof report", ".ljheap"]);
    }
}

test_on!([tarantool, luajit, no_gc64]: a_vm_that_runs_out_of_memory_gets_one);
fn a_vm_that_runs_out_of_memory_gets_one(host: &Host) {
    let launch = script(host, "grows")
        .arg("5000")
        .env("LJPROF_HEAP_ABOVE", "100G")
        .env("MALLOC_ARENA_MAX", "1");
    let outcome = launch.through(["prlimit", "--as=1000000000"]).outcome();
    let files = snapshots(&outcome);
    // Tarantool ends at such an error in compiled code.
    let has_run_out = outcome.stdout == "false\n" || outcome.stderr.contains("not enough memory");
    assert!(has_run_out && files.len() == 1, "{outcome}");
    assert!(hoard(&files[0]) > 100.0);
}
