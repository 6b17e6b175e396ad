//! Each `jit.opt` hint is applied, and must cure what it was given for.

use serde_json::Value;

use crate::harness::Host;
use crate::jit_report::jit;

/// The arguments of the `jit.opt.start` in a hint.
pub fn settings(hint: &Value) -> Vec<String> {
    let call = hint.as_str().unwrap().split_once("jit.opt.start(").map_or("", |(_, call)| call);
    call.split('\'').skip(1).step_by(2).map(String::from).collect()
}

fn abort(host: &Host, program: &str, settings: &[String], reason: &str) -> Option<Value> {
    let launch = host.script("tests/hosts/lua/jit/limits.lua").arg(program).args(settings);
    let jit = jit(&launch.run().capture());
    let is_it = |abort: &&Value| abort["reason"].as_str().unwrap().contains(reason);
    jit["aborts"].as_array().unwrap().iter().find(is_it).cloned()
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(String::from).collect()
}

fn assert_cured(host: &Host, program: &str, given: &str, reason: &str) {
    let hint = abort(host, program, &words(given), reason).expect(program)["hint"].take();
    let raised = settings(&hint);
    assert_eq!(raised.len(), 1, "{program}: {hint}");
    assert_eq!(abort(host, program, &raised, reason), None, "{program}: {hint}");
}

test_on!(main: a_raised_limit_cures_its_abort);
fn a_raised_limit_cures_its_abort(host: &Host) {
    for (program, given, reason) in [
        ("instructions", "", "(maxrecord)"),
        ("some_exits", "maxsnap=90", "(maxsnap)"),
        ("code", "sizemcode=4", "machine code would be too long"),
        ("tail_calls", "", "(loopunroll)"),
    ] {
        assert_cured(host, program, given, reason);
    }
}

// Older LuaJITs, such as Tarantool 2.6's, take this limit and never check it.
test_on!([luajit, luajit2, newest]: too_many_constants_are_cured_by_their_own_limit);
fn too_many_constants_are_cured_by_their_own_limit(host: &Host) {
    assert_cured(host, "constants", "", "(maxirconst)");
}

test_on!(main: no_limit_is_offered_that_cannot_help);
fn no_limit_is_offered_that_cannot_help(host: &Host) {
    for (given, reason) in [("", "(maxsnap)"), ("maxsnap=2000", "over 511 exits")] {
        let abort = abort(host, "many_exits", &words(given), reason).expect(reason);
        assert!(settings(&abort["hint"]).is_empty(), "{abort}");
    }
}

test_on!([luajit, newest]: keys_kept_apart_compile);
fn keys_kept_apart_compile(host: &Host) {
    let mixed = abort(host, "mixed_keys", &[], "sparse and dense").unwrap();
    assert!(mixed["hint"].as_str().unwrap().contains("a table that holds no array"), "{mixed}");
    assert_eq!(abort(host, "keys_apart", &[], "sparse and dense"), None);
}
