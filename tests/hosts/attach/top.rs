//! `ljprof top`, and recordings beside the process's own.

use super::script;
use crate::harness::{Host, Launch, assert_near, product, serving};

test_on!([luajit]: a_recording_beside_the_processes_own_has_a_rate_of_its_own);
fn a_recording_beside_the_processes_own_has_a_rate_of_its_own(host: &Host) {
    let process = serving(host, "spin").env("LJPROF_START", "now").env("LJPROF_HZ", "20").ready();
    let own = process.status()["recording"]["file"].take();
    let report = process
        .ljprof(&["record", "--hz", "200", "--duration", "1s"])
        .run()
        .capture()
        .json_report();
    let figure = |name: &str| report["cpu"][name].as_f64().unwrap();
    assert_near("the rate", figure("samples") / figure("total_us") * 1e6, 200.0, 40.0);
    assert_eq!(report["complete"], true);

    // A command that is killed takes its recording with it, so there is always room for another.
    for _ in 0..6 {
        let top = process.ljprof(&["top", "--interval", "100ms"]).spawn();
        top.wait_until("a picture", |it| it.stdout().contains("Last "));
    }
    let status = process.status();
    assert_eq!((&status["recording"]["file"], &status["recording"]["cpu_hz"]), (&own, &20.into()));
}

test_on!([tarantool]: with_no_terminal_it_prints_pictures_and_writes_no_file);
fn with_no_terminal_it_prints_pictures_and_writes_no_file(host: &Host) {
    let process = script(host, "service").ready();
    let outcome = process.ljprof(&["top", "--attach", "--flush-traces", "-n", "3"]).run();
    let last = outcome.stdout.rsplit(" (pid ").next().unwrap();
    for (title, first) in [("CPU", "grind"), ("Allocation", "string.rep"), ("Waits", "service.lua")]
    {
        let table = last.split_once(&format!("{title} by function\n")).expect(last).1;
        assert!(
            table
                .lines()
                .skip(1)
                .take(if title == "Waits" { 4 } else { 1 })
                .any(|row| row.contains(first)),
            "{outcome}"
        );
    }
    assert!(
        last.contains("heap ") && last.contains("collection") && !last.contains('\x1b'),
        "{outcome}"
    );
    assert_eq!((outcome.stdout.matches("Last ").count(), outcome.files_in("").len()), (3, 0));
    assert_eq!(process.status()["state"], "idle");

    let kept =
        process.ljprof(&["top", "-n", "1", "--group-by", "procedure", "-o", "kept.ljprof"]).run();
    assert!(kept.stdout.contains("procedure=heavy"), "{kept}");
    assert_eq!(kept.capture().json_report()["complete"], true);
}

test_on!([tarantool]: its_keys_work_in_a_terminal);
fn its_keys_work_in_a_terminal(host: &Host) {
    let process = script(host, "service").ready();
    let server = Launch::new("tmux").bare().args(["-S", "socket", "-D"]).spawn();
    server.wait_until("tmux", |it| it.path("socket").exists());
    let tmux = |arguments: &[&str]| {
        Launch::new("tmux").bare().arg("-S").arg(server.path("socket")).args(arguments).run().stdout
    };
    let command = format!(
        "{} top --attach --flush-traces {}; echo ended with $?; sleep 100",
        product::executable().display(),
        process.pid()
    );
    tmux(&["new-session", "-d", "-x", "100", "-y", "20", &command]);
    let screen = || tmux(&["capture-pane", "-p"]);
    let sees = |text: &str| {
        server.wait_until(text, |_| [text, "ended with"].iter().any(|it| screen().contains(it)));
        assert!(screen().contains(text), "{text} is not in\n{}{}", screen(), process.stderr());
    };
    sees("grind (module.lua:1)");
    for (key, text) in [
        ("Tab", "Allocation by function"),
        ("3", "Waits by function"),
        ("l", "procedure=light"),
        ("1", "procedure=heavy"),
        ("s", "\u{25be}total%"),
        ("Space", "paused"),
    ] {
        tmux(&["send-keys", key]);
        sees(text);
    }
    let paused = screen();
    std::thread::sleep(std::time::Duration::from_millis(1500));
    assert_eq!(screen(), paused);
    tmux(&["send-keys", "q"]);
    sees("ended with 0");
    assert!(!screen().contains("CPU by"));
}
