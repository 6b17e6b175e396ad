//! `ljprof run`.

use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;

use crate::harness::{Host, Launch, product};

const SCRIPT: &str = "tests/hosts/lua/busy.lua";

fn shell(flags: &[&str], script: &str) -> Launch {
    Launch::new("sh").args(["-c", script]).through_ljprof_run(flags)
}

test_on!([tarantool, luajit]: it_records_and_says_how_to_read);
fn it_records_and_says_how_to_read(host: &Host) {
    let flags = ["--strict", "-o", "my app.ljprof", "--mode", "cpu"];
    let outcome = host.script(SCRIPT).through_ljprof_run(&flags).run();
    assert_eq!(outcome.stdout, "done\n");
    assert_eq!(
        outcome.messages(),
        ["wrote 'my app.ljprof'", "read it with: ljprof report 'my app.ljprof'"]
    );
    let capture = outcome.capture_at("my app.ljprof");
    assert!(capture.samples() > 0 && capture.allocations() == 0);
}

test_on!([tarantool]: the_example_is_explained);
fn the_example_is_explained(host: &Host) {
    let outcome = host.script("examples/shop.lua").through_ljprof_run(&["--strict"]).run();
    let capture = outcome.capture();
    let (cpu, retained) = (capture.folded("cpu"), capture.folded("retained-bytes"));
    assert!(cpu.under("sign") > 0.05 * cpu.total(), "{cpu}");
    assert!(retained.under("audit") > 0.5 * retained.total(), "{retained}");
}

test_on!([luajit]: it_lists_the_captures_of_children);
fn it_lists_the_captures_of_children(host: &Host) {
    let twice = host.script(SCRIPT).through(["sh", "-c", r#""$@" && "$@""#, "sh"]);
    let outcome = twice.through_ljprof_run(&["--strict"]).run();
    let captures = outcome.captures();
    assert_eq!(captures.len(), 2, "{outcome}");
    for capture in captures {
        let name = capture.path.file_name().unwrap().to_str().unwrap();
        outcome.assert_said(&["read them with: ljprof report ", name]);
    }
}

test_on!([luajit]: strict_fails_on_an_empty_capture);
fn strict_fails_on_an_empty_capture(host: &Host) {
    let idle = host.command().args(["-e", "return"]).env("LJPROF", "mem");
    let idle = idle.env("LJPROF_MEM_INTERVAL", "1TiB");
    for (flags, code) in [(&[][..], 0), (&["--strict"], 1)] {
        let outcome = idle.clone().through_ljprof_run(flags).outcome();
        assert_eq!(outcome.status.code(), Some(code), "{outcome}");
        outcome.assert_said(&["no sample and no allocation"]);
    }
}

test_on!([luajit]: strict_fails_on_a_cut_capture);
fn strict_fails_on_a_cut_capture(host: &Host) {
    let cut = host.script(SCRIPT).through(["sh", "-c", r#""$@" && truncate -s -1 out"#, "sh"]);
    let outcome = cut.through_ljprof_run(&["--strict", "-o", "out"]).outcome();
    assert_eq!(outcome.status.code(), Some(1), "{outcome}");
    outcome.assert_said(&["wrote out, but", "cut short"]);
}

#[test]
fn it_says_why_nothing_was_recorded() {
    for (flags, reason, code) in [
        (&[][..], "sh started no LuaJIT", 0),
        (&["--strict"], "sh started no LuaJIT", 1),
        (&["--mode", "off"], "LJPROF is off", 0),
    ] {
        let outcome = shell(flags, "true").outcome();
        assert_eq!(outcome.status.code(), Some(code), "{outcome}");
        outcome.assert_said(&["nothing was recorded", reason]);
    }
}

test_on!([luajit]: it_says_when_no_recording_was_started);
fn it_says_when_no_recording_was_started(host: &Host) {
    let outcome = host.script(SCRIPT).through_ljprof_run(&["--start", "manual"]).run();
    outcome.assert_said(&["nothing was recorded", "no recording was started"]);
}

#[test]
fn it_ends_as_its_command_did() {
    assert_eq!(shell(&["--strict"], "exit 42").outcome().status.code(), Some(42));
    for signal in [libc::SIGTERM, libc::SIGKILL, libc::SIGPIPE] {
        let outcome = shell(&[], &format!("kill -{signal} $$")).outcome();
        assert_eq!(outcome.status.signal(), Some(signal), "{outcome}");
    }
}

#[test]
fn it_forwards_signals() {
    let toggle = libc::SIGRTMIN() + 4;
    let script = format!(
        "trap 'echo hup' HUP; trap 'echo toggle' {toggle}; trap 'exit 5' TERM
        echo ready; while :; do sleep 0.05; done"
    );
    let process = shell(&[], &script).spawn();
    process.wait_until("the traps", |process| process.stdout() == "ready\n");
    process.signal(Signal::HUP);
    process.wait_until("SIGHUP", |process| process.stdout() == "ready\nhup\n");
    Launch::new("sh").bare().args(["-c", &format!("kill -{toggle} {}", process.pid())]).run();
    process.wait_until("the toggle", |process| process.stdout() == "ready\nhup\ntoggle\n");
    process.signal(Signal::TERM);
    assert_eq!(process.wait().status.code(), Some(5));
}

#[test]
fn an_ignored_signal_stays_ignored() {
    let outcome = shell(&[], "kill -HUP $$; echo alive").through(["nohup"]).run();
    assert_eq!(outcome.stdout, "alive\n");
}

#[test]
fn it_adds_to_ld_preload() {
    let outcome = shell(&[], "echo $LD_PRELOAD").env("LD_PRELOAD", "libm.so.6").run();
    assert_eq!(
        outcome.stdout,
        format!("libm.so.6:{}", product::ljprof(&["lib-path"]).run().stdout)
    );
}

#[test]
fn each_flag_sets_its_variable() {
    let cases = [
        ("--mode", "LJPROF", "cpu"),
        ("--hz", "LJPROF_HZ", "50"),
        ("--mem-interval", "LJPROF_MEM_INTERVAL", "all"),
        ("--duration", "LJPROF_DURATION", "30s"),
        ("--rotate", "LJPROF_ROTATE", "5m"),
        ("--max-disk", "LJPROF_MAX_DISK", "1M"),
        ("--start", "LJPROF_START", "manual"),
        ("--signal", "LJPROF_SIGNAL", "USR2"),
        ("--children", "LJPROF_CHILDREN", "fork"),
        ("--modules", "LJPROF_MODULES", "off"),
        ("--log", "LJPROF_LOG", "off"),
    ];
    for (flag, variable, value) in cases {
        let outcome = shell(&[flag, value], &format!("echo ${variable}")).env(variable, "1").run();
        assert_eq!(outcome.stdout.trim(), value, "{flag}");
    }
}

#[test]
fn paths_are_fixed_before_the_command_changes_folder() {
    let outcome =
        shell(&["-o", "%p.out", "--log-file", "log"], "echo $LJPROF_OUT $LJPROF_LOG_FILE")
            .file("100%/.keep", "")
            .through(["env", "--chdir", "100%"])
            .run();
    let [out, log] = ["100%%/%p.out", "100%/log"].map(|path| outcome.path(path));
    assert_eq!(outcome.stdout, format!("{} {}\n", out.display(), log.display()));
}

#[test]
fn another_user_can_add_to_the_manifest_but_not_find_or_read_it() {
    let script = r#"stat -c %a "$LJPROF_MANIFEST" "${LJPROF_MANIFEST%/*}""#;
    let outcome = shell(&[], script).env("TMPDIR", ".").run();
    assert_eq!(outcome.stdout, "622\n711\n");
    assert_eq!(outcome.files_in(""), [""; 0], "the manifest is left behind");
}

#[test]
fn mistakes_are_named() {
    for (arguments, code, cause) in [
        (&["run", "--hz", "0", "--", "true"][..], 2, "from 1 to 10000"),
        (&["run", "-o", "%x", "--", "true"], 2, "%e, %p"),
        (&["run"], 2, "<COMMAND>"),
        (&["run", "--", "no-such-program"], 1, "cannot run no-such-program: No such file"),
    ] {
        let outcome = product::ljprof(arguments).outcome();
        assert_eq!(outcome.status.code(), Some(code), "{outcome}");
        assert!(outcome.stderr.contains(cause), "{outcome}");
    }
}
