//! A program that the host starts inherits nothing of ours, and a host ends when it means to.

use crate::harness::{Launch, cc};

const REPLACING: &str = "execl execlp execle execv execvp execve execvpe fexecve";
const RETURNING: &str = "system popen posix_spawn posix_spawnp fork vfork failure";

fn check_inheritance(setting: &str) {
    let host = cc::program("starting", &["-lluajit-5.1"]);
    for way in REPLACING.split(' ').chain(RETURNING.split(' ')) {
        let launch = Launch::new(&host).args([setting, way]);
        let (profiled, bare) = (launch.run(), launch.bare().run());
        let expected = if way == "failure" { "-1 2\n" } else { "1 2 3 4 5 6 " };
        assert!(bare.stdout.starts_with(expected), "{way}\n{bare}");
        assert_eq!(profiled.stdout, bare.stdout, "{way}");
        if RETURNING.split(' ').any(|known| known == way) && setting != "block" {
            let cpu = profiled.capture().folded("cpu");
            assert!(cpu.under("spin") > 20_000.0, "sampling must go on after {way}\n{cpu}");
        }
    }
}

#[test]
fn no_timer_or_signal_is_inherited() {
    check_inheritance("default");
}

#[test]
fn ignored_signals_stay_ignored() {
    check_inheritance("ignore");
}

#[test]
fn a_blocked_signal_is_not_left_pending() {
    check_inheritance("block");
}

#[test]
fn the_process_ends_with_its_last_thread() {
    let host = cc::program("last_thread", &["-lluajit-5.1", "-pthread"]);
    for when in ["alone", "before", "after", "forked"] {
        let outcome = Launch::new(&host).arg(when).run();
        let last = if when == "alone" { "" } else { "last thread\n" };
        assert_eq!(outcome.stdout, format!("{last}exit handler\n"), "{when}");
        assert_eq!(outcome.captures().len(), if when == "forked" { 2 } else { 1 }, "{outcome}");
        for capture in outcome.captures() {
            capture.assert_complete();
            assert!(capture.folded("cpu").under("spin") > 0.0, "{when}");
        }
    }
}
