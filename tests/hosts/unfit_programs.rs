//! Programs that cannot take the library still run under `ljprof run` and `ljprof doctor`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::harness::{Host, Launch, cc, copy_program, product};

fn for_musl() -> PathBuf {
    cc::compile_with("musl-gcc", "greeter", "musl_greeter", &[])
}

fn write_program(path: &Path, contents: impl AsRef<[u8]>) {
    let written = tempfile::NamedTempFile::new().unwrap();
    fs::write(&written, contents).unwrap();
    copy_program(written.path(), path);
}

#[track_caller]
fn assert_runs_unprofiled(launch: Launch, cause: &str) {
    let bare = launch.clone().bare().outcome();
    let outcome = launch.clone().through_ljprof_run(&[]).outcome();
    assert_eq!((outcome.status, &outcome.stdout), (bare.status, &bare.stdout), "{outcome}");
    assert_eq!(outcome.host_stderr(), bare.host_stderr());
    outcome.assert_said(&["runs unprofiled", cause]);
    let doctor = launch.bare().through(["doctor", "--duration", "1h", "--"]);
    let outcome = doctor.through([product::executable()]).outcome();
    assert_eq!(outcome.status.code(), Some(1), "{outcome}");
    let ending = format!("it failed ({})", bare.status);
    assert!(outcome.stdout.contains(cause) && outcome.stdout.contains(&ending), "{outcome}");
}

#[test]
fn a_musl_program_starts_however_it_is_reached() {
    let (program, temporary) = (for_musl(), tempfile::tempdir().unwrap());
    let folder = temporary.path();
    symlink(&program, folder.join("link")).unwrap();
    write_program(&folder.join("direct"), format!("#!{}\n", program.display()));
    write_program(&folder.join("by_env"), "#!/usr/bin/env -S A=1 link\n");
    write_program(&folder.join("wrapper"), "#!/bin/sh\nlink\nexec link\n");
    write_program(&folder.join("outer"), "#!/bin/sh\n\"$(dirname \"$0\")/wrapper\"\n");
    let path = format!("{}:/usr/bin:/bin", folder.display());
    assert_eq!(Launch::new(&program).bare().outcome().stdout, "started\n");
    assert_runs_unprofiled(Launch::new(&program), "musl_greeter uses musl");
    let with_path = Launch::new("env").args(["-u", "HOME", &format!("PATH={path}"), "link"]);
    assert_runs_unprofiled(with_path, "musl_greeter uses musl");
    for words in [
        "link",
        "direct",
        "by_env",
        "wrapper",
        "outer",
        "env A=1 direct",
        "nice link",
        "sh -c link",
    ] {
        let words: Vec<_> = words.split(' ').collect();
        let launch = Launch::new(words[0]).args(&words[1..]).env("PATH", &path);
        assert_runs_unprofiled(launch, "musl_greeter uses musl");
    }
}

test_on!([luajit]: a_host_that_starts_a_musl_program_is_profiled);
fn a_host_that_starts_a_musl_program_is_profiled(host: &Host) {
    let code = format!("os.execute('{}')", for_musl().display());
    let outcome = host.command().args(["-e", &code]).through_ljprof_run(&[]).run();
    assert_eq!((&*outcome.stdout, outcome.host_stderr().len()), ("started\n", 0), "{outcome}");
    outcome.assert_said(&["one program runs unprofiled", "uses musl"]);
    outcome.capture().assert_complete();
}

test_on!([musl]: with_both_libraries_each_program_gets_its_own);
fn with_both_libraries_each_program_gets_its_own(host: &Host) {
    let launch = host.command().bare().args(["-e", "os.execute('luajit -e \"print(1)\"')"]);
    let outcome = launch.through(["run", "--"]).through([product::executable_for_both()]).run();
    assert_eq!((&*outcome.stdout, outcome.host_stderr().len()), ("1\n", 0), "{outcome}");
    assert_eq!(outcome.captures().len(), 2, "{outcome}");
    outcome.captures().iter().for_each(|capture| capture.assert_complete());
}

/// The copied loader finds the system's glibc, so the one beside it is only looked at.
#[test]
fn a_program_with_an_old_glibc_of_its_own() {
    let temporary = tempfile::tempdir().unwrap();
    let [loader, versions, glibc] =
        ["ld.so", "versions", "libc.so.6"].map(|it| temporary.path().join(it));
    write_program(&loader, fs::read("/lib64/ld-linux-x86-64.so.2").unwrap());
    fs::write(&versions, "GLIBC_2.2.5 { global: *; };").unwrap();
    let script = format!("-Wl,--version-script={}", versions.display());
    fs::copy(cc::library("greeter", "old_glibc.so", &[&script]), glibc).unwrap();
    let linker = format!("-Wl,--dynamic-linker={}", loader.display());
    let program = cc::compile("greeter", "old_greeter", &[&linker]);
    for launch in [Launch::new(&program), Launch::new("nice").arg(&program)] {
        assert_runs_unprofiled(
            launch,
            "old_greeter has a glibc of its own, which lacks the GLIBC_2.",
        );
    }
}
