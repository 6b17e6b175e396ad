//! Reports take native names and lines from this machine's files, if those are of the same build.

use std::fs;
use std::path::Path;
use std::process::Command;

use ljprof_core::event::{Event, Function};

use crate::harness::{Capture, Folded, Frame, Host, Outcome, cc};

const SCRIPT: &str = "local work = require('located') repeat work() until os.clock() > 0.3";
const NAMES: &str = ";work [located.so];grind [located.so] ";
const LINES: &str = ";work (located.c:19) [located.so];grind (located.c:15) [located.so];\
    stir (located.c:11) [located.so] ";

fn build(output: &str, flags: &[&str]) -> Vec<u8> {
    fs::read(cc::library("located", output, &[&["-g", "-Wl,--build-id"], flags].concat())).unwrap()
}

fn objcopy(folder: &Path, arguments: &str) {
    let status = Command::new("objcopy").current_dir(folder).args(arguments.split(' ')).status();
    assert!(status.unwrap().success(), "objcopy {arguments}");
}

/// Leaves `located.so` with no symbols but a link to `located.dbg`, which has them.
fn split(module: &[u8]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("whole.so"), module).unwrap();
    objcopy(folder.path(), "--only-keep-debug --compress-debug-sections whole.so located.dbg");
    objcopy(folder.path(), "--strip-all --add-gnu-debuglink=located.dbg whole.so located.so");
    folder
}

fn record(host: &Host, module: Vec<u8>) -> (Outcome, Capture) {
    let launch = host.command().file("app.lua", SCRIPT).file("located.so", module).arg("app.lua");
    let outcome = launch.env("LUA_CPATH", "./?.so").run();
    let capture = outcome.capture();
    (outcome, capture)
}

fn record_stripped(host: &Host) -> (tempfile::TempDir, Outcome, Capture) {
    let folder = split(&build("located.so", &[]));
    let (outcome, capture) = record(host, fs::read(folder.path().join("located.so")).unwrap());
    (folder, outcome, capture)
}

/// Nearly all of the module's time must be in stacks whose folded lines hold `text`.
#[track_caller]
fn assert_shows(cpu: &Folded, text: &str) {
    let holding = |text: &str| cpu.sum(|stack| stack.to_string().contains(text));
    assert!(holding(text) > 0.9 * holding("located.so"), "no {text} in\n{cpu}");
}

#[track_caller]
fn assert_passed_over(capture: &Capture, file: &str) {
    let warnings = capture.ljprof(&["report", "--by", "line"]).stderr;
    let mut lines = warnings.lines();
    assert!(lines.any(|line| line.contains("not the build") && line.contains(file)), "{warnings}");
}

test_on!([tarantool, luajit]: lines_come_from_the_recorded_build_alone);
fn lines_come_from_the_recorded_build_alone(host: &Host) {
    let (outcome, capture) = record(host, build("located.so", &[]));
    assert_shows(&capture.folded("cpu"), NAMES);
    assert_shows(&capture.folded_with(&["--by", "line"]), LINES);
    assert_shows(&capture.lua_lines("cpu"), ";work (located.c:19) [located.so] ");

    fs::write(outcome.path("located.so"), build("located-rebuilt.so", &["-DROUNDS=999999"]))
        .unwrap();
    assert_shows(&capture.folded_with(&["--by", "line"]), NAMES);
    assert_passed_over(&capture, "located.so");

    fs::remove_file(outcome.path("located.so")).unwrap();
    assert_shows(&capture.folded_with(&["--by", "line"]), NAMES);
}

test_on!([luajit]: a_module_with_no_build_id_gets_no_lines);
fn a_module_with_no_build_id_gets_no_lines(host: &Host) {
    let (_, capture) = record(host, build("located-no-id.so", &["-Wl,--build-id=none"]));
    assert_shows(&capture.folded_with(&["--by", "line"]), NAMES);
}

test_on!([tarantool, luajit]: a_debug_link_leads_to_names_and_lines);
fn a_debug_link_leads_to_names_and_lines(host: &Host) {
    let (folder, outcome, capture) = record_stripped(host);
    assert_shows(&capture.folded_with(&["--frames", "all"]), ";located [located.so];located.so+0x");

    let other = split(&build("located-rebuilt.so", &["-DROUNDS=999999"]));
    fs::copy(other.path().join("located.dbg"), outcome.path("located.dbg")).unwrap();
    let cpu = capture.folded_with(&["--by", "line"]);
    // The one name that is left comes from Lua.
    let has_symbol = |frame: &Frame| {
        frame.text.ends_with("[located.so]") && frame.text != "located [located.so]"
    };
    assert_eq!(cpu.sum(|stack| stack.frames.iter().any(has_symbol)), 0.0, "{cpu}");
    assert_passed_over(&capture, "located.dbg");

    fs::copy(folder.path().join("located.dbg"), outcome.path("located.dbg")).unwrap();
    assert_shows(&capture.folded("cpu"), NAMES);
    assert_shows(&capture.folded_with(&["--by", "line"]), LINES);

    // Code whose symbol is missing does not take that of the function before it.
    objcopy(&outcome.path(""), "--strip-symbol=work located.dbg");
    let cpu = capture.folded("cpu");
    assert_shows(&cpu, ";located [located.so];");
    assert_shows(&cpu, ";grind [located.so] ");
}

test_on!([luajit]: a_debug_folder_serves_every_command_without_the_binary);
fn a_debug_folder_serves_every_command_without_the_binary(host: &Host) {
    let (folder, outcome, capture) = record_stripped(host);
    fs::remove_file(outcome.path("located.so")).unwrap();
    let build_id = capture.events().into_iter().find_map(|event| match event {
        Event::Function(function) => match *function {
            Function::Native { object, .. } if object.path.ends_with(b"located.so") => {
                Some(object.build_id.iter().map(|byte| format!("{byte:02x}")).collect::<String>())
            }
            _ => None,
        },
        _ => None,
    });
    let (first, rest) = build_id.as_ref().unwrap().split_at(2);
    let home = folder.path().join(".build-id").join(first);
    fs::create_dir_all(&home).unwrap();
    fs::rename(folder.path().join("located.dbg"), home.join(format!("{rest}.debug"))).unwrap();

    let flags = ["--debug-dir", folder.path().to_str().unwrap()];
    let shown = |command: &[&str]| capture.ljprof(&[command, &flags].concat()).stdout;
    for (command, text) in [
        (&["report", "--focus", "grind"][..], "grind [located.so]"),
        (&["report", "--by", "line"], "stir (located.c:11) [located.so]"),
        (&["export", "--format", "folded", "--by", "line"], LINES),
        (&["sysprof"], "grind"),
    ] {
        assert!(shown(command).contains(text), "{command:?}:\n{}", shown(command));
    }
}
