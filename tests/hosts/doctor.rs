//! `ljprof doctor`, and the same diagnosis in a line from `ljprof run`.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::Signal;

use crate::control_access::is_allowed;
use crate::harness::nginx::Nginx;
use crate::harness::{Host, Launch, Outcome, cc, hosts, product, serving};

const SCRIPT: &str = "tests/hosts/lua/busy.lua";
pub const STATIC_LUAJIT: [&str; 3] = ["-l:libluajit-5.1.a", "-lm", "-ldl"];

/// With no limit that a test could reach, unless `flags` has one.
pub fn doctor(launch: Launch, flags: &[&str]) -> Launch {
    let limit = if flags.contains(&"--duration") { &[][..] } else { &["--duration", "1h"] };
    let launch = launch.bare().through(["--"]).through(flags).through(limit);
    launch.through(["doctor"]).through([product::executable()])
}

#[track_caller]
fn assert_line(outcome: &Outcome, pieces: &[&str]) {
    let matches = |line: &str| pieces.iter().all(|piece| line.contains(piece));
    assert!(outcome.stdout.lines().any(matches), "no line holds {pieces:?}\n{outcome}");
}

/// Both commands must give the cause and the remedy.
#[track_caller]
pub fn assert_diagnosed(launch: Launch, cause: &str, remedy: &str) {
    let outcome = doctor(launch.clone(), &[]).outcome();
    assert_eq!(outcome.status.code(), Some(1), "{outcome}");
    assert_line(&outcome, &["FAIL", cause]);
    assert_line(&outcome, &["to fix:", remedy]);
    launch.through_ljprof_run(&["--log", "off"]).outcome().assert_said(&[cause, remedy]);
}

fn plain_host(output: &str, flags: &[&str]) -> PathBuf {
    cc::compile("plain_host", output, &[flags, &STATIC_LUAJIT].concat())
}

fn is_running(pid: &str) -> bool {
    Path::new("/proc").join(pid.trim()).exists()
}

#[test]
fn it_tells_each_luajit_apart() {
    let unstripped = Launch::new(plain_host("unstripped_host", &[]));
    for (launch, place, gc64) in [
        (hosts::tarantool().script(SCRIPT), "/usr/bin/tarantool, found through .dynsym", "no"),
        (hosts::lupa().script(SCRIPT), "lupa/luajit21.", "yes"),
        (unstripped, "unstripped_host, found through .symtab", "yes"),
    ] {
        let outcome = doctor(launch, &[]).run();
        assert_line(&outcome, &["ok", "LuaJIT 2.1", place]);
        assert_line(&outcome, &[&format!("GC64: {gc64}; JIT compiler: yes")]);
        assert_line(&outcome, &["ok", "stacks agree"]);
        assert_line(&outcome, &["ok", "output", "can write to"]);
    }
}

test_on!([luajit]: it_measures_the_timer);
fn it_measures_the_timer(host: &Host) {
    let launch = doctor(host.script(SCRIPT).arg("0.5"), &["--hz", "5000"]);
    let outcome = launch.through([cc::program("refuse_perf", &[])]).run();
    let rate_before = |words: &str| -> f64 {
        let before = outcome.stdout.split_once(words).unwrap_or_else(|| panic!("{outcome}")).0;
        before.rsplit(' ').next().unwrap().parse().unwrap()
    };
    assert_line(&outcome, &["note", "timer_create: 5000 Hz asked for"]);
    assert_line(&outcome, &["allow perf_event_open"]);
    let (measured, tick) = (rate_before(" Hz measured"), rate_before(" Hz, and times"));
    assert!(0.0 < measured && measured < 1.2 * tick && tick <= 1000.0, "{outcome}");
}

test_on!([luajit]: a_command_that_exits_at_once_is_checked_and_nothing_is_left);
fn a_command_that_exits_at_once_is_checked_and_nothing_is_left(host: &Host) {
    let launch = host.command().args(["-e", "error('no config')"]).file("app.ljprof", "mine");
    let launch = launch.env("LJPROF_OUT", "app.ljprof").env("LJPROF_START", "manual");
    let outcome = doctor(launch.env("TMPDIR", "."), &[]).run();
    assert_line(&outcome, &["it failed (exit status: 1)"]);
    assert_line(&outcome, &["| ", "no config"]);
    assert_line(&outcome, &["timer", "997 Hz asked for", "Hz expected"]);
    assert_eq!(outcome.files_in(""), ["app.ljprof"]);
    assert_eq!(fs::read(outcome.path("app.ljprof")).unwrap(), b"mine");
}

test_on!([tarantool]: a_daemon_is_ended_and_a_bystander_is_not);
fn a_daemon_is_ended_and_a_bystander_is_not(host: &Host) {
    let daemon = ["sh", "-c", r#"setsid "$@" >ready & echo $! >daemon"#, "sh"];
    let beside = ["sh", "-c", r#"sleep 170 & echo $! >bystander; exec "$@""#, "sh"];
    let process = doctor(serving(host, "spin").through(daemon), &[]).through(beside).spawn();
    let read = |name| fs::read_to_string(process.path(name)).unwrap_or_default();
    process.wait_until("the daemon", |_| read("ready") == "ready\n" && !read("daemon").is_empty());
    process.signal(Signal::INT);
    process.wait_until("the findings", |process| process.stdout().contains("can profile"));
    assert!(!is_running(&read("daemon")) && is_running(&read("bystander")));
    let outcome = process.wait();
    assert_line(&outcome, &["timer", "Hz asked for"]);
    assert_eq!(outcome.files_in(""), ["bystander", "daemon", "ready", "serving.lua"]);
}

#[test]
fn a_command_that_never_exits_is_ended_even_if_it_ignores_sigterm() {
    let deaf = Launch::new("env").args(["--ignore-signal=TERM", "sleep", "170"]);
    let outcome = doctor(deaf, &["--duration", "500ms"]).outcome();
    assert_line(&outcome, &["it was still running, and has been ended"]);
    assert!(!outcome.stdout.contains("cannot be ended"), "{outcome}");
}

test_on!([nginx]: the_folder_is_checked_for_the_user_of_the_workers);
fn the_folder_is_checked_for_the_user_of_the_workers(host: &Host) {
    if !is_allowed(&["setpriv", "--reuid=4001"]) {
        return;
    }
    let nginx = Nginx::start(host, "tests/hosts/lua/life/request.lua", "", |launch| {
        doctor(launch, &[]).through(["sh", "-c", r#"chmod 755 . .. && exec "$@""#, "sh"])
    });
    assert!(nginx.get().contains("worker "));
    nginx.process.signal(Signal::INT);
    let outcome = nginx.process.wait();
    assert_line(&outcome, &["ok", "user 0 can write to"]);
    assert_line(&outcome, &["FAIL", "user 65534 cannot write to", "Permission denied"]);
}

test_on!([luajit]: a_missing_folder_is_named);
fn a_missing_folder_is_named(host: &Host) {
    let launch = host.script(SCRIPT).env("LJPROF_OUT", "missing/");
    assert_diagnosed(launch, "missing: No such file", "a folder that exists");
}

#[test]
fn no_luajit() {
    assert_diagnosed(Launch::new("true"), "true started no LuaJIT", "name the program");
}

test_on!([tarantool]: a_luajit_that_is_never_used);
fn a_luajit_that_is_never_used(host: &Host) {
    let launch = host.command().arg("--help");
    assert_diagnosed(launch, "holds LuaJIT, but no Lua code was loaded", "give the program");
}

test_on!([puc_lua]: another_lua);
fn another_lua(host: &Host) {
    assert_diagnosed(host.command().arg("-v"), "lua5.1 holds PUC Lua", "with `luajit`");
}

#[test]
fn hidden_symbols_and_their_remedy() {
    let stripped = Launch::new(plain_host("stripped_host", &["-s"]));
    assert_diagnosed(stripped, "stripped_host holds a LuaJIT whose symbols are hidden", "-Wl,-E");
    let few = ["-s", "-Wl,--export-dynamic-symbol=lua_gettop,--export-dynamic-symbol=luaJIT_*"];
    assert_diagnosed(Launch::new(plain_host("shy_host", &few)), "hides the symbol luaL_", "-Wl,-E");
    doctor(Launch::new(plain_host("exporting_host", &["-s", "-Wl,-E"])), &[]).run();
}

#[test]
fn a_static_program() {
    let launch = Launch::new(plain_host("static_host", &["-static"]));
    assert_diagnosed(launch.clone(), "static_host is statically linked", "without `-static`");
    assert_diagnosed(launch.through(["nice"]), "static_host is statically linked", "-static");
}

test_on!([luajit]: a_setuid_program);
fn a_setuid_program(host: &Host) {
    if is_allowed(&["setpriv", "--reuid=4001"]) {
        let script = r#"cp "$0" setuid && chown 4001 setuid && chmod 4755 setuid"#;
        let copy = Launch::new("sh").bare().args(["-c", script]).arg(&host.program).run();
        let launch = Launch::new(copy.path("setuid")).arg("-v");
        assert_diagnosed(launch, "setuid is setuid", "a plain copy");
    }
    assert_diagnosed(Launch::new("chage").arg("--help"), "chage is setgid", "a plain copy");
}

#[test]
fn another_architecture() {
    let program = cc::program("foreign", &["-m32", "-nostdlib", "-static"]);
    assert_diagnosed(Launch::new(program), "another architecture (386, 32-bit)", "x86-64");
}

#[test]
fn a_program_for_musl() {
    let program = plain_host("musl_host", &["-Wl,--dynamic-linker=/missing/ld-musl-x86_64.so.1"]);
    assert_diagnosed(Launch::new("nice").arg(program), "musl_host uses musl", "tarball for musl");
}

test_on!([luajit]: a_policy_against_changing_code);
fn a_policy_against_changing_code(host: &Host) {
    let launch = host.command().args(["-joff", "-e", "print('ran')"]);
    let launch = launch.through([cc::program("refuse_new_code", &[])]);
    let outcome = launch.run();
    assert_eq!((&*outcome.stdout, outcome.messages().len()), ("ran\n", 1), "{outcome}");
    assert_diagnosed(launch, "its code cannot be changed", "MemoryDenyWriteExecute=");
}

test_on!([luajit]: a_wrapper_that_clears_the_environment);
fn a_wrapper_that_clears_the_environment(host: &Host) {
    let remedy = "put `ljprof run --` directly before /usr/bin/luajit";
    assert_diagnosed(
        host.script(SCRIPT).through(["env", "-i"]),
        "env clears the environment",
        remedy,
    );
    let script = "#!/bin/sh\nLUA=luajit\nunset LD_PRELOAD\n$LUA -e 'x = 1'\n";
    let launch = Launch::new("sh").arg("start").file("start", script);
    assert_diagnosed(launch, "sh clears the environment", remedy);
}
