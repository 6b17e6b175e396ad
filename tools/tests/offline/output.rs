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
