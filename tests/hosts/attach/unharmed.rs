//! Whatever a host is doing, it goes on with the same results.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::{attach, finish, script};
use crate::harness::nginx::Nginx;
use crate::harness::{Host, Launch, serving};

const JEMALLOC: &str = "libjemalloc.so.2";

fn attaches() -> usize {
    std::env::var("LJTEST_ATTACHES").map_or(2, |text| text.parse().unwrap())
}

/// A process can be attached to only once, so each time takes a new one.
fn attach_to_each(launch: &Launch, is_busy: bool) {
    for _ in 0..attaches() {
        let process = launch.ready();
        attach(&process);
        process.ljprof(&["start", "--mode", "all"]).run();
        if is_busy {
            process.wait_for_count("samples", 5);
        }
        finish(process).capture();
    }
}

test_on!(main + no_gc64 + musl: whatever_it_is_doing);
fn whatever_it_is_doing(host: &Host) {
    let steady = script(host, "steady");
    attach_to_each(&steady.clone().arg("idle"), false);
    attach_to_each(&steady.clone().arg("trace"), true);
    if host.is_musl {
        // It maps and unmaps larger blocks so often that the host is never outside the allocator.
        attach_to_each(&steady.args(["malloc", "small"]), true);
    } else {
        attach_to_each(&steady.clone().arg("malloc"), true);
        attach_to_each(&steady.arg("malloc").env("LD_PRELOAD", JEMALLOC), true);
    }
}

test_on!([tarantool]: on_the_smallest_fiber);
fn on_the_smallest_fiber(host: &Host) {
    attach_to_each(&script(host, "steady").arg("fiber"), true);
}

test_on!([sysbench]: with_many_threads);
fn with_many_threads(host: &Host) {
    attach_to_each(&script(host, "threads").args(["--threads=24", "--time=0", "run"]), true);
}

test_on!([nginx]: workers_answer_as_before);
fn workers_answer_as_before(host: &Host) {
    for round in 0..2 * attaches() {
        let nginx = Nginx::start(host, "tests/hosts/lua/attach/handler.lua", "", |launch| {
            launch.bare().env("LD_PRELOAD", if round % 4 < 2 { "" } else { JEMALLOC })
        });
        let answer = |text: String| text.lines().last().unwrap().to_owned();
        let expected = answer(nginx.get());
        let attaching = nginx.process.ljprof(&["attach", "--children"]).spawn();
        while round % 2 == 1 && !attaching.has_ended() {
            assert_eq!(answer(nginx.get()), expected);
        }
        let attached = attaching.wait();
        assert!(
            attached.status.success() && attached.stderr.matches("attached to").count() == 2,
            "{attached}"
        );
        assert_eq!(answer(nginx.get()), expected);
        nginx.process.signal(Signal::QUIT);
        let outcome = nginx.process.wait();
        assert!(outcome.status.success() && outcome.stderr.is_empty(), "{outcome}");
    }
}

test_on!([tarantool, luajit, musl]: a_kill_of_the_command_leaves_the_host_alone);
fn a_kill_of_the_command_leaves_the_host_alone(host: &Host) {
    let (mut random, mut kills_within) = (fastrand::Rng::with_seed(1), 0);
    for round in 0..6 * attaches() {
        let process = script(host, "steady").arg(["trace", "idle"][round % 2]).ready();
        let is_traced = || {
            let status = std::fs::read_to_string(format!("/proc/{}/status", process.pid()));
            !status.unwrap().contains("TracerPid:\t0")
        };
        let command = process.ljprof(&["attach"]).spawn();
        let mut due = None;
        // It is killed at the first moment that it has a hold on the host, past a random delay.
        while !command.has_ended() {
            if is_traced()
                && *due.get_or_insert_with(|| {
                    Instant::now() + Duration::from_micros(random.u64(..25_000))
                }) < Instant::now()
            {
                command.signal(Signal::KILL);
                kills_within += 1;
                break;
            }
        }
        command.wait();
        attach(&process);
        finish(process);
    }
    assert!(kills_within > 0);
}

test_on!([luajit, musl]: while_it_waits_for_another_thread);
fn while_it_waits_for_another_thread(host: &Host) {
    let process = serving(host, "obey").bare().ready();
    process.send_order(
        r#"ffi.cdef("int pthread_create(long *, void *, void *, const char *); int pthread_join(long, void *); int system(const char *);")
        local thread = ffi.new("long[1]")
        C.pthread_create(thread, nil, C.system, "echo waiting; until [ -e go ]; do sleep 0.05; done")
        assert(C.pthread_join(thread[0], nil) == 0)"#,
    );
    process.wait_until("the thread", |it| it.stdout().contains("waiting"));
    attach(&process);
    std::fs::write(process.path("go"), "").unwrap();
    process.wait_until("the join", |it| it.stdout().contains("obeyed"));
}
