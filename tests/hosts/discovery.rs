//! A LuaJIT is found however it was linked or loaded, or the cause is named.

use ljprof_core::event::Event;

use crate::doctor::{STATIC_LUAJIT, assert_diagnosed};
use crate::harness::{Host, Launch, Outcome, assert_near, cc, hosts};

#[track_caller]
fn assert_profiled(outcome: &Outcome) {
    let capture = outcome.capture();
    capture.assert_complete();
    for metric in ["cpu", "alloc-bytes"] {
        let folded = capture.folded(metric);
        assert!(folded.under("spin") > 0.5 * folded.total(), "{folded}");
        assert!(folded.under("tostring") > 0.0, "{folded}");
    }
}

fn with_own_libraries(flag: &str) -> Launch {
    let name = format!("own_libraries{flag}");
    let archive = hosts::newest_archive();
    let host =
        cc::compile("own_libraries", &name, &[flag, archive.to_str().unwrap(), "-lm", "-ldl"]);
    assert!(!Launch::new("nm").bare().arg(&host).run().stdout.contains("luaL_openlibs"));
    Launch::new(host)
}

#[test]
fn a_static_host_needs_only_the_base_library() {
    for (flag, has_traces) in [("-DWITH_BASE", false), ("-DWITH_JIT", true)] {
        let outcome = with_own_libraries(flag).run();
        assert_eq!(outcome.stdout, "done\n");
        assert_profiled(&outcome);
        let report = outcome.capture().json_report();
        assert!(report["vms"][0]["version"].as_str().unwrap().starts_with("LuaJIT 2.1"));
        let frames = outcome.capture().folded_with(&["--frames", "all"]).to_string();
        assert_eq!(frames.contains("[trace "), has_traces, "{frames}");
        assert!(!frames.contains("lines unknown"), "{frames}");
    }
}

#[test]
fn a_stripped_host_is_found_through_its_debug_file() {
    let whole =
        cc::compile("own_libraries", "to_strip", &[&["-DWITH_JIT"][..], &STATIC_LUAJIT].concat());
    let split = format!(
        "mkdir .debug && objcopy --only-keep-debug {0} .debug/host.dbg && \
         objcopy --strip-all --add-gnu-debuglink=.debug/host.dbg {0} host && exec ./host",
        whole.display()
    );
    assert_profiled(&Launch::new("sh").args(["-c", &split]).run());
}

#[test]
fn a_library_with_no_start_up_code_is_found() {
    // Under another name, its start-up code finds no such function, as if it never asked.
    let mut library = std::fs::read("/usr/lib/x86_64-linux-gnu/libluajit-5.1.so.2").unwrap();
    let name = b"__gmon_start__\0";
    let at = library.windows(name.len()).position(|window| window == name).unwrap();
    library[at] = b'x';
    assert_profiled(&loading("dlopen", "./bare.so").file("bare.so", library).run());
}

fn loading(way: &str, library: &str) -> Launch {
    Launch::new(cc::program("loading_host", &["-ldl"])).arg(way).arg(library)
}

#[test]
fn another_namespace_is_named_as_the_cause() {
    let launch = loading("dlmopen", "libluajit-5.1.so.2");
    launch.run().assert_said(&["libluajit-5.1.so.2", "with dlmopen"]);
    assert_diagnosed(launch, "with dlmopen", "load it with dlopen");
}

test_on!([luajit, tarantool]: a_thread_with_no_samples_is_named);
fn a_thread_with_no_samples_is_named(host: &Host) {
    let script = |blocks: &str| host.script("tests/hosts/lua/raw_block.lua").arg(blocks);
    let warning = |outcome: &Outcome| {
        let report = outcome.capture().json_report();
        let mut warnings = report["warnings"].as_array().unwrap().iter();
        Some(warnings.find(|it| it["code"] == "unsampled-threads")?["message"].as_str()?.to_owned())
    };
    assert_eq!(warning(&script("0").run()), None);

    let outcome = script("1").run();
    let thread = format!("thread {} (", outcome.pid);
    outcome.assert_said(&[&thread, "gets no samples"]);
    assert!(warning(&outcome).is_some_and(|message| message.contains(&thread)), "{outcome}");
    let nanos = outcome.capture().events().into_iter().map(|event| match event {
        Event::Unsampled { nanos, .. } => nanos as f64,
        _ => 0.0,
    });
    assert_near("seconds with no samples", nanos.sum::<f64>() / 1e9, 0.3, 0.2);

    let strict = script("1").through_ljprof_run(&["--strict"]).outcome();
    assert!(!strict.status.success() && strict.stderr.contains("got no samples"), "{strict}");
    let doctor = crate::doctor::doctor(script("1"), &[]).outcome();
    assert!(doctor.status.code() == Some(1) && doctor.stdout.contains("did not reach"), "{doctor}");
}
