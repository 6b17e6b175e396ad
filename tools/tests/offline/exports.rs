//! The SVG, speedscope and Firefox exports.

use std::collections::BTreeMap;
use std::{fs, io};

use ljprof_core::event::*;
use serde_json::{Value, json};

use crate::support::*;

pub const SAMPLE: &[u8] = include_bytes!("../../../tests/samples/v1.ljprof");

pub struct Drawn {
    pub title: String,
    pub width: u64,
    pub colour: Vec<u8>,
}

/// Fails unless it is well-formed XML with one script.
pub fn boxes(svg: &str) -> Vec<Drawn> {
    let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
    let document = roxmltree::Document::parse_with_options(svg, options).unwrap();
    let named = |name| document.descendants().filter(move |node| node.has_tag_name(name));
    assert_eq!(named("script").count(), 1);
    let drawn = named("title").map(|title| {
        let rectangle = title.next_sibling_element().unwrap();
        let attribute = |name| rectangle.attributes().find(|it| it.name() == name).unwrap().value();
        let colour = attribute("fill").trim_matches(|it: char| !it.is_ascii_digit()).split(',');
        Drawn {
            title: title.text().unwrap().into(),
            width: attribute("w").parse().unwrap(),
            colour: colour.map(|part| part.parse().unwrap()).collect(),
        }
    });
    drawn.collect()
}

fn export(options: &str, file: &[u8]) -> String {
    ljprof(&format!("export --format {options}"), file).succeeded()
}

fn export_json(options: &str, file: &[u8]) -> Value {
    serde_json::from_str(&export(options, file)).unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn index(value: &Value) -> usize {
    value.as_u64().unwrap() as usize
}

/// The folded export without its traces, as the formats that show self time have it.
fn stacks(metric: &str, file: &[u8]) -> BTreeMap<String, i64> {
    let line = |line: &str| {
        let (stack, weight) = line.rsplit_once(' ').unwrap();
        (stack.replace(";[trace 12]", ""), weight.parse().unwrap())
    };
    folded(&format!("--metric {metric}"), file).lines().map(line).collect()
}

fn speedscope_stacks(file: &Value, profile: usize) -> BTreeMap<String, i64> {
    let (mut stacks, mut path, mut last) = (BTreeMap::new(), Vec::new(), 0);
    for event in list(&file["profiles"][profile]["events"]) {
        let name = file["shared"]["frames"][index(&event["frame"])]["name"].as_str().unwrap();
        let at = event["at"].as_i64().unwrap();
        if at != last {
            *stacks.entry(path.join(";")).or_default() += at - std::mem::replace(&mut last, at);
        }
        match event["type"].as_str() {
            Some("O") => path.push(name),
            _ => assert_eq!(path.pop(), Some(name)),
        }
    }
    assert!(path.is_empty() && file["profiles"][profile]["endValue"] == last);
    stacks
}

fn firefox_stack(thread: &Value, stack: &Value) -> String {
    let name = |stack: &Value| {
        let frame = index(&thread["stackTable"]["frame"][index(stack)]);
        let function = index(&thread["frameTable"]["func"][frame]);
        thread["stringArray"][index(&thread["funcTable"]["name"][function])].as_str().unwrap()
    };
    let (mut names, mut stack) = (Vec::new(), stack);
    while !stack.is_null() {
        names.insert(0, name(stack));
        stack = &thread["stackTable"]["prefix"][index(stack)];
    }
    names.join(";")
}

fn firefox_stacks(file: &Value, table: &str, weigh: fn(i64) -> i64) -> BTreeMap<String, i64> {
    let mut stacks = BTreeMap::new();
    for thread in list(&file["threads"]).iter().filter(|thread| !thread[table].is_null()) {
        for (stack, weight) in
            list(&thread[table]["stack"]).iter().zip(list(&thread[table]["weight"]))
        {
            *stacks.entry(firefox_stack(thread, stack)).or_default() +=
                weigh(weight.as_i64().unwrap());
        }
    }
    stacks.retain(|_, weight| *weight != 0);
    stacks
}

#[test]
fn the_svg_has_true_widths_and_a_colour_for_each_kind() {
    let boxes = boxes(&export("svg", SAMPLE));
    let find = |name: &str| boxes.iter().find(|it| it.title.starts_with(name)).unwrap();
    assert_eq!(find("handle").title, "handle (app.lua:30) (97.0 ms ±20%, 97.0%)");
    assert_eq!(["all", "handle", "[GC]"].map(|name| find(name).width), [100_000, 97_000, 4000]);
    let kinds = ["handle", "[trace 12]", "string.sub", "main", "[GC]", "[JIT", "[unknown]"];
    let mut colours = kinds.map(|name| &find(name).colour).to_vec();
    colours.sort();
    colours.dedup();
    assert_eq!(colours.len(), kinds.len());
    assert_eq!(find("encode").colour, find("handle").colour);
}

#[test]
fn speedscope_gets_every_metric() {
    let file = export_json("speedscope", SAMPLE);
    let metrics = "cpu alloc-bytes alloc-count live-bytes live-count peak-bytes retained-bytes";
    for (profile, metric) in metrics.split(' ').enumerate() {
        assert_eq!(speedscope_stacks(&file, profile), stacks(metric, SAMPLE), "{metric}");
    }
    let file = export_json("speedscope --metric live-bytes", SAMPLE);
    assert!(list(&file["profiles"]).len() == 1 && file["profiles"][0]["unit"] == "bytes");
}

#[test]
fn firefox_gets_threads_categories_and_allocations() {
    let file = export_json("firefox", SAMPLE);
    assert_eq!(firefox_stacks(&file, "samples", |millis| millis * 1000), stacks("cpu", SAMPLE));
    let allocated = firefox_stacks(&file, "nativeAllocations", |bytes| bytes.max(0));
    assert_eq!(allocated, stacks("alloc-bytes", SAMPLE));
    // Without the block that an earlier file allocated.
    assert_eq!(
        firefox_stacks(&file, "nativeAllocations", |it| it).values().sum::<i64>(),
        2048 + 256
    );

    let threads = list(&file["threads"]);
    let ids: Vec<_> = threads.iter().map(|it| json!([it["pid"], it["tid"], it["name"]])).collect();
    assert_eq!(ids, [json!(["4242", "4242", "tarantool"]), json!(["4242", "4243", "worker"])]);
    let category = |number| file["meta"]["categories"][index(number)]["name"].as_str().unwrap();
    let categories: Vec<_> =
        list(&threads[0]["frameTable"]["category"]).iter().map(category).collect();
    assert_eq!(categories[..5], ["Native", "Lua", "Compiled", "Lua", "Builtin"]);
    assert_eq!(file["counters"][0]["samples"]["count"], json!([0.0, 50_000.0, -50_000.0]));
    assert_eq!(threads[0]["markers"]["length"], 1);
}

#[test]
fn firefox_keeps_time_order_across_processes() {
    let folder = tempfile::tempdir().unwrap();
    for (pid, start) in [(7, 0), (8, 100)] {
        let mut capture = Capture::new();
        (capture.meta.pid, capture.meta.memory) = (pid, None);
        capture.meta.started_unix_nanos += start * 1_000_000;
        for (millis, name) in [(11, "second"), (10, "first"), (50, "third")] {
            capture.events.push(Event::Clock { nanos: millis * 1_000_000 });
            capture.samples(1, VmState::LuaFunction, &[lua(name, 1)]);
        }
        fs::write(folder.path().join(format!("{pid}.ljprof")), capture.complete()).unwrap();
    }
    let file = Outcome::of(&mut command(folder.path(), "export . --format firefox")).succeeded();
    let file: Value = serde_json::from_str(&file).unwrap();
    for (at, pid, first) in [(0, "7", 10.0), (1, "8", 110.0)] {
        let thread = &file["threads"][at];
        assert_eq!(thread["pid"], pid);
        assert_eq!(thread["samples"]["timeDeltas"], json!([first, 1.0, 1.0, 38.0]));
        let stacks = list(&thread["samples"]["stack"]).iter().map(|it| firefox_stack(thread, it));
        let asleep = "";
        assert!(stacks.eq([
            "first (app.lua:1)",
            "second (app.lua:1)",
            asleep,
            "third (app.lua:1)"
        ]));
    }
}

/// Each name as the host has it, and as it is shown.
pub const AWKWARD: [(&[u8], &str); 6] = [
    (b"</script><script>alert(1)</script>", "</script><script>alert(1)</script>"),
    (b"]]><!-- &amp; \"a\" 'b'", "]]><!-- &amp; \"a\" 'b'"),
    (b"a;b\n\tc 12\x1b[2J\0", r"a;b\n\tc 12\x1b[2J\x00"),
    (b"\xd0\xb8\xd0\xbc\xd1\x8f\xff", r"имя\xff"),
    (b"# not a comment", "# not a comment"),
    (b" \"padded\"", " \"padded\""),
];

pub fn awkward_capture() -> Vec<u8> {
    let mut capture = Capture::new();
    let all: Text = AWKWARD.map(|(name, _)| name).concat().into();
    (capture.meta.executable, capture.meta.host_name) = (all.clone(), all.clone());
    capture.events.push(Event::Thread { id: 4242, name: all, timer: Timer::Perf });
    for (name, _) in AWKWARD {
        let function = Function::Lua {
            name: name.into(),
            chunk: [b"@", name].concat().into(),
            line: 1,
            marks: Default::default(),
        };
        capture.samples(20, VmState::LuaFunction, &[(function, 1, Role::Plain)]);
    }
    capture.complete()
}

#[test]
fn names_stay_text() {
    let folder = folder_with(&awkward_capture());
    fs::write(folder.path().join("empty"), Capture::new().complete()).unwrap();
    let run = |arguments| {
        let outcome = Outcome::of(&mut command(folder.path(), arguments));
        let is_harmless = |text: &str| text.chars().all(|it| !it.is_control() || it == '\n');
        assert!(is_harmless(&outcome.stderr) && is_harmless(&outcome.stdout.replace('\t', "")));
        outcome.succeeded()
    };
    let parsed = |arguments| serde_json::from_str::<Value>(&run(arguments)).unwrap();
    let graphs =
        ["export app.ljprof --format svg", "diff empty app.ljprof -o -"].map(|it| boxes(&run(it)));
    let speedscope = speedscope_stacks(&parsed("export app.ljprof --format speedscope"), 0);
    let firefox = firefox_stacks(&parsed("export app.ljprof --format firefox"), "samples", |it| it);
    let (table, report) = (run("diff empty app.ljprof"), parsed("diff empty app.ljprof --json"));
    for (_, name) in AWKWARD {
        let frame = format!("{name} ({name}:1)");
        for boxes in &graphs {
            assert!(
                boxes.iter().any(|it| it.title.starts_with(&frame) && it.width == 20_000),
                "{frame}"
            );
        }
        assert_eq!((speedscope[&frame], firefox[&frame]), (20_000, 20));
        assert!(table.lines().any(|line| line.ends_with(&frame)), "{table}");
        assert!(list(&report["functions"]).iter().any(|row| row["frame"] == *frame));
    }
}

#[test]
fn what_xml_forbids_is_escaped() {
    let mut capture = Capture::new();
    capture.samples(1, VmState::LuaFunction, &[lua("\u{ffff}\u{fffe}", 1)]);
    let boxes = boxes(&export("svg", &capture.complete()));
    assert!(boxes.iter().any(|it| it.title.starts_with(r"\u{ffff}\u{fffe} (")));
}

#[test]
fn the_deepest_recursion_stays_small() {
    const DEEPEST: u32 = 16_384;
    let mut capture = Capture::new();
    capture.samples(1, VmState::LuaFunction, &[lua(&"long".repeat(25), 1)]);
    let Event::Stack { frame, .. } = capture.events[1] else { panic!() };
    for depth in 2..=DEEPEST {
        let (stack, state) = (StackId(depth), VmState::LuaFunction);
        capture.events.push(Event::Stack { parent: StackId(depth - 1), frame });
        capture.events.push(Event::Sample {
            thread: 4242,
            vm: Some(VM),
            state,
            stack,
            nanos: 1000,
        });
    }
    let file = capture.complete();
    // With each stack written whole, there would be 134 million frames.
    for arguments in
        ["export --format speedscope", "export --format firefox", "diff app.ljprof --json"]
    {
        assert!(ljprof(arguments, &file).succeeded().len() < 2 << 20, "{arguments}");
    }
    let stacks = speedscope_stacks(&export_json("speedscope", &file), 0);
    let rest = stacks.iter().find(|(stack, _)| stack.ends_with(";[deeper frames]")).unwrap();
    assert_eq!((stacks.len(), *rest.1), (1001, i64::from(DEEPEST - 1000)));
    for (arguments, runs) in [("export --format svg", 1), ("diff -o - app.ljprof", 2)] {
        let boxes = boxes(&ljprof(arguments, &file).succeeded());
        let rest = boxes.iter().find(|it| it.title.starts_with("[deeper frames]")).unwrap();
        assert_eq!((boxes.len(), rest.width), (258, runs * u64::from(DEEPEST - 256)));
    }
}

#[test]
fn an_empty_capture_and_a_closed_pipe_are_no_errors() {
    let empty = Capture::new().complete();
    assert!(roxmltree::Document::parse(&export("svg", &empty)).is_ok());
    assert!(speedscope_stacks(&export_json("speedscope", &empty), 0).is_empty());
    assert_eq!(export_json("firefox", &empty)["threads"][0]["samples"]["length"], 0);

    let mut capture = Capture::new();
    (0..2000).for_each(|line| capture.samples(1, VmState::LuaFunction, &[lua("f", line)]));
    let folder = folder_with(&capture.complete());
    for format in ["svg", "pprof", "firefox", "speedscope"] {
        let (_, writer) = io::pipe().unwrap();
        let mut export = command(folder.path(), "export app.ljprof --metric cpu --format");
        let outcome = Outcome::of(export.arg(format).stdout(writer));
        assert_eq!((outcome.code, &*outcome.stderr), (Some(0), ""), "{format}");
    }
}

#[test]
fn tarantools_formats_take_one_whole_file() {
    ljprof("export --format sysprof app.ljprof", SAMPLE).failed(2, "name one file");
    ljprof("export --format sysprof --vm 1", SAMPLE).failed(2, "filters do not apply");
}
