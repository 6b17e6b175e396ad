//! Our captures in Tarantool's formats and reports.

use ljprof_core::event::{Event, Function, Interval, Marker, Role, VmState};
use ljprof_core::jit::Lines;

use crate::support::*;

/// What `parser` prints for the capture's export.
fn through_export(parser: &str, capture: &Capture) -> String {
    let folder = folder_with(&capture.complete());
    let run = |arguments: String| Outcome::of(&mut command(folder.path(), &arguments)).succeeded();
    run(format!("export app.ljprof --format {parser} -o out"));
    run(format!("{parser} out"))
}

fn chunk(chunk: &str, line: u32, position: u32) -> Call {
    (
        Function::Lua { name: text(""), chunk: text(chunk), line, marks: Default::default() },
        position,
        Role::Plain,
    )
}

#[test]
fn allocations_are_charged_by_tarantools_rules() {
    let (f, gsub) = (lua("f", 10), builtin("string.gsub"));
    let (called, helper) = (native("push", Role::CFunction), native("grow", Role::Plumbing));
    let in_lua = (Function::Builtin { name: text("table.move"), number: 0 }, 0, Role::Plain);
    let cases = [
        (vec![&f], "@app.lua:11"),
        (vec![&f, &gsub, &helper], "@app.lua:11"),
        (vec![&f, &gsub, &gsub], "string.gsub:0x1000000000000"),
        (vec![&f, &called, &gsub], "string.gsub:0x1000000000000"),
        (vec![&f, &called, &helper], "push:0x10000001234"),
        (vec![&f, &in_lua], "move:0"),
        (vec![&helper], "INTERNAL"),
        (vec![], "INTERNAL"),
    ];
    let owned = [
        (vec![f.clone(), trace(7), helper.clone()], "TRACE [7] started at @app.lua:2"),
        (vec![f.clone(), trace(7), marker(Marker::Collector)], "INTERNAL"),
        (vec![native("", Role::CFunction)], "tarantool+0x1234:0x10000001234"),
        (vec![chunk("@app.lua", 10, 0)], "INTERNAL"),
        (vec![chunk("@app.lua", 0, 3), chunk("@app.lua", 0, 0)], "INTERNAL"),
        (vec![chunk("=stripped", 0, 0)], "=stripped:0"),
    ];
    let cases = cases.map(|(calls, place)| (calls.into_iter().cloned().collect(), place));
    for (calls, place) in cases.into_iter().chain(owned) {
        let mut capture = Capture::new();
        capture.alloc(48, &calls);
        let report = ljprof("memprof", &capture.complete()).succeeded();
        assert_eq!(report.lines().nth(1).unwrap(), format!("{place}: 1 events\t+48B\t-0B"));
        assert_eq!(through_export("memprof", &capture), report);
    }
}

#[test]
fn a_reused_trace_number_keeps_both_names() {
    let mut capture = Capture::new();
    let later = Function::Trace {
        number: 7,
        chunk: text("@b.lua"),
        defined_line: 1,
        start_line: 5,
        lines: Lines::Known,
    };
    capture.alloc(1, &[trace(7)]);
    capture.alloc(10, &[(later, 0, Role::Plain)]);
    capture.alloc(100, &[trace(7)]);
    assert_eq!(
        ljprof("memprof --leak-only", &capture.complete()).succeeded(),
        "HEAP SUMMARY:\n\
         TRACE [7] started at @app.lua:2 holds 101B: 2 allocs, 0 frees\n\
         TRACE [7] started at @b.lua:5 holds 10B: 1 allocs, 0 frees\n\n"
    );
}

#[test]
fn samples_keep_their_stacks_as_far_as_the_format_goes() {
    let mut capture = Capture::new();
    let (main, called) = (native("main", Role::Plain), native("each", Role::CFunction));
    let at = |(function, position, role): Call, offset| match function {
        Function::Native { name, object, .. } => (
            Function::Native { name, object, offset, lua_name: Default::default() },
            position,
            role,
        ),
        _ => unreachable!(),
    };
    let (main, called) = (at(main, 0x10), at(called, 0x20));
    let calls = [main.clone(), lua("f", 1), called, lua("g", 5), builtin("string.gsub")];
    capture.samples(4, VmState::CFunction, &calls);
    capture.samples(3, VmState::Trace, &[main.clone(), lua("f", 1), trace(7)]);
    capture.samples(2, VmState::Collector, &[main.clone(), lua("f", 1), marker(Marker::Collector)]);
    capture.samples(1, VmState::Host, &[main]);

    let short = |stacks: String| stacks.replace(":0x1000000", ":");
    assert_eq!(
        short(ljprof("sysprof", &capture.complete()).succeeded()),
        "main:0010;\t1\n\
         main:0010;@app.lua:1;TRACE [7] started at @app.lua:2;\t3\n\
         main:0010;@app.lua:1;[GC];\t2\n\
         main:0010;@app.lua:1;each:0020;@app.lua:5;string.gsub;\t4\n"
    );
    assert_eq!(
        short(through_export("sysprof", &capture)),
        "@app.lua:1;TRACE [7] started at @app.lua:2;\t3\n\
         main:0010;\t1\n\
         main:0010;@app.lua:1;each:0020;@app.lua:5;builtin#90;\t4\n\
         main:0010;[interpreter]:000002;\t2\n"
    );
}

#[test]
fn sampled_allocations_do_not_pass_for_exact() {
    let mut capture = Capture::new();
    capture.meta.memory = Some(Interval::Mean(32 << 10));
    capture.alloc(48, &[lua("f", 1)]);
    let folder = folder_with(&capture.complete());
    for arguments in ["memprof app.ljprof", "export app.ljprof --format memprof -o out"] {
        Outcome::of(&mut command(folder.path(), arguments)).failed(1, "LJPROF_MEM_INTERVAL=all");
    }
    assert!(!folder.path().join("out").exists());
    ljprof("export --format sysprof --metric cpu", &capture.complete()).failed(2, "--metric");
}

#[test]
fn what_a_capture_lacks_is_said() {
    let mut capture = Capture::new();
    capture.events.push(Event::Dropped { samples: 2, memory_events: 3 });
    for (parser, loss) in [("memprof", "3 memory events dropped"), ("sysprof", "2 CPU samples")] {
        for arguments in [parser.into(), format!("export --format {parser} -o out")] {
            let outcome = ljprof(&arguments, &capture.encode(&[&capture.events]));
            assert!(outcome.stderr.contains(loss) && outcome.stderr.contains("ended early"));
            outcome.succeeded();
        }
    }
}

#[test]
fn text_from_a_file_stays_text() {
    let mut capture = Capture::new();
    capture.alloc(8, &[chunk("\tx = '\\n'\n\x1b[2J\u{202e}", 1, 2)]);
    capture.alloc(8, &[native("a\nb\x07", Role::CFunction)]);
    capture.samples(1, VmState::LuaFunction, &[chunk("=a;b\x1b", 1, 2)]);
    let report = through_export("memprof", &capture);
    assert!(report.contains("1\t| \tx = '\\n'\n2\t| \\x1b[2J\\u{202e}\n"), "{report}");
    assert!(report.contains("a\\nb\\x07:0x"), "{report}");
    assert_eq!(through_export("sysprof", &capture), "=a\\x3bb\\x1b:1;\t1\n");
}
