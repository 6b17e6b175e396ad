//! `-o OUT`, which every command that makes a file shares.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use ljprof_core::event::VmState;

use crate::support::*;

const FOLDED: &str = "f (app.lua:1) 1000\n";

fn capture() -> Capture {
    let mut capture = Capture::new();
    capture.samples(1, VmState::LuaFunction, &[lua("f", 1)]);
    capture
}

fn export(folder: &Path, out: &str) -> Outcome {
    Outcome::of(command(folder, "export app.ljprof --format folded -o").arg(out))
}

#[test]
fn it_goes_to_a_file_or_says_why_not() {
    let folder = folder_with(&capture().complete());
    let folder = folder.path();
    assert_eq!(export(folder, "out").succeeded(), "");
    assert_eq!(fs::read_to_string(folder.join("out")).unwrap(), FOLDED);
    assert_eq!(export(folder, "-").succeeded(), FOLDED);
    assert_eq!(export(folder, "/dev/stdout").succeeded(), FOLDED);
    export(folder, "no/out").failed(1, "cannot write no/out: No such file");
    export(folder, ".").failed(1, "cannot write .: Is a directory");
    export(folder, "/dev/full").failed(1, "No space left");
}

#[test]
fn it_never_goes_over_the_capture() {
    let file = capture().complete();
    let folder = folder_with(&file);
    let (folder, path) = (folder.path(), folder.path().join("app.ljprof"));
    symlink(&path, folder.join("soft")).unwrap();
    fs::hard_link(&path, folder.join("hard")).unwrap();
    for out in ["./app.ljprof", "soft", "hard"] {
        export(folder, out).failed(1, "refusing to overwrite");
    }
    let appending = File::options().append(true).open(&path).unwrap();
    Outcome::of(command(folder, "export app.ljprof --format folded").stdout(appending))
        .failed(1, "stdout: refusing to overwrite");
    assert_eq!(fs::read(path).unwrap(), file);
}

#[test]
fn a_file_is_replaced_through_its_link_and_keeps_its_mode() {
    let folder = folder_with(&capture().complete());
    let (folder, real) = (folder.path(), folder.path().join("real"));
    symlink("real", folder.join("link")).unwrap();
    export(folder, "link").succeeded();
    fs::write(&real, "longer than what takes its place").unwrap();
    fs::set_permissions(&real, Permissions::from_mode(0o600)).unwrap();
    export(folder, "link").succeeded();
    assert!(folder.join("link").is_symlink());
    assert_eq!(fs::read_to_string(&real).unwrap(), FOLDED);
    assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_failure_halfway_leaves_the_earlier_file() {
    let capture = capture();
    let mut file = capture.encode(&[&capture.events, &capture.events[2..]]);
    *file.last_mut().unwrap() ^= 1;
    let folder = folder_with(&file);
    let folder = folder.path();
    fs::write(folder.join("out"), "earlier").unwrap();
    Outcome::of(&mut command(folder, "export app.ljprof --format sysprof -o out"))
        .failed(1, "ljprof: app.ljprof: ");
    assert_eq!(fs::read_to_string(folder.join("out")).unwrap(), "earlier");
    assert_eq!(fs::read_dir(folder).unwrap().count(), 2);
}

#[test]
fn no_command_replaces_a_recording_that_it_does_not_read() {
    let mut capture = capture();
    capture.alloc(64, &[lua("f", 1)]);
    let file = capture.complete();
    let folder = folder_with(&file);
    let folder = folder.path();
    let run = |arguments: &str| Outcome::of(&mut command(folder, arguments));
    run("export app.ljprof --format memprof -o memprof.bin").succeeded();
    run("export app.ljprof --format sysprof -o sysprof.bin").succeeded();
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut zipped, &file).unwrap();
    let newer = [&file[..8], &[9], &file[9..]].concat();
    for (name, bytes) in [
        ("a.ljprof", &file[..]),
        ("renamed", &file),
        ("cut", &file[..10]),
        ("newer", &newer),
        ("zipped", &zipped.finish().unwrap()),
        ("unwritten.ljprof", &[]),
    ] {
        fs::write(folder.join(name), bytes).unwrap();
    }
    symlink("a.ljprof", folder.join("link.html")).unwrap();
    let captures =
        ["a.ljprof", "renamed", "cut", "newer", "zipped", "unwritten.ljprof", "link.html"];
    let dumps = ["memprof.bin", "sysprof.bin"].map(|name| (name, "dump of Tarantool's"));
    for (name, what) in captures.map(|name| (name, "capture")).into_iter().chain(dumps) {
        let before = fs::read(folder.join(name)).unwrap();
        for start in [
            "html app.ljprof -o",
            "export app.ljprof --format pprof -o",
            "export app.ljprof --format memprof -o",
        ] {
            run(&format!("{start} {name}"))
                .failed(1, &format!("{name}: refusing to overwrite the {what}"));
        }
        let _ = fs::remove_file(folder.join("graph.svg"));
        symlink(name, folder.join("graph.svg")).unwrap();
        run("diff app.ljprof app.ljprof -o graph.svg")
            .failed(1, "graph.svg: refusing to overwrite");
        for arguments in ["report app.ljprof", "memprof memprof.bin", "sysprof sysprof.bin"] {
            if !before.is_empty() {
                let appending = File::options().append(true).open(folder.join(name)).unwrap();
                Outcome::of(command(folder, arguments).stdout(appending))
                    .failed(1, &format!("stdout: refusing to overwrite the {what}"));
            }
        }
        assert_eq!(fs::read(folder.join(name)).unwrap(), before);
    }
    fs::write(folder.join("text"), "ljs (app.lua:1) 1\n").unwrap();
    export(folder, "text").succeeded();
}

#[test]
fn running_out_of_memory_is_a_failure_that_leaves_the_earlier_file() {
    let mut capture = capture();
    for line in 0..20_000 {
        capture.samples(1, VmState::LuaFunction, &[lua("f", line), lua("g", line)]);
    }
    let folder = folder_with(&capture.complete());
    let folder = folder.path();
    let limited = |mebibytes: u32, arguments: &str| {
        let script = format!(r#"ulimit -v {} && exec "$0" {arguments}"#, mebibytes * 1024);
        let mut shell = std::process::Command::new("sh");
        Outcome::of(shell.current_dir(folder).args(["-c", &script, env!("CARGO_BIN_EXE_ljprof")]))
    };
    let least = (1..).find(|&limit| limited(limit, "--version").code == Some(0)).unwrap() + 2;
    // The limit rises until it is enough, so memory runs out at each stage in turn.
    for arguments in ["html app.ljprof -o out", "export app.ljprof --format svg -o out"] {
        fs::write(folder.join("out"), "earlier").unwrap();
        let outcomes = (least..).step_by(12).map(|limit| limited(limit, arguments));
        let mut failures = 0;
        for outcome in outcomes.take_while(|outcome| outcome.code != Some(0)) {
            outcome.failed(1, "out of memory");
            assert_eq!(fs::read_to_string(folder.join("out")).unwrap(), "earlier");
            assert_eq!(fs::read_dir(folder).unwrap().count(), 2);
            failures += 1;
        }
        assert!(failures > 0);
    }
}
