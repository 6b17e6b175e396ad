//! `ljprof report --jit` says why code is not compiled, and agrees with `jit.v`.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::harness::{Capture, Host};

const SCRIPT: &str = "tests/hosts/lua/uncompiled.lua";
const CLOSURE: &str = "uncompiled.lua:7: creating a closure (FNEW) cannot be compiled";

/// A part of `jit.v`'s text, and a part of ours for the same reason.
const SYNONYMS: [(&str, &str); 14] = [
    ("bytecode 51", "(FNEW)"),
    ("bytecode FNEW", "(FNEW)"),
    ("bytecode 71", "(VARG)"),
    ("bytecode VARG", "(VARG)"),
    ("bytecode 50", "(UCLO)"),
    ("bytecode UCLO", "(UCLO)"),
    ("blacklisted", "(blacklisted)"),
    ("JIT compilation disabled", "switched off"),
    ("bad argument type", "wrong type"),
    ("unsupported C function type", "FFI call of this type"),
    ("leaving loop", "the loop ended"),
    ("inner loop", "an inner loop"),
    ("unroll limit", "unrolled too often"),
    ("return to lower frame", "a return to this kind of caller"),
];

pub fn jit(capture: &Capture) -> Value {
    let report = capture.ljprof(&["report", "--jit", "--json"]).stdout;
    serde_json::from_str::<Value>(&report).unwrap()["jit"].take()
}

/// The lines under a function's name in the part of the screen that gives reasons.
pub fn explanation(capture: &Capture, function: &str) -> String {
    let screen = capture.ljprof(&["report", "--jit", "--top", "20"]).stdout;
    let lines = screen.lines().skip_while(|line| !line.starts_with(&format!("  {function} (")));
    let lines: Vec<_> = lines.skip(1).take_while(|line| line.starts_with("    ")).collect();
    assert!(!lines.is_empty(), "{function} is not explained:\n{screen}");
    lines.join("\n")
}

test_on!(with_jit: a_loop_that_is_not_compiled_is_named_with_its_line_and_reason);
fn a_loop_that_is_not_compiled_is_named_with_its_line_and_reason(host: &Host) {
    let capture = host.script(SCRIPT).run().capture();
    for (function, reason) in [
        ("with_closure", CLOSURE),
        ("with_varargs", "uncompiled.lua:45: this use of ... (VARG) cannot be compiled"),
        ("switched_off", "uncompiled.lua:28: the JIT is switched off for this function"),
        ("with_pattern", "uncompiled.lua:63: calls string.gsub [builtin], which runs outside"),
    ] {
        let explanation = explanation(&capture, function);
        assert!(explanation.contains(reason), "{function}:\n{explanation}");
    }

    let jit = jit(&capture);
    let compiled_share = |name: &str| {
        let mut functions = jit["functions"].as_array().unwrap().iter();
        let function = functions.find(|function| function["name"] == name).expect(name);
        let [compiled, interpreted] =
            ["compiled_us", "interpreted_us"].map(|key| function[key].as_f64().unwrap());
        compiled / (compiled + interpreted)
    };
    assert!(compiled_share("compiled") > 0.9, "{jit:#}");
    assert_eq!([compiled_share("with_closure"), compiled_share("switched_off")], [0.0; 2]);
    let mut traces = jit["traces"].as_array().unwrap().iter();
    assert!(traces.any(|t| t["line"] == 22 && t["functions"][0]["name"] == "compiled"), "{jit:#}");
}

test_on!(main + conda_luajit + no_gc64 + dual_number: aborts_are_those_that_jit_v_prints);
fn aborts_are_those_that_jit_v_prints(host: &Host) {
    let outcome = host.script(SCRIPT).arg("verbose").run();
    let line = |text: &str| {
        let (_, place) = text.rsplit_once("uncompiled.lua:")?;
        place.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u64>().ok()
    };
    let mut due = BTreeMap::new();
    let verbose = std::fs::read_to_string(outcome.path("verbose.txt")).unwrap();
    // `[TRACE --- START -- REASON at END]`, without an end that is on the line of the start.
    for abort in verbose.lines().filter(|line| line.starts_with("[TRACE --- ")) {
        let (start, rest) = abort.split_once(" -- ").expect(abort);
        let (_, ours) = SYNONYMS.iter().find(|(theirs, _)| rest.contains(theirs)).expect(abort);
        if let Some(start) = line(start) {
            *due.entry((start, line(rest).unwrap_or(start), *ours)).or_insert(0) += 1;
        }
    }

    // Some versions give a builtin's name in place of the line that calls it.
    let names_builtins = verbose.contains(" at math.floor");
    let (jit, mut reported) = (jit(&outcome.capture()), BTreeMap::new());
    for abort in jit["aborts"].as_array().unwrap() {
        let starts = abort["starts"].as_array().unwrap().iter();
        for start in starts.filter(|start| start["file"] == "uncompiled.lua") {
            let reason = abort["reason"].as_str().unwrap();
            let (_, ours) = SYNONYMS.iter().find(|(_, ours)| reason.contains(ours)).expect(reason);
            let [from, to] = [start, abort].map(|place| place["line"].as_u64().unwrap());
            let to = if names_builtins && abort["builtin"].is_string() { from } else { to };
            *reported.entry((from, to, *ours)).or_insert(0) += start["count"].as_u64().unwrap();
        }
    }
    assert!(due.values().sum::<u64>() > 50, "{verbose}");
    assert_eq!(reported, due);
}

test_on!([tarantool, luajit]: aborts_older_than_the_recording_are_reported);
fn aborts_older_than_the_recording_are_reported(host: &Host) {
    let script = "
        local function churn(t) for i = 1, 2e6 do t[1] = function() return i end end end
        churn({})
        assert(require('ljprof').start())
        churn({})";
    let launch =
        host.command().file("late.lua", script).arg("late.lua").env("LJPROF_START", "manual");
    let capture = launch.run().capture();
    assert!(explanation(&capture, "churn").contains("late.lua:2: creating a closure"));
    let screen = capture.ljprof(&["report", "--jit"]).stdout;
    assert!(screen.contains("counting those before the recording"), "{screen}");
}
