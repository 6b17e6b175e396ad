//! A process that has been attached to is as one that was preloaded.

use std::fs;

use rustix::process::Signal;
use serde_json::Value;

use super::{attach, finish, script};
use crate::harness::nginx::Nginx;
use crate::harness::{Host, Launch, assert_near, is_emulated, product, repository, serving};

test_on!(main + musl: phases_get_their_shares);
fn phases_get_their_shares(host: &Host) {
    let workload = fs::read(repository("tests/workloads/cpu_split.lua")).unwrap();
    let process = script(host, "gated").file("script.lua", workload).arg("4").ready();
    process.ljprof(&["start", "--attach"]).run();
    fs::write(process.path("go"), "").unwrap();
    let outcome = process.wait();
    let (capture, phases) = (outcome.capture(), outcome.stdout.lines().skip(1));
    let (cpu, phases) =
        (capture.folded("cpu"), Vec::from_iter(phases.map(|it| Vec::from_iter(it.split(' ')))));
    let in_phase = |phase: &[&str]| {
        let frame = format!("{} (script.lua:{})", phase[0], phase[1]);
        cpu.sum(|stack| stack.frames.iter().any(|it| it.text == frame))
    };
    let in_phases: f64 = phases.iter().map(|phase| in_phase(phase)).sum();
    assert_eq!(phases.len(), 5, "{outcome}");
    for phase in &phases {
        assert_near(phase[0], 100.0 * in_phase(phase) / in_phases, phase[2].parse().unwrap(), 2.0);
    }
    let unknown = capture.json_report()["cpu"]["unknown_samples"].as_f64().unwrap();
    assert_near("unknown", 100.0 * unknown / capture.samples() as f64, 0.0, 1.0);
}

test_on!([tarantool] + extra_tarantool: older_fibers_have_labels_and_older_functions_names);
fn older_fibers_have_labels_and_older_functions_names(host: &Host) {
    let process = script(host, "service").ready();
    let record = |flags: &[&str]| {
        let command = ["record", "--attach", "--mode", "all", "--duration", "1500ms"];
        process.ljprof(&[&command, flags].concat()).run().capture()
    };
    let capture = record(&[]);
    let report = capture.json_with(&["--group-by", "fiber"]);
    assert_eq!(report["requests"][0]["labels"]["procedure"], "heavy", "{report:#}");
    assert!(report["groups"].to_string().contains("\"janitor\""), "{:#}", report["groups"]);
    assert_eq!(
        capture.json_with(&["--waits"])["waits"][0]["requests"][0]["labels"]["procedure"],
        "light"
    );
    assert!(capture.folded("alloc-bytes").sum(|stack| stack.has("light")) > 1e6);
    let (before, after) = (capture.folded("cpu"), record(&["--flush-traces"]).folded("cpu"));
    for (cpu, unknown_lines) in [(before, 100.0), (after, 0.0)] {
        let whole = cpu.sum(|stack| stack.has("grind"));
        assert!(whole > cpu.total() / 2.0, "{cpu}");
        let unknown = cpu.sum(|it| {
            it.has("grind") && it.frames.iter().any(|it| it.text.contains("lines unknown"))
        });
        assert_near("lines unknown", 100.0 * unknown / whole, unknown_lines, 10.0);
    }
}

test_on!([nginx]: workers_are_recorded_by_uri_and_so_are_their_successors);
fn workers_are_recorded_by_uri_and_so_are_their_successors(host: &Host) {
    let nginx = Nginx::start(host, "tests/hosts/lua/attach/handler.lua", "", Launch::bare);
    for _ in 0..2 {
        let recording = nginx
            .process
            .ljprof(&["record", "--attach", "--flush-traces", "--children", "--mode", "all"])
            .spawn();
        recording.wait_for_message("press Ctrl-C", 1);
        (0..40).for_each(|_| _ = nginx.get_path("/sum"));
        recording.signal(Signal::INT);
        let outcome = recording.wait();
        assert!(outcome.status.success() && outcome.stdout.contains("add_up"), "{outcome}");
        let report = product::ljprof(&["report", "--json", "--waits"]).arg(outcome.path("")).run();
        let report = serde_json::from_str::<Value>(&report.stdout).unwrap();
        assert!(report["vms"].as_array().unwrap().len() <= 2, "{:#}", report["vms"]);
        let waits = &report["waits"][0];
        assert_eq!(
            (&waits["requests"][0]["labels"]["uri"], &waits["count"]),
            (&"/sum".into(), &40.into())
        );

        let children = || {
            fs::read_to_string(format!("/proc/{0}/task/{0}/children", nginx.process.pid())).unwrap()
        };
        let old = children();
        nginx.process.signal(Signal::HUP);
        nginx
            .process
            .wait_until("a new worker", |_| !children().contains(&old) && !children().is_empty());
        nginx.get();
    }
}

test_on!([tarantool, luajit, musl]: the_host_may_take_sigprof_fork_and_exec);
fn the_host_may_take_sigprof_fork_and_exec(host: &Host) {
    let process = serving(host, "obey").bare().ready();
    // The FFI keeps this address, from before the attach.
    process.order(
        r#"ffi.cdef("void *signal(int, void *); int fork(void); int waitpid(int, int *, int); int execl(const char *, ...);")
        assert(C.signal)"#,
    );
    attach(&process);
    attach(&process);
    assert_eq!(process.status()["state"], "idle");
    process.ljprof(&["start", "--hz", "10000"]).run();
    process.order("assert(C.signal(27, nil) == nil) burn(0.2)");
    process.wait_for_count("samples", 40);
    process.order(
        r#"local child, status = C.fork(), ffi.new("int[1]", -1)
        if child == 0 then burn(0.1) C._exit(0) end
        C.waitpid(child, status, 0)
        assert(status[0] <= 0 and require("ljprof").status() and rawget(_G, "misc") == nil)"#,
    );
    process.send_order(r#"C.execl("/bin/sh", "sh", "-c", "i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done; echo alive", nil)"#);
    let outcome = process.wait();
    assert!(outcome.status.success() && outcome.stdout.ends_with("alive\n"), "{outcome}");
}

test_on!([luajit]: another_users_process_in_a_container);
fn another_users_process_in_a_container(host: &Host) {
    if !super::refusals::is_root() {
        return;
    }
    // It sees neither the library's folder, nor that of its copies.
    let folder = product::library().with_file_name("").display().to_string();
    let enter = format!(
        r#"chmod 755 .. && mount -t tmpfs none {folder} && mount -t tmpfs none /var/cache &&
        exec setpriv --reuid=65534 --regid=65534 --clear-groups "$@""#
    );
    let launch = script(host, "steady")
        .arg("trace")
        .through(["unshare", "--mount", "--net", "sh", "-c", &enter, "sh"]);
    let process = launch.ready();
    let outcome = process.ljprof(&["record", "--attach", "--duration", "300ms"]).run();
    assert!(outcome.capture().folded("cpu").sum(|stack| stack.has("run")) > 0.0, "{outcome}");
    assert!(
        fs::read_to_string(format!("/proc/{}/maps", process.pid()))
            .unwrap()
            .contains("memfd:libljprof")
    );
    finish(process);
}

/// It goes by the process's CPU time, most of which under emulation is at first our threads'.
fn burn() -> &'static str {
    if is_emulated() { "burn(2)" } else { "burn(0.2)" }
}

test_on!(main + musl: the_library_is_a_c_module);
fn the_library_is_a_c_module(host: &Host) {
    let library = host.library().display().to_string();
    for load in ["".into(), format!("kept = ffi.load({library:?})")] {
        let process = serving(host, "obey").bare().env("LJPROF_START", "").ready();
        if load.is_empty() {
            std::os::unix::fs::symlink(&library, process.path("ljprof.so")).unwrap();
        }
        process.order(&format!(r#"{load} require("ljprof").label("tenant", "acme")"#));
        assert_eq!(process.status()["state"], "idle");
        process.ljprof(&["start"]).run();
        process.order(burn());
        let cpu = process.finish_file("stop").folded_with(&["--label", "tenant=acme"]);
        assert!(cpu.sum(|stack| stack.has("burn")) > 100e3, "{cpu}");
    }
}

test_on!([luajit, musl]: a_preloaded_host_may_find_the_module_too);
fn a_preloaded_host_may_find_the_module_too(host: &Host) {
    let process =
        serving(host, "obey").file("ljprof.so", fs::read(host.library()).unwrap()).ready();
    process.order(r#"assert(require("ljprof").start()) assert(require("ljprof").stop())"#);
}

test_on!([luajit, musl]: a_process_that_has_another_copy_keeps_to_that);
fn a_process_that_has_another_copy_keeps_to_that(host: &Host) {
    let copy = fs::read(host.library()).unwrap();
    let process = serving(host, "obey").bare().file("ljprof.so", copy).ready();
    process.order(r#"require("ljprof")"#);
    process.ljprof(&["start", "--attach", "--flush-traces"]).run();
    process.order(burn());
    let cpu = process.finish_file("stop").folded("cpu");
    assert!(cpu.under("burn") > 100e3, "{cpu}");
    let names = fs::read_dir(format!("/proc/{}/task", process.pid())).unwrap().flatten();
    let names = names.filter_map(|it| fs::read_to_string(it.path().join("comm")).ok());
    assert_eq!(names.filter(|it| it == "ljprof-control\n").count(), 1);
}
