//! Which files get into a page.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use ljprof_core::event::*;

use super::{APP, data_of_page, make_page, write_old};
use crate::support::*;

/// A capture of a process in `directory`, which ran a function defined at `line` of `chunk`.
fn running(chunk: &str, line: u32, directory: &Path) -> Capture {
    let mut capture = Capture::new();
    capture.meta.directory = text(directory.to_str().unwrap());
    capture.meta.memory = None;
    let function =
        Function::Lua { name: text("f"), chunk: text(chunk), line, marks: Default::default() };
    capture.samples(1, VmState::LuaFunction, &[(function, line + 1, Role::Plain)]);
    capture
}

/// How many lines the page has of the chunk, and its note.
fn shown(folder: &Path, chunk: &str, line: u32, options: &str) -> (usize, String) {
    fs::write(folder.join("app.ljprof"), running(chunk, line, &folder.join("run")).complete())
        .unwrap();
    make_page(folder, &format!("app.ljprof {options}"));
    let source = &data_of_page(folder)["sources"][0];
    (source["lines"].as_array().unwrap().len(), source["note"].as_str().unwrap_or("").into())
}

#[track_caller]
fn assert_left_out((lines, note): (usize, String), reason: &str) {
    assert!(lines == 0 && note.contains(reason), "{lines} lines: {note}");
}

#[test]
fn source_is_found_where_it_ran_or_where_the_user_says() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, whole) = (folder.path(), (11, String::new()));
    write_old(&folder.join("run/app.lua"), APP);
    write_old(&folder.join("run/tool"), format!("#!/usr/bin/env tarantool\n{APP}"));
    write_old(&folder.join("checkout/lib/moved.lua"), APP);

    assert_eq!(shown(folder, "@./app.lua", 5, ""), whole);
    assert_eq!(shown(folder, "@tool", 6, ""), (12, String::new()));
    write_old(&folder.join("run/long.lua"), format!("{}function f()\nend", " ".repeat(5000)));
    assert_eq!(shown(folder, "@long.lua", 1, ""), (2, String::new()));
    assert_eq!(shown(folder, APP, 5, ""), whole);
    let guess = "Found only by the ending of its path, as checkout/lib/moved.lua, so it may be another file.";
    assert_eq!(
        shown(folder, "@/srv/v2/lib/moved.lua", 5, "--source-dir checkout"),
        (11, guess.into())
    );
    assert!(make_page(folder, "app.ljprof --source-dir checkout").contains("(1 found only by"));
    assert_left_out(shown(folder, "@/srv/v2/lib/moved.lua", 5, ""), "not found");
    assert_left_out(shown(folder, "=stdin", 0, ""), "not loaded from a file");
    for chunk in ["@app.lua", APP] {
        assert_left_out(shown(folder, chunk, 5, "--no-source"), "--no-source");
        assert!(!fs::read_to_string(folder.join("page.html")).unwrap().contains("return a + b"));
    }
}

#[test]
fn only_lua_source_is_embedded() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, run) = (folder.path(), folder.path().join("run"));
    write_old(&run.join("passwords"), "password = 'secret'\n");
    write_old(&run.join("script"), "#!/bin/sh\n# lua secret\n");
    write_old(&run.join("binary.lua"), "secret\0");
    write_old(&run.join("huge.lua"), "-- secret\n".repeat(110_000));
    symlink("passwords", run.join("link.lua")).unwrap();
    fs::create_dir(run.join("folder.lua")).unwrap();
    assert!(Command::new("mkfifo").arg(run.join("pipe.lua")).status().unwrap().success());

    for (names, reason) in [
        (["passwords", "script", "link.lua"], "for its name"),
        (["binary.lua", "folder.lua", "pipe.lua"], "not a regular file of Lua"),
    ] {
        for name in names {
            for chunk in [format!("@{name}"), format!("@/elsewhere/{name}")] {
                assert_left_out(shown(folder, &chunk, 0, "--source-dir run"), reason);
                assert!(!fs::read_to_string(folder.join("page.html")).unwrap().contains("secret"));
            }
        }
    }
    let allow = "--allow-source run/script";
    assert_left_out(shown(folder, "@passwords", 0, allow), "--allow-source FILE lets it in");
    assert!(
        make_page(folder, "app.ljprof").contains("passwords: The file is left out for its name")
    );
    assert_eq!(shown(folder, "@script", 0, allow), (2, String::new()));
    assert_left_out(shown(folder, "@huge.lua", 0, ""), "over 1 MiB");
}

#[test]
fn a_changed_file_is_not_passed_off_as_what_ran() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, file) = (folder.path(), folder.path().join("run/app.lua"));
    write_old(&file, format!("-- A new first line.\n{APP}"));
    assert_left_out(shown(folder, "@app.lua", 5, ""), "not those that were recorded");
    write_old(&file, "local function f()");
    assert_left_out(shown(folder, "@app.lua", 1, ""), "not those that were recorded");

    fs::write(&file, APP).unwrap();
    let (lines, note) = shown(folder, "@app.lua", 5, "");
    assert!(lines == 11 && note.contains("newer than the recording"), "{note}");
    let printed = make_page(folder, "app.ljprof");
    assert!(printed.contains("warning: app.lua: The file is newer"), "{printed}");
    assert!(printed.contains("holds the text of 1 source file"), "{printed}");

    let mut undated = running("@app.lua", 5, &folder.join("run"));
    undated.meta.started_unix_nanos = 0;
    fs::write(folder.join("undated.ljprof"), undated.complete()).unwrap();
    assert!(make_page(folder, "undated.ljprof").contains("The recording has no date"));

    write_old(&folder.join("other/app.lua"), APP.replace("a + b", "a - b"));
    let mut other = running("@app.lua", 5, &folder.join("other"));
    other.meta.pid += 1;
    fs::write(folder.join("other.ljprof"), other.complete()).unwrap();
    assert_left_out(shown(folder, "@app.lua", 5, "other.ljprof"), "hold different ones");
}

#[test]
fn the_recorded_path_wins() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    write_old(&folder.join("run/vendor/init.lua"), APP);
    write_old(&folder.join("mine/init.lua"), "-- mine\nreturn 1\n");
    assert_eq!(shown(folder, "@vendor/init.lua", 0, "--source-dir mine"), (11, String::new()));
    write_old(&folder.join("run/vendor/init.lua"), "-- long\n".repeat(140_000));
    assert_left_out(shown(folder, "@vendor/init.lua", 0, "--source-dir mine"), "over 1 MiB");
}

#[test]
fn lua_is_shown_whatever_its_name() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    for (name, text) in [
        ("a.LUA", "\nx = 1"),
        ("a.tl", "\nlocal x: number = 1"),
        ("a.script", "\nlocal x = 1"),
        ("nvim-tool", "#!/usr/bin/env -S nvim -l\nx = 1"),
        ("bom-tool", "\u{feff}#!/usr/bin/env luajit\nx = 1"),
        ("game-tool", "#!/opt/game\nfor i = 1, 2 do end"),
        ("compiled.fnl", "\nlocal x = 1"),
    ] {
        write_old(&folder.join("run").join(name), text);
        assert_eq!(shown(folder, &format!("@{name}"), 0, ""), (2, String::new()), "{name}");
    }
    write_old(&folder.join("run/a.fnl"), "(local x 1)\n(local f (fn [y]\n  (+ x y)))");
    let (lines, note) = shown(folder, "@a.fnl", 2, "");
    assert!(lines == 3 && note.contains("only if its compiler kept them"), "{note}");
    assert_left_out(shown(folder, "@a.fnl", 7, ""), "--correlate");
}

#[test]
fn a_file_gives_one_page_however_it_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, clean) = (folder.path(), format!("#!/opt/game\n{APP}"));
    let page = |text: &str| {
        write_old(&folder.join("run/tool"), text);
        assert_eq!(shown(folder, "@tool", 6, ""), (12, String::new()), "{text:?}");
        fs::read(folder.join("page.html")).unwrap()
    };
    let expected = page(&clean);
    assert_eq!(
        data_of_page(folder)["sources"][0]["functions"].to_string(),
        "[[2,4],[6,8],[10,12]]"
    );
    for end in ["\n", "\r\n", "\r"] {
        for text in [format!("\u{feff}{clean}"), clean.trim_end().into(), format!("{clean}\n\n")] {
            assert!(page(&text.replace('\n', end)) == expected, "{end:?} in {text:?}");
        }
    }
}

#[test]
fn a_relative_chunk_is_sought_where_the_host_was() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    write_old(&folder.join("m.lua"), "-- first\nreturn 1");
    write_old(&folder.join("app/m.lua"), "-- app\nreturn 1");
    write_old(&folder.join("game/main.lua"), "-- game\nreturn 1");
    let source = |chunk: &str, loaded_in: &[&str]| {
        let mut capture = running(chunk, 0, folder);
        capture.meta.arguments[1] = text("game/");
        capture.events.extend(loaded_in.iter().map(|name| {
            let directory = text(folder.join(name).to_str().unwrap());
            Event::ChunkLoaded(ChunkLoad { chunk: text(chunk), directory })
        }));
        fs::write(folder.join("app.ljprof"), capture.complete()).unwrap();
        make_page(folder, "app.ljprof");
        let source = &data_of_page(folder)["sources"][0];
        format!("{} {}", source["lines"][0], source["note"])
    };
    assert_eq!(source("@m.lua", &[]), r#""-- first" null"#);
    assert_eq!(source("@m.lua", &["app"]), r#""-- app" null"#);
    assert!(source("@m.lua", &["app", ""]).contains("hold different ones"));
    assert!(source("@main.lua", &[]).starts_with(r#""-- game" "Found only by the ending"#));
}
