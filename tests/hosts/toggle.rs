//! The signal that starts and stops a recording.

use rustix::process::Signal;

use crate::harness::{Host, Launch, Process, cc, serving};

fn send_default_signal(process: &Process) {
    let command = format!("kill -{} {}", libc::SIGRTMIN() + 4, process.pid());
    Launch::new("sh").bare().args(["-c", &command]).run();
}

test_on!([tarantool, luajit]: each_pair_of_signals_makes_a_numbered_file);
fn each_pair_of_signals_makes_a_numbered_file(host: &Host) {
    for manner in ["spin", "sleep"] {
        let process = serving(host, manner).env("LJPROF_OUT", "%n.ljprof").ready();
        assert_eq!((process.status()["state"].as_str(), &*process.stderr()), (Some("idle"), ""));
        for number in 1..=2 {
            let name = format!("000{number}.ljprof");
            assert!(!process.path(&name).exists());
            send_default_signal(&process);
            process.wait_for_message("recording to", number);
            process.wait_for_count("samples", if manner == "spin" { 20 } else { 0 });
            send_default_signal(&process);
            process.wait_for_message("wrote", number);
            let capture = process.capture_at(name);
            capture.assert_complete();
            if manner == "spin" {
                let cpu = capture.folded("cpu");
                assert!(cpu.under("spin") > 0.9 * cpu.total(), "{cpu}");
            }
        }
    }
}

#[test]
fn the_hosts_own_handler_still_runs() {
    let host = Launch::new(cc::program("handling_host", &["-lluajit-5.1"]));
    for when in ["before", "after"] {
        let launch = host.clone().arg(when).env("LJPROF_START", "manual");
        let process = launch.env("LJPROF_SIGNAL", "USR2").env("LJPROF_OUT", "out").ready();
        for (message, output) in [("recording to", "handled\n"), ("wrote", "handled\nhandled\n")] {
            process.signal(Signal::USR2);
            process.wait_for_message(message, 1);
            process.wait_until(output, |process| process.stdout() == format!("ready\n{output}"));
        }
        process.capture_at("out").assert_complete();
    }
}

test_on!([luajit]: with_none_the_signal_is_the_hosts_alone);
fn with_none_the_signal_is_the_hosts_alone(host: &Host) {
    use std::os::unix::process::ExitStatusExt;
    let process = serving(host, "sleep").env("LJPROF_SIGNAL", "none").ready();
    send_default_signal(&process);
    assert_eq!(process.wait().status.signal(), Some(libc::SIGRTMIN() + 4));
}
