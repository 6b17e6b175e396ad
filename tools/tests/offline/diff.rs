use std::{fs, io};

use ljprof_core::event::{Function, Interval, Marker, Role, VmState};
use serde_json::{Value, json};

use crate::exports::boxes;
use crate::support::*;

fn at(file: &str, name: &str, line: u32) -> Call {
    (
        Function::Lua {
            name: text(name),
            chunk: text(&format!("@{file}")),
            line,
            marks: Default::default(),
        },
        line,
        Role::Plain,
    )
}

/// Each stack takes that many milliseconds, and allocates as many KiB in one block.
fn run(stacks: &[(usize, &[Call])]) -> Capture {
    let mut capture = Capture::new();
    for &(weight, calls) in stacks {
        capture.samples(weight, VmState::LuaFunction, calls);
        capture.alloc(weight as u64 * 1024, calls);
    }
    capture
}

fn flat(functions: &[(&str, u32)]) -> Capture {
    let mut capture = Capture::new();
    for &(name, line) in functions {
        capture.samples(1, VmState::LuaFunction, &[lua(name, line)]);
    }
    capture
}

struct Pair(tempfile::TempDir);

impl Pair {
    fn new(before: Capture, after: Capture) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("old"), before.complete()).unwrap();
        fs::write(folder.path().join("new"), after.complete()).unwrap();
        Self(folder)
    }

    fn of_totals(before: usize, after: usize) -> Self {
        Self::new(run(&[(before, &[lua("f", 1)])]), run(&[(after, &[lua("f", 1)])]))
    }

    fn diff(&self, options: &str) -> Outcome {
        Outcome::of(&mut command(self.0.path(), &format!("diff old new {options}")))
    }

    fn json(&self, options: &str) -> Value {
        serde_json::from_str(&self.diff(&format!("--json {options}")).succeeded()).unwrap()
    }

    /// Each function's lines before and after, with 0 for a run that lacks it.
    fn lines(&self) -> Vec<[u64; 2]> {
        let line = |row: &Value| ["line_before", "line"].map(|key| row[key].as_u64().unwrap_or(0));
        let mut lines: Vec<_> =
            self.json("")["functions"].as_array().unwrap().iter().map(line).collect();
        lines.sort();
        lines
    }
}

#[track_caller]
fn row<'a>(report: &'a Value, frame: &str) -> &'a Value {
    let mut rows = report["functions"].as_array().unwrap().iter();
    rows.find(|row| row["frame"] == frame).unwrap_or_else(|| panic!("no {frame} in {report:#}"))
}

/// `slow` triples, `steady` wobbles, `old` gives way to `young`, and all move down the file.
fn release() -> Pair {
    let [old, new] =
        [0, 5].map(|shift| move |name, line| [lua("handle", 90 + shift), lua(name, line + shift)]);
    Pair::new(
        run(&[(200, &old("slow", 10)), (500, &old("steady", 20)), (100, &old("old", 30))]),
        run(&[(600, &new("slow", 10)), (510, &new("steady", 20)), (50, &new("young", 30))]),
    )
}

#[test]
fn the_table_puts_sure_changes_first_and_marks_the_rest() {
    let expected = "\
old -> new
CPU time: 800 ms -> 1.16 s, +360 ms ±94.4 ms, +45%

  self before      after      change         total change         function
       200 ms     600 ms     +400 ms  +200%       +400 ms  +200%  slow (app.lua:15)
       100 ms       0 us     -100 ms   gone       -100 ms   gone  old (app.lua:30)
         0 us    50.0 ms    +50.0 ms    new      +50.0 ms    new  young (app.lua:35)
         0 us       0 us           0              +360 ms   +45%  handle (app.lua:95)
       500 ms     510 ms   ~+10.0 ms  +2.0%     ~+10.0 ms  +2.0%  steady (app.lua:25)
  ~ within sampling error
";
    let outcome = release().diff("");
    assert_eq!((&*outcome.stdout, &*outcome.stderr), (expected, ""));
}

#[test]
fn every_metric_is_compared() {
    let pair = release();
    for (metric, change) in [
        ("alloc-bytes", 360 * 1024),
        ("live-bytes", 360 * 1024),
        ("peak-bytes", 360 * 1024),
        ("alloc-count", 0),
        ("live-count", 0),
        ("retained-bytes", 0),
    ] {
        let total = &pair.json(&format!("--metric {metric}"))["total"];
        assert_eq!((&total["change"], &total["error"]), (&json!(change), &json!(0)), "{metric}");
    }
    let change = json!({ "before": 512_000, "after": 522_240, "change": 10_240, "error": 0, "significant": true });
    assert_eq!(
        *row(&pair.json("--metric alloc-bytes"), "steady (app.lua:25)"),
        json!({
            "frame": "steady (app.lua:25)", "kind": "lua", "name": "steady", "file": "app.lua",
            "line": 25, "line_before": 20, "self": change, "total": change,
        })
    );
}

#[test]
fn the_graph_shows_what_grew_and_what_is_gone() {
    let pair = release();
    assert!(pair.diff("-o diff.svg").succeeded().contains("slow (app.lua:15)"));
    let svg = fs::read_to_string(pair.0.path().join("diff.svg")).unwrap();
    assert_eq!(pair.diff("-o -").succeeded(), svg);
    let boxes = boxes(&svg);
    let find = |name: &str| boxes.iter().find(|it| it.title.starts_with(name)).unwrap();
    assert_eq!(find("slow").title, "slow (app.lua:15) (200 ms -> 600 ms, +400 ms ±67.9 ms, +200%)");
    assert_eq!([find("slow").width, find("old").width], [800_000, 100_000]);
    let redness = |name| find(name).colour[0].cmp(&find(name).colour[2]) as i8;
    assert_eq!(["slow", "young", "handle", "steady", "old"].map(redness), [1, 1, 1, 0, -1]);
}

#[test]
fn namesakes_are_matched_by_their_places_among_named_functions() {
    let lines = |before: &[_], after: &[_]| Pair::new(flat(before), flat(after)).lines();
    // Each run sampled only some, and the file moved as one.
    assert_eq!(
        lines(
            &[("a", 5), ("", 10), ("", 20), ("z", 50)],
            &[("a", 15), ("", 30), ("", 40), ("z", 60)]
        ),
        [[0, 40], [5, 15], [10, 0], [20, 30], [50, 60]]
    );
    // With no anchor, a shift by their spacing is still a shift.
    assert_eq!(lines(&[("", 10), ("", 13)], &[("", 13), ("", 16)]), [[10, 13], [13, 16]]);
    // The first `get` grew, and a new one follows it.
    assert_eq!(
        lines(
            &[("get", 10), ("get", 20), ("z", 30)],
            &[("get", 10), ("get", 25), ("get", 40), ("z", 50)]
        ),
        [[0, 25], [10, 10], [20, 40], [30, 50]]
    );
    // Each grew, so only their order is left.
    assert_eq!(lines(&[("", 10), ("", 20)], &[("", 12), ("", 27)]), [[10, 12], [20, 27]]);
    // They go with the named function above them.
    assert_eq!(
        lines(
            &[("a", 10), ("", 12), ("b", 20), ("", 25)],
            &[("b", 10), ("", 15), ("a", 20), ("", 22)]
        ),
        [[10, 20], [12, 22], [20, 10], [25, 15]]
    );
    // A main chunk is no other function.
    assert_eq!(lines(&[("", 0)], &[("", 7)]), [[0, 0], [0, 7]]);
}

#[test]
fn numbers_that_differ_between_runs_are_no_change() {
    let side = |number: u32, clone: &str, depth| {
        let unnamed = |offset| match native("", Role::Plain) {
            (Function::Native { name, object, .. }, position, role) => (
                Function::Native { name, object, offset, lua_name: Default::default() },
                position,
                role,
            ),
            _ => unreachable!(),
        };
        let unnamed: Vec<_> =
            (0..depth).map(|offset| unnamed(u64::from(number) + offset)).collect();
        let block = |line| at(&format!("content_by_lua(nginx.conf:{})", number + line), "", 0);
        run(&[
            (100, &[lua("f", 1), trace(number)]),
            (200, &[native(&format!("insert{clone}"), Role::Plain)]),
            (300, &unnamed),
            (400, &[block(0)]),
            (500, &[block(9)]),
        ])
    };
    let pair = Pair::new(side(3, "", 1), side(12, ".isra.0", 3));
    let report = pair.json("");
    let rows = report["functions"].as_array().unwrap();
    assert!(rows.len() == 5 && rows.iter().all(|row| row["self"]["change"] == 0), "{report:#}");
    assert_eq!(row(&report, "f (app.lua:1)")["self"]["after"], 100_000);
    assert_eq!(boxes(&pair.diff("-o -").succeeded()).len(), 6);
}

#[test]
fn a_moved_release_gets_the_flags_that_mend_it() {
    let side = |file| run(&[(100, &[at(file, "f", 1)]), (10, &[at("lib/init.lua", "f", 1)])]);
    let pair = Pair::new(side("/srv/r1/app/a.lua"), side("/srv/r2/app/a.lua"));
    let flags = "--strip-prefix /srv/r1/ --strip-prefix /srv/r2/";
    assert!(pair.diff("").stderr.contains(flags));
    for flags in [flags, "--strip-prefix /srv/*"] {
        let report = pair.json(flags);
        assert_eq!(row(&report, "f (app/a.lua:1)")["self"]["before"], 100_000);
        assert_eq!(row(&report, "f (lib/init.lua:1)")["self"]["before"], 10_000);
        assert_eq!(report["warnings"], json!([]));
    }
}

#[test]
fn traffic_is_evened_out() {
    // Twice the traffic, and `slow` costs twice as much for each request.
    let side = |parse, slow| {
        run(&[(parse, &[lua("parse", 1), builtin("find")]), (slow, &[lua("slow", 9)])])
    };
    let pair = Pair::new(side(1000, 1000), side(2000, 4000));
    for (flag, scale, changes) in [
        ("", 1.0, [1_000_000, 3_000_000]),
        ("--normalize", 3.0, [-1_000_000, 1_000_000]),
        ("--normalize-by parse", 2.0, [0, 2_000_000]),
        ("--requests 50,100", 2.0, [0, 2_000_000]),
    ] {
        let report = pair.json(flag);
        let change = |frame| row(&report, frame)["total"]["change"].as_i64().unwrap();
        assert_eq!(report["scale"], scale, "{flag}");
        assert_eq!(["parse (app.lua:1)", "slow (app.lua:9)"].map(change), changes, "{flag}");
    }
    for flag in ["--normalize-by parse", "--requests 50,100"] {
        assert_eq!(pair.diff(&format!("{flag} --fail-above 49%")).code, Some(3));
        assert_eq!(pair.diff(&format!("{flag} --fail-above 51%")).code, Some(0));
    }
    pair.diff("--normalize --fail-above 5%").failed(2, "could never fail");
    pair.diff("--normalize --requests 1,2").failed(2, "cannot be used with");
    pair.diff("--requests 0,2").failed(2, "above zero");
    pair.diff("--normalize-by nobody").failed(1, "neither run has a function named nobody");
    pair.diff("--normalize --metric retained-bytes").failed(1, "old: there is no retained-bytes");
    let twins = || flat(&[("get", 1), ("get", 5)]);
    Pair::new(twins(), twins()).diff("--normalize-by get").failed(1, "2 functions are named get");
}

#[test]
fn a_limit_fails_only_a_sure_growth_beyond_it() {
    let (grown, shrunk) = (Pair::of_totals(4096, 5120), Pair::of_totals(5120, 4096));
    for (options, code) in [
        ("cpu --fail-above 24%", 3),
        ("cpu --fail-above 25%", 0),
        ("cpu --fail-above 300ms", 3),
        ("cpu --fail-above 1.5s", 0),
        ("alloc-bytes --fail-above 1023KiB", 3),
        ("alloc-bytes --fail-above 1MiB", 0),
        ("alloc-bytes --fail-above 0", 3),
        ("alloc-count --fail-above 0", 0),
    ] {
        assert_eq!(grown.diff(&format!("--metric {options}")).code, Some(code), "{options}");
        assert_eq!(shrunk.diff(&format!("--metric {options}")).code, Some(0), "{options}");
    }
    let blocks = |count| run(&vec![(1, &[lua("f", 1)][..]); count]);
    let more = Pair::new(blocks(10), blocks(14));
    assert_eq!(more.diff("--metric alloc-count --fail-above 3").code, Some(3));
    assert_eq!(more.diff("--metric alloc-count --fail-above 4").code, Some(0));

    let report = Pair::of_totals(100, 120).json("--fail-above 5%");
    assert_eq!(report["limit"], json!({ "allowed": 5000, "verdict": "within-error" }));
    assert_eq!(warning_codes(&report), ["too-few-samples"]);

    let (_, writer) = io::pipe().unwrap();
    let mut unread = command(grown.0.path(), "diff old new --fail-above 5%");
    assert_eq!(Outcome::of(unread.stdout(writer)).code, Some(3));
}

#[test]
fn a_limit_on_nothing_is_an_error() {
    let renamed = Pair::new(flat(&[("old", 1), ("main", 5)]), flat(&[("young", 1), ("main", 5)]));
    for focus in ["nobody", "old"] {
        renamed
            .diff(&format!("--focus {focus} --fail-above 5%"))
            .failed(1, "new: nothing in it matches");
        assert_eq!(renamed.diff(&format!("--focus {focus}")).code, Some(0));
    }
    // It is there, and allocates nothing.
    assert_eq!(renamed.diff("--focus main --metric alloc-bytes --fail-above 0").code, Some(0));
}

#[test]
fn the_profilers_own_time_is_no_change() {
    let with = |own| run(&[(500, &[lua("f", 1)]), (own, &[lua("f", 1), marker(Marker::Profiler)])]);
    let report = Pair::new(with(10), with(400)).json("--fail-above 20% --frames all");
    assert_eq!(
        (&report["total"]["change"], &report["limit"]["verdict"]),
        (&json!(0), &json!("passed"))
    );
    assert_eq!(report["functions"].as_array().unwrap().len(), 1, "{report:#}");
}

#[test]
fn mistakes_are_named() {
    let pair = Pair::of_totals(1, 1);
    for (options, cause) in [
        ("--metric cpu --fail-above 2MiB", "does not fit cpu"),
        ("--fail-above 100", "does not fit cpu"),
        ("--metric live-bytes --fail-above 300ms", "a size such as 2MiB"),
        ("--metric alloc-count --fail-above 1k", "a count such as 1000"),
        ("--fail-above=-5%", "expected a growth"),
        ("--fail-above nan%", "expected a growth"),
        ("-o diff.json", "name it FILE.svg"),
        ("--json -o -", "cannot both go to stdout"),
    ] {
        pair.diff(options).failed(2, cause);
    }
    pair.diff("-o old").failed(1, "refusing to overwrite");

    let (mut cpu, mut memory) = (Capture::new(), Capture::new());
    (cpu.meta.memory, memory.meta.cpu_hz) = (None, None);
    let unlike = Pair::new(cpu, memory);
    unlike.diff("").failed(1, "one has only CPU time");
    unlike.diff("--metric cpu").failed(1, "new: CPU time was not recorded");
}

#[test]
fn differing_settings_get_a_warning() {
    let (before, mut after) = (flat(&[("f", 1)]), flat(&[("f", 1)]));
    (after.meta.cpu_hz, after.meta.memory) = (Some(100), Some(Interval::Mean(4096)));
    let pair = Pair::new(before, after);
    let warnings = pair.diff("").stderr;
    assert!(warnings.contains("LJPROF_HZ differs: 997 before, 100 after"), "{warnings}");
    let warnings = pair.diff("--metric alloc-bytes").stderr;
    assert!(warnings.contains("INTERVAL differs: all before, 4.00 KiB after"), "{warnings}");
    assert!(!warnings.contains("LJPROF_HZ"), "{warnings}");
}

#[test]
fn a_side_can_be_a_folder() {
    let pair = Pair::of_totals(100, 100);
    let (mut worker, new) = (run(&[(50, &[lua("f", 1)])]), pair.0.path().join("new"));
    let first = fs::read(&new).unwrap();
    worker.meta.pid += 1;
    fs::remove_file(&new).unwrap();
    fs::create_dir(&new).unwrap();
    fs::write(new.join("1"), first).unwrap();
    fs::write(new.join("2"), worker.complete()).unwrap();
    assert_eq!(pair.json("")["total"]["change"], 50_000);
    pair.diff("-o new/2").failed(1, "refusing to overwrite");
    pair.diff("-o new/diff.svg").succeeded();
    pair.diff("-o new/diff.svg").succeeded();
}
