//! `ljprof html`. These make captures whose figures are known, and `tests/page` reads the page.

#[path = "../../page/run.rs"]
mod run;
mod sources;

use std::fs::{self, File};
use std::path::Path;
use std::time::SystemTime;

use ljprof_core::event::*;
use serde_json::{Value, json};

use crate::support::*;
use run::check_page;

const APP: &str = "\
local function sum(a, b)
\treturn a + b
end

local function walk(n)
  return walk(n - 1) .. (\"\\n\"):rep(n)
end

function handle()
  return sum(1, 2), walk(2) -- </script>
end
";

const ODD: &[u8] = b"</script><!--<img src=x>\"';\n\x1b[2J\xd0\xb8\xd0\xbc\xd1\x8f\xff";

/// Writes a file that is older than any recording.
fn write_old(path: &Path, text: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
    File::open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
}

/// Makes `page.html` in `folder`, and gives what was printed.
fn make_page(folder: &Path, arguments: &str) -> String {
    let outcome = Outcome::of(&mut command(folder, &format!("html -o page.html {arguments}")));
    assert_eq!((outcome.code, &outcome.stdout[..]), (Some(0), ""), "{outcome:?}");
    outcome.stderr
}

fn data_of_page(folder: &Path) -> Value {
    let page = fs::read_to_string(folder.join("page.html")).unwrap();
    let data = page.split_once(r#"type="application/json">"#).unwrap().1;
    serde_json::from_str(data.split_once("</script>").unwrap().0).unwrap()
}

fn at_millisecond(capture: &mut Capture, milliseconds: u64) {
    capture.events.push(Event::Clock { nanos: milliseconds * 1_000_000 });
}

/// In 1,024 ms, `sum` runs in the first half and `walk` in the second, for 50 ms each with `[GC]`.
///
/// | KiB | made by | at | in the end |
/// |---|---|---|---|
/// | 16 | `handle` | before the recording | retained |
/// | 1 | `sum` | 256 ms | retained |
/// | 2, 8 | `walk` | 768 ms | retained, freed |
/// | 4 | `walk` | 900 ms | live, but too young to have been judged |
fn two_phases() -> Capture {
    let mut capture = Capture::new();
    let under_handle = |calls: &[Call]| {
        let host = ["main", "dispatch"].map(|name| native(name, Role::Plain));
        [&host[..], &[native("lj_vm_call", Role::Plumbing), lua("handle", 9)], calls].concat()
    };
    let (sum, walk) = (lua("sum", 1), lua("walk", 5));
    let compiled_sum = (sum.0.clone(), sum.1, Role::Compiled);
    let [in_sum, in_walk] = [&sum, &walk].map(|call| under_handle(std::slice::from_ref(call)));

    let (stack, block) = (capture.stack(&under_handle(&[])), Block { address: 16, size: 16 << 10 });
    capture.events.push(Event::Carried { vm: VM, stack, block, retained: true });

    at_millisecond(&mut capture, 256);
    capture.events.push(Event::Heap { vm: VM, bytes: 1 << 20 });
    capture.alloc(1 << 10, &in_sum);
    capture.samples(40, VmState::Trace, &under_handle(&[compiled_sum, trace(1)]));
    capture.samples(10, VmState::LuaFunction, &in_sum);

    at_millisecond(&mut capture, 768);
    capture.events.push(Event::Heap { vm: VM, bytes: 3 << 20 });
    capture.alloc(2 << 10, &in_walk);
    let block = capture.alloc(8 << 10, &in_walk);
    let free = Event::Free { vm: VM, stack: StackId::EMPTY, block };
    capture.events.extend([Event::Marked { vm: VM }, free, Event::Swept { vm: VM }]);
    capture.samples(10, VmState::LuaFunction, &in_walk);
    let twice = under_handle(&[walk.clone(), walk]);
    capture.samples(5, VmState::LuaFunction, &twice);
    capture.samples(25, VmState::CFunction, &[twice, vec![builtin("string.rep")]].concat());
    capture.samples(10, VmState::Collector, &under_handle(&[marker(Marker::Collector)]));

    at_millisecond(&mut capture, 900);
    capture.events.push(Event::Heap { vm: VM, bytes: 2 << 20 });
    capture.alloc(4 << 10, &in_walk);
    at_millisecond(&mut capture, 1024);
    capture.events.push(Event::Dropped { samples: 2, memory_events: 0 });
    capture
}

#[test]
fn every_control_gives_the_known_figures() {
    let (folder, mut capture) = (tempfile::tempdir().unwrap(), two_phases());
    capture.meta.directory = text(folder.path().to_str().unwrap());
    fs::write(folder.path().join("app.ljprof"), capture.complete()).unwrap();
    write_old(&folder.path().join("app.lua"), APP);
    make_page(folder.path(), "app.ljprof");
    check_page("controls.js", folder.path(), &[]);
}

/// `long` has lines 1 to 450, spends its time on 400 and allocates on 2. Then come 150 short ones.
fn long_file() -> (Capture, String) {
    let mut capture = Capture::new();
    let long = |line| (lua("long", 1).0, line, Role::Plain);
    capture.samples(5, VmState::LuaFunction, &[marker(Marker::Folded), long(2)]);
    capture.samples(50, VmState::LuaFunction, &[long(400)]);
    capture.alloc(1000, &[long(2)]);
    for number in 0..150 {
        let line = 451 + number;
        let short = [(lua(&format!("a_rather_long_name_{number}"), line).0, line, Role::Plain)];
        capture.samples(1, VmState::LuaFunction, &short);
        capture.alloc(10, &short);
    }
    let (body, rest) = ("  if x then y() end\n".repeat(448), "f(function() end)\n".repeat(150));
    (capture, format!("function long()\n{body}end\n{rest}"))
}

#[test]
fn the_panels_follow_the_selection_and_can_be_resized() {
    let (capture, code) = long_file();
    let folder = folder_with(&capture.complete());
    write_old(&folder.path().join("app.lua"), code);
    make_page(folder.path(), "app.ljprof --source-dir .");
    check_page("panels.js", folder.path(), &[]);
}

#[test]
fn odd_names_stay_text() {
    let mut capture = Capture::new();
    capture.meta.arguments[1] = ODD.into();
    capture.events.push(Event::VmStarted { vm: VM, version: ODD.into(), late: false });
    let function = Function::Lua {
        name: ODD.into(),
        chunk: [b"@", ODD].concat().into(),
        line: 1,
        marks: Default::default(),
    };
    capture.samples(1, VmState::LuaFunction, &[(function, 2, Role::Plain)]);
    let folder = folder_with(&capture.complete());
    assert!(!make_page(folder.path(), "app.ljprof").contains('\x1b'));
    check_page("odd_names.js", folder.path(), &[]);
}

#[test]
fn labels_split_the_graph_and_a_stall_selects_its_range() {
    let folder = folder_with(crate::latency::FILE);
    make_page(folder.path(), "app.ljprof --group-by fiber");
    check_page("latency.js", folder.path(), &[]);
}

#[test]
fn a_snapshot_shows_its_holders() {
    let folder = folder_with(crate::heap::FILE);
    make_page(folder.path(), "app.ljprof");
    check_page("holders.js", folder.path(), &[]);
}

/// A sample in each of 100,000 stacks, and as many in one stack of the greatest depth.
fn wide_and_deep() -> Capture {
    let mut capture = Capture::new();
    for number in 0..100_000u32 {
        at_millisecond(&mut capture, number.into());
        let call =
            |depth: u32| lua(&format!("f{depth}_{}", number / 10u32.pow(4 - depth) % 100), 1);
        capture.samples(1, VmState::LuaFunction, &[0, 1, 2, 3, 4].map(call));
    }
    capture.samples(100_000, VmState::LuaFunction, &vec![lua("deep", 1); 16_384]);
    capture
}

#[test]
fn a_hundred_thousand_stacks_and_the_deepest_one_open() {
    let folder = folder_with(&wide_and_deep().complete());
    write_old(&folder.path().join("app.lua"), "f(function() end)\n".repeat(500));
    make_page(folder.path(), "app.ljprof --source-dir .");
    check_page("large.js", folder.path(), &[]);
}

#[test]
fn processes_share_one_timeline() {
    let folder = folder_with(&two_phases().complete());
    let mut later = two_phases();
    later.meta.pid += 1;
    later.meta.started_unix_nanos += 512_000_000;
    fs::write(folder.path().join("later.ljprof"), later.complete()).unwrap();
    make_page(folder.path(), ".");

    let data = data_of_page(folder.path());
    assert_eq!(
        (&data["facts"][0], &data["timeline"]["sliceUs"]),
        (&json!("2 processes"), &json!(4000))
    );
    let heap = [100, 300, 800, 950, 1100, 1300].map(|ms| &data["timeline"]["heap"][ms / 4]);
    let mebibytes = heap.map(|bytes| bytes.as_u64().map(|bytes| bytes >> 20));
    assert_eq!(mebibytes, [None, Some(1), Some(3 + 1), Some(2 + 1), Some(1), Some(3)]);
    let retained = &data["metrics"][6];
    assert_eq!([&retained["name"], &retained["slicesMean"]], ["retained-bytes", "nothing"]);
}

#[test]
fn filters_narrow_the_timeline() {
    let folder = folder_with(&two_phases().complete());
    make_page(folder.path(), "app.ljprof --from 700ms --to 800ms --metric live-bytes");
    let data = data_of_page(folder.path());
    let timeline = ["startUs", "endUs", "slices"].map(|field| &data["timeline"][field]);
    assert_eq!(timeline, [700_000, 800_000, 100]);
    let live = &data["metrics"][data["metric"].as_u64().unwrap() as usize];
    assert_eq!(
        [&live["slice"], &live["value"]],
        [&json!([-1, -1, 68]), &json!([16384, 1024, 2048])]
    );
}

#[test]
fn a_file_with_no_times_has_no_timeline() {
    let folder =
        folder_with(include_bytes!("../../../../tests/samples/tarantool/sysprof-v2-cpu_split.bin"));
    make_page(folder.path(), "app.ljprof");
    assert_eq!(data_of_page(folder.path())["timeline"], Value::Null);
    fs::write(
        folder.path().join("report.json"),
        Outcome::of(&mut command(folder.path(), "report --json app.ljprof")).succeeded(),
    )
    .unwrap();
    check_page("agrees.js", folder.path(), &[("HEAVIEST", "cpu_split")]);
}

#[test]
fn bad_arguments_are_refused() {
    let file = two_phases().complete();
    ljprof("html", &file).failed(2, "--output");
    ljprof("html -o page.html --source-dir absent", &file).failed(2, "not a folder");
    ljprof("html -o page.html --allow-source absent", &file).failed(2, "not a file");
    ljprof("html -o app.ljprof", &file).failed(1, "refusing to overwrite the capture");
    ljprof("html -o page.html", b"").failed(1, "the file is empty");
}
