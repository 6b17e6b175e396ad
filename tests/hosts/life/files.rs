//! Our files are private, and the host's files, and anybody else's, are left alone.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::{script, work_by_file};
use crate::harness::{Host, Launch, cc};

fn check_descriptors(launch: Launch) {
    for log_file in ["", "log"] {
        let outcome = launch.clone().file("own", "").env("LJPROF_LOG_FILE", log_file).run();
        assert_eq!(fs::read(outcome.path("own")).unwrap(), b"");
        let work = work_by_file(&outcome.captures(), &["before", "after", "child"]);
        assert_eq!(work, ["before+after", "child"], "{outcome}");
    }
}

test_on!([luajit]: reused_descriptors_are_never_written_to);
fn reused_descriptors_are_never_written_to(host: &Host) {
    check_descriptors(script(host, "descriptors.lua"));
}

test_on!([luajit]: nor_are_they_where_close_range_is_refused);
fn nor_are_they_where_close_range_is_refused(host: &Host) {
    let launcher = cc::program("refuse_close_range", &[]);
    check_descriptors(script(host, "descriptors.lua").arg("shared").through([launcher]));
}

/// The shell's `$$` becomes the host's id.
fn after_shell(host: &Host, commands: &str) -> Launch {
    let commands = format!(r#"{commands} && exec "$@""#);
    host.command().args(["-e", "local _"]).through(["sh", "-c", &commands, "sh"])
}

test_on!([luajit]: files_are_private);
fn files_are_private(host: &Host) {
    let launch = after_shell(host, "umask 0 && echo old > old.ljprof");
    for (out, name) in [("new-%n.ljprof", "new-0001.ljprof"), ("old.ljprof", "old.ljprof")] {
        let outcome = launch.clone().env("LJPROF_OUT", out).env("LJPROF_LOG_FILE", "log").run();
        outcome.capture_at(name).assert_complete();
        for name in [name, "log"] {
            let mode = fs::metadata(outcome.path(name)).unwrap().permissions().mode();
            assert_eq!(mode & 0o777, 0o600, "{name}");
        }
    }
}

test_on!([luajit]: a_chosen_name_follows_no_link_and_replaces_nothing);
fn a_chosen_name_follows_no_link_and_replaces_nothing(host: &Host) {
    let numbered = |number| format!("luajit-PID-000{number}.ljprof");
    let suffixed = ["a-PID.ljprof", "a-PID-0002.ljprof", "a-PID-0003.ljprof", "a-PID-0004.ljprof"];
    for (out, names) in
        [("", [1, 2, 3, 4].map(numbered)), ("a-%p.ljprof", suffixed.map(Into::into))]
    {
        let [link, dangling, earlier, _] = names.clone().map(|name| name.replace("PID", "$$"));
        let plant = format!("ln -s kept {link} && ln -s absent {dangling} && cp kept {earlier}");
        let outcome = after_shell(host, &plant).file("kept", "kept").env("LJPROF_OUT", out).run();

        let [link, _, earlier, free] = names.map(|n| n.replace("PID", &outcome.pid.to_string()));
        for name in [link, earlier] {
            assert_eq!(fs::read_to_string(outcome.path(name)).unwrap(), "kept");
        }
        assert!(!outcome.path("absent").exists());
        outcome.capture_at(&free).assert_complete();
    }
}
