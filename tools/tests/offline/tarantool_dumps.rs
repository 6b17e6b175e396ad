//! Files that Tarantool wrote, whole and spoilt.

use crate::support::*;

const KNOWN: &str = "memprof-v3-known_allocs.bin";
const CPU: &str = "sysprof-v2-cpu_split.bin";

fn dump(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/../tests/samples/tarantool/{name}", env!("CARGO_MANIFEST_DIR")))
        .unwrap()
}

fn saved(name: &str) -> String {
    String::from_utf8(dump(name)).unwrap()
}

/// A report's rows, each with the lines under it. Only neighbours that tie are put in order.
fn rows(report: &str) -> Vec<String> {
    let mut rows: Vec<String> = Vec::new();
    for line in report.split_inclusive('\n') {
        match rows.last_mut() {
            Some(row) if line.starts_with('\t') => row.push_str(line),
            Some(row) if line == "\n" && row.contains("Overrides") && !row.ends_with("\n\n") => {
                row.push_str(line);
            }
            _ => rows.push(line.into()),
        }
    }
    let rank = |row: &str| {
        let count = row.split_once(" events\t").and_then(|(start, _)| start.rsplit(' ').next());
        count.or_else(|| row.split_once(" holds ")?.1.split(':').next()).map(String::from)
    };
    rows.chunk_by_mut(|a, b| rank(a).is_some() && rank(a) == rank(b)).for_each(<[_]>::sort);
    rows
}

fn stream_start(file: &[u8]) -> usize {
    file.windows(4).position(|bytes| bytes == b"\x80ljm" || bytes == b"\x80ljp").unwrap() + 1
}

#[test]
fn memory_dumps_give_tarantools_report() {
    for name in ["v3-chunks", "v3-known_allocs", "v3-leak-jit", "v1-known_allocs"] {
        let outcome = ljprof("memprof", &dump(&format!("memprof-{name}.bin")));
        assert_eq!(outcome.stderr, "");
        let expected = saved(&format!("memprof-{name}.txt")).replace(" bytes", "B");
        assert_eq!(rows(&outcome.succeeded()), rows(&expected), "{name}");
    }
}

#[test]
fn the_flags_do_what_tarantools_do() {
    let report = ljprof("memprof --leak-only --human-readable", &dump(KNOWN)).succeeded();
    let expected = saved("memprof-v3-known_allocs.leak-only.human-readable.txt");
    assert_eq!(rows(&report), rows(&expected));
}

#[test]
fn the_cpu_dump_keeps_its_traces_and_lua_frames() {
    let stacks = ljprof("sysprof", &dump(CPU)).succeeded();
    let samples = |text: &str| -> u64 {
        let rows = stacks.lines().filter(|row| row.contains(text));
        rows.map(|row| row.split_once(";\t").unwrap().1.parse::<u64>().unwrap()).sum()
    };
    assert_eq!(samples(""), 250);
    assert_eq!(samples("@cpu_split.lua:7;TRACE [2] started at @cpu_split.lua:9;"), 142);
    assert_eq!(samples("@cpu_split.lua:34;@cpu_split.lua:23;@cpu_split.lua:13;"), 43);
    assert_eq!(samples("@cpu_split.lua:34;@cpu_split.lua:24;builtin#88;"), 22);
    let lua_rows = stacks.lines().filter(|row| row.contains("@run.lua:0;"));
    assert!(lua_rows.into_iter().all(|row| row.starts_with("_start:0x")), "{stacks}");
}

#[test]
fn a_report_of_a_cpu_dump_says_that_its_times_are_assumed() {
    let report = json("", &dump(CPU));
    assert_eq!(report["recordings"][0]["format"], "sysprof");
    assert_eq!(report["cpu"]["samples"], 250);
    assert_eq!(report["cpu"]["states"]["trace"]["samples"], 142);
    assert!(warning_codes(&report).contains(&"sysprof-file"));
    assert!(ljprof("report", &dump(CPU)).stderr.contains("each sample counts as 10 ms"));
}

#[test]
fn only_memprof_misplaces_resized_blocks() {
    let file = dump("memprof-v3-chunks.bin");
    assert!(ljprof("memprof", &file).succeeded().contains("INTERNAL holds 128B"));
    assert!(folded("--metric live-bytes", &file).contains("[unknown] 880\n"));
    assert_eq!(warning_codes(&json("", &file)), ["memprof-file", "began-late"]);
}

#[test]
fn what_a_dump_does_not_hold_is_refused() {
    ljprof("report --metric retained-bytes", &dump(KNOWN)).failed(1, "do not record collections");
    ljprof("report --metric cpu", &dump(KNOWN)).failed(1, "holds no CPU samples");
    ljprof("export --format memprof", &dump(CPU)).failed(1, "holds no memory events");
    ljprof("memprof", &dump(CPU)).failed(1, "holds CPU samples, which `sysprof` reads");
    ljprof("sysprof", &dump(KNOWN)).failed(1, "holds memory events, which `memprof` reads");
}

#[test]
fn an_exported_dump_gives_the_same_report() {
    for name in ["memprof-v3-chunks", "memprof-v3-leak-jit"] {
        let folder = folder_with(&dump(&format!("{name}.bin")));
        let run = |arguments| Outcome::of(&mut command(folder.path(), arguments)).succeeded();
        run("export app.ljprof --format memprof -o out");
        assert_eq!(rows(&run("memprof out")), rows(&saved(&format!("{name}.txt"))));
    }
}

#[test]
fn bad_files_are_refused_with_their_cause() {
    for (parser, name) in [("memprof", KNOWN), ("sysprof", CPU)] {
        let (file, stream) = (dump(name), stream_start(&dump(name)));
        let with = |at: usize, byte| [&file[..at], &[byte], &file[at + 1..]].concat();
        let cases = [
            (Vec::new(), "the file is empty".into()),
            (b"local x = 1\n".to_vec(), "nor a file of Tarantool's profilers".into()),
            (file[..2].to_vec(), "cut short at byte 2".into()),
            (file[..500].to_vec(), "cut short at byte 500".into()),
            (with(3, 4), "newer Tarantool (symbol table version 4".into()),
            (with(3, 2), "symbol table version 2 is not supported".into()),
            (with(stream + 3, 9), "stream version 9, and this ljprof reads up to".into()),
            (with(7, 5), "damaged at or after byte 7: a symbol is of no known kind".into()),
            (with(stream, b'x'), "no stream follows the symbol table".into()),
            (with(file.len() - 1, 0x7f), format!("no known kind; `head -c {}`", file.len() - 1)),
            ([&file[..], b"x"].concat(), "bytes follow the stream's end".into()),
        ];
        for (file, cause) in cases {
            let cause: String = cause;
            ljprof(parser, &file).failed(1, &cause);
            ljprof("report", &file).failed(1, &cause);
        }
    }
}

#[test]
fn a_cut_dump_gives_what_it_holds() {
    for (parser, name) in [("memprof", KNOWN), ("sysprof", CPU)] {
        let file = dump(name);
        let cut = &file[..file.len() - 1];
        let outcome = ljprof(parser, cut);
        assert!(outcome.stderr.contains(&format!("cut short at byte {}", cut.len())));
        assert_eq!(outcome.succeeded(), ljprof(parser, &file).succeeded());
        assert_eq!(warning_codes(&json("", cut))[..2], ["cut", "ended-early"]);
    }
}
