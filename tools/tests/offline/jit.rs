use ljprof_core::event::{Event, Marker, Role, VmState};
use serde_json::json;

use crate::support::*;

const CLOSURE: &str = "creating a closure (FNEW) cannot be compiled";
const BLACKLISTED: &str = "the compiler has given up on this code (blacklisted)";
const LOOP_ENDED: &str = "the loop ended while it was being recorded";

fn abort(capture: &mut Capture, start: Call, calls: &[Call], reason: &str, count: u32) {
    let (start, stack) = (capture.stack(&[start]), capture.stack(calls));
    capture.events.push(Event::TraceAborted { vm: VM, start, stack, reason: text(reason), count });
}

fn compiled(name: &str, line: u32) -> Call {
    (lua(name, line).0, line + 1, Role::Compiled)
}

fn screen(options: &str, capture: &Capture) -> String {
    ljprof(&format!("report --jit {options}"), &capture.complete()).succeeded()
}

#[test]
fn time_is_divided_by_how_the_code_ran() {
    let (f, helper) = (|| lua("f", 1), || native("lj_str_new", Role::Plumbing));
    let mut capture = Capture::new();
    capture.samples(
        1,
        VmState::Trace,
        &[compiled("f", 1), builtin("math.sin"), trace(7), helper()],
    );
    capture.samples(2, VmState::LuaFunction, &[f(), helper()]);
    capture.samples(4, VmState::FastFunction, &[f(), builtin("string.rep")]);
    capture.samples(8, VmState::Trace, &[compiled("f", 1), trace(7), native("c", Role::Plain)]);
    capture.samples(16, VmState::Collector, &[f(), trace(7), marker(Marker::Collector)]);
    capture.samples(32, VmState::Trace, &[f(), compiled("g", 5), trace_without_lines(8)]);
    let jit = json("--jit", &capture.complete())["jit"].take();
    let split = |row: usize| {
        let keys = ["name", "compiled_us", "interpreted_us", "calls_us", "other_us"];
        json!(keys.map(|key| &jit["functions"][row][key]))
    };
    assert_eq!(split(0), json!(["g", 32_000, 0, 0, 0]));
    assert_eq!(split(1), json!(["f", 1000, 2000, 12_000, 16_000]));
    let trace = |row: usize| json!(["number", "cpu_us"].map(|key| &jit["traces"][row][key]));
    assert_eq!([trace(0), trace(1)], [json!([8, 32_000]), json!([7, 9000])]);
    assert!(jit["traces"][0]["functions"].is_null());
    assert!(screen("", &capture).contains("8  app.lua:2 (lines unknown)"));
}

#[test]
fn a_blacklisted_callee_leads_to_its_cause() {
    let (outer, inner, maker) = (|| lua("outer", 1), || lua("inner", 10), || lua("maker", 20));
    let mut capture = Capture::new();
    capture.samples(10, VmState::LuaFunction, &[outer()]);
    // An abort does not know the name under which a function was called.
    abort(&mut capture, lua("", 1), &[lua("", 1), inner()], BLACKLISTED, 11);
    abort(&mut capture, inner(), &[inner(), maker()], CLOSURE, 3);
    abort(&mut capture, outer(), &[outer()], LOOP_ENDED, 500);
    let screen = screen("", &capture);
    let due =
        format!("100.0% of all time\n    app.lua:21 in maker: {CLOSURE} (3 aborts)\n      hint");
    assert!(screen.contains(&due), "{screen}");
    assert!(!screen.contains(LOOP_ENDED) && !screen.contains(BLACKLISTED), "{screen}");
    assert!(self::screen("--top 9", &capture).contains(LOOP_ENDED));
}

#[test]
fn a_cause_comes_with_its_time_and_none_is_guessed() {
    let (f, g) = (|| lua("f", 1), || lua("g", 10));
    let mut capture = Capture::new();
    capture.samples(60, VmState::CFunction, &[f(), builtin("string.gsub")]);
    capture.samples(30, VmState::LuaFunction, &[f()]);
    abort(&mut capture, f(), &[f()], CLOSURE, 11);
    capture.samples(9, VmState::FastFunction, &[g(), builtin("bit.band")]);
    capture.samples(9, VmState::Trace, &[compiled("g", 10), trace(1)]);
    abort(&mut capture, g(), &[g()], LOOP_ENDED, 1);
    let screen = screen("", &capture);
    let due = format!(
        "    60.0 ms: app.lua:2: calls string.gsub [builtin], which runs outside traces\n    \
        30.0 ms: app.lua:2: {CLOSURE}"
    );
    assert!(screen.contains(&due), "{screen}");
    assert!(screen.contains("it is partly compiled, and nothing that was recorded"), "{screen}");
    assert!(!screen.contains("bit.band") && !screen.contains("JIT o"), "{screen}");
}

#[test]
fn the_profiler_is_not_the_host() {
    let mut capture = Capture::new();
    capture.samples(3, VmState::Host, &[marker(Marker::Profiler)]);
    capture.samples(1, VmState::Host, &[marker(Marker::Host)]);
    let screen = screen("", &capture);
    assert!(screen.contains("profiler 75.0%, host 25.0%"), "{screen}");
    assert!(screen.contains("Under no Lua function: 25.0%; [profiler]: 75.0%"), "{screen}");
}

#[test]
fn a_busy_program_fits_a_screen() {
    let mut capture = Capture::new();
    for number in 1..60 {
        let f = || lua("f", number * 10);
        capture.samples(2, VmState::LuaFunction, &[f()]);
        capture.samples(1, VmState::Trace, &[compiled("f", number * 10), trace(number)]);
        for line in 1..5 {
            abort(&mut capture, f(), &[f(), lua("g", number * 10 + line)], CLOSURE, 2);
            abort(&mut capture, f(), &[f(), lua("g", number * 10 + line)], LOOP_ENDED, 9);
        }
    }
    let screen = screen("", &capture);
    assert!(screen.contains(CLOSURE) && screen.lines().count() <= 40, "{screen}");
}

#[test]
fn an_unknown_reason_is_shown_as_text() {
    let mut capture = Capture::new();
    capture.samples(1, VmState::LuaFunction, &[lua("f", 1)]);
    abort(&mut capture, lua("f", 1), &[], "odd\x1b[2J", 1);
    assert!(screen("", &capture).contains(r"app.lua:2: odd\x1b[2J (1 abort)"));
}

#[test]
fn it_needs_cpu_samples_and_notices_a_jit_that_is_off() {
    let mut capture = Capture::new();
    capture.samples(1, VmState::LuaFunction, &[lua("f", 1)]);
    assert!(screen("", &capture).contains("is the JIT on?"));
    ljprof("report --jit --metric cpu", &capture.complete()).failed(2, "cannot be used with");
    capture.meta.cpu_hz = None;
    ljprof("report --jit", &capture.complete()).failed(1, "CPU time was not recorded");
}
