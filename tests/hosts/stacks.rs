//! Stacks are the ones that were running.

use crate::harness::{Frame, Host, Stack, cc, is_emulated};

/// One line of a traceback.
#[derive(Debug)]
struct Level<'a> {
    /// `None` for a builtin.
    place: Option<(&'a str, u32)>,
    name: Option<&'a str>,
}

impl<'a> Level<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (place, call) = line.strip_prefix('\t')?.split_once(": ")?;
        let place = place.split_once(':').map(|(file, line)| (file, line.parse().unwrap()));
        let name = match call {
            "in main chunk" => Some("main chunk"),
            // A traceback gives the frame of a tail call its caller's name.
            "in function 'tail_caller'" => Some("tail_callee"),
            _ => call.strip_prefix("in function '").and_then(|name| name.strip_suffix('\'')),
        };
        Some(Self { place, name })
    }

    fn agrees_with(&self, frame: &Frame) -> bool {
        self.place == frame.place()
            && self.place.is_none() == frame.is_builtin()
            && self.name.is_none_or(|name| frame.name().rsplit('.').next() == Some(name))
    }
}

/// One way of reaching `spot` in tracebacks.lua.
#[derive(Debug)]
struct Route<'a> {
    name: &'a str,
    bytes: f64,
    /// From the script's main chunk to `spot`.
    levels: Vec<Level<'a>>,
}

impl<'a> Route<'a> {
    fn parse(text: &'a str) -> Self {
        let (name, bytes) = text.lines().next().unwrap().split_once(' ').unwrap();
        let levels = text.lines().rev().filter_map(Level::parse);
        let levels = levels.skip_while(|level| !is_in_script(level.place)).collect();
        Self { name, bytes: bytes.parse().unwrap(), levels }
    }

    /// Whether `stack` is this route, followed by a call of `callee`.
    fn leads_to(&self, callee: &str, stack: &Stack) -> bool {
        let mut frames = stack.frames.iter().skip_while(|frame| !is_in_script(frame.place()));
        self.levels.iter().all(|level| frames.next().is_some_and(|frame| level.agrees_with(frame)))
            && frames.next().is_some_and(|frame| frame.name() == callee)
    }
}

fn is_in_script(place: Option<(&str, u32)>) -> bool {
    place.is_some_and(|(file, _)| file == "tracebacks.lua")
}

test_on!(all + musl: stacks_agree_with_tracebacks);
fn stacks_agree_with_tracebacks(host: &Host) {
    // Under emulation, our own threads can use up all of a route's usual CPU time.
    let launch = host.script("tests/hosts/lua/tracebacks.lua").args(is_emulated().then_some("0.6"));
    let outcome = launch.env("LJPROF_MEM_INTERVAL", "all").run();
    let routes: Vec<_> = outcome.stdout.split("@ ").skip(1).map(Route::parse).collect();
    assert_eq!(routes.len(), 17, "{outcome}");
    let capture = outcome.capture();

    for (metric, callee) in [("alloc-bytes", "allocate"), ("cpu", "spin")] {
        let folded = capture.lua_lines(metric);
        for stack in folded.stacks.iter().filter(|stack| stack.has(callee)) {
            let is_known = routes.iter().any(|route| route.leads_to(callee, stack));
            assert!(is_known || stack.has("[unknown]"), "no traceback agrees with {stack}");
        }
        for route in &routes {
            let weight = folded.sum(|stack| route.leads_to(callee, stack));
            // The routes' blocks differ by 80,000 bytes; a header or a grown stack is far less.
            let due = if metric == "cpu" { 1.0..f64::MAX } else { route.bytes..route.bytes + 8e3 };
            assert!(due.contains(&weight), "{metric} of {} is {weight}\n{route:?}", route.name);
        }
    }
}

test_on!(all: replaced_code_never_shows_under_an_old_name);
fn replaced_code_never_shows_under_an_old_name(host: &Host) {
    const GENERATIONS: usize = 20;
    let launch = host.script("tests/hosts/lua/replaced_code.lua").arg(GENERATIONS.to_string());
    let capture = launch.env("LJPROF_MEM_INTERVAL", "all").run().capture();

    for metric in ["alloc-count", "cpu"] {
        let folded = capture.folded_with(&["--metric", metric, "--frames", "lua"]);
        for stack in folded.stacks.iter().filter(|stack| !stack.has("[unknown]")) {
            let due = stack.frames.iter().filter(|frame| frame.name() == "descend").count();
            let called = stack.frames.iter().skip_while(|frame| frame.name() != "descend");
            for frame in called.skip(due).filter(|frame| frame.place().is_some()) {
                assert_eq!(frame.text, format!("work_{due:02} (generation_{due:02}.lua:1)"));
            }
        }
        for generation in 1..=GENERATIONS {
            let name = format!("work_{generation:02}");
            assert!(folded.under(&name) > 0.0, "{name} has no {metric}:\n{folded}");
        }
    }
}

test_on!([tarantool] + extra_tarantool: fibers_are_not_charged_each_others_work);
fn fibers_are_not_charged_each_others_work(host: &Host) {
    let launch = host.script("tests/hosts/lua/fibers.lua").env("LUA_CPATH", cc::module("yielding"));
    let outcome = launch.env("LJPROF_MEM_INTERVAL", "all").run();
    let capture = outcome.capture();
    let (cpu, memory) = (capture.folded("cpu"), capture.folded("alloc-bytes"));
    assert_eq!(outcome.stdout.lines().count(), 2, "{outcome}");

    for line in outcome.stdout.lines() {
        let (fiber, figures) = line.split_once(' ').unwrap();
        let figures: Vec<f64> = figures.split(' ').map(|figure| figure.parse().unwrap()).collect();
        let [in_c, in_lua, bytes] = figures[..] else { panic!("{outcome}") };
        // The work in C may go to the host rather than to its fiber, but never to the other one.
        let seconds = cpu.under(fiber) / 1e6;
        let due = 0.8 * in_lua..1.2 * (in_lua + in_c);
        assert!(due.contains(&seconds), "{fiber} is charged {seconds} s, not {due:?}:\n{cpu}");
        assert!(memory.under(fiber) < 1.05 * bytes, "{fiber} allocated {bytes}:\n{memory}");
    }
    assert!(memory.total() > 2e7, "the blocks made in C are missing:\n{memory}");
}
