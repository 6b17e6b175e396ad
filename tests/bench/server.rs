//! nginx under wrk: with one worker, and with many that are replaced all the time.

use std::time::Duration;

use rustix::process::Signal;

use crate::harness::nginx::Nginx;
use crate::harness::{Process, hosts};
use crate::measure::{Spread, alternate, children_cpu, rounds, table};
use crate::modes::{BUDGET, DEFAULT, IDLE, Mode, WAITS};
use crate::pairs::{cores, on_core};

const SECONDS: u32 = 3;

struct Served {
    per_second: f64,
    p99_micros: f64,
    cpu_seconds: f64,
}

#[derive(Clone, Copy)]
struct Server {
    workers: u32,
    reloads: u32,
    connections: u32,
    handler: &'static str,
}

const USUAL: Server =
    Server { workers: 1, reloads: 0, connections: 16, handler: "tests/bench/lua/handler.lua" };

pub fn one_worker() {
    compare("nginx with one worker", USUAL, &[IDLE, BUDGET, DEFAULT]);
}

pub fn reloads() {
    compare(
        "nginx with 16 workers, reloaded twice",
        Server { workers: 16, reloads: 2, ..USUAL },
        &[DEFAULT],
    );
}

pub fn many_connections() {
    let server = Server { connections: 1000, handler: "tests/bench/lua/waiting.lua", ..USUAL };
    compare("nginx with 1,000 connections, whose requests wait", server, &[DEFAULT, WAITS]);
}

fn compare(title: &str, server: Server, modes: &[Mode]) {
    table(title, &["profiler", "requests a second", "p99", "CPU time a request, in pairs"]);
    let all: Vec<_> = [None, None].into_iter().chain(modes.iter().copied().map(Some)).collect();
    let results = alternate(&all, rounds(), |&mode| serve(server, mode));
    let bare = &results[0];
    let rate = Spread::of(bare.iter().map(|run| run.per_second));
    let p99 = Spread::of(bare.iter().map(|run| run.p99_micros));
    println!("| none | {rate:.0} | {p99:.0} µs | |");
    for (mode, runs) in all.iter().zip(&results).skip(1) {
        let rate = Spread::paired(runs, bare, |run, bare| run.per_second / bare.per_second);
        let p99 = Spread::paired(runs, bare, |run, bare| run.p99_micros / bare.p99_micros);
        let cpu = Spread::of((0..rounds()).map(|_| in_pair(server, *mode)));
        println!(
            "| {} | {rate:.3} | {p99:.3} | {cpu:.3} |",
            mode.map_or("nothing", |mode| mode.name)
        );
    }
}

/// Two servers share one core, and so meet the same noise. Their loads share another.
fn in_pair(server: Server, mode: Option<Mode>) -> f64 {
    let cores = cores();
    let pair = on_core(cores[0], || [mode, None].map(|mode| start(server, mode)));
    let loads =
        on_core(cores[cores.len() - 1], || pair.each_ref().map(|nginx| load(server, nginx)));
    reload(server, &pair);
    let printed = loads.map(|load| load.wait().stdout);
    let served = pair.into_iter().zip(printed).map(|(nginx, printed)| finish(nginx, &printed));
    let costs: Vec<_> = served.map(|it| it.cpu_seconds / it.per_second).collect();
    costs[0] / costs[1]
}

fn serve(server: Server, mode: Option<Mode>) -> Served {
    let nginx = start(server, mode);
    let load = load(server, &nginx);
    reload(server, std::slice::from_ref(&nginx));
    finish(nginx, &load.wait().stdout)
}

fn start(Server { workers, handler, .. }: Server, mode: Option<Mode>) -> Nginx {
    Nginx::start(&hosts::nginx(), handler, &format!("worker_processes {workers};"), |it| {
        let launch = it.through(Nginx::OPEN_FOLDER);
        mode.map_or_else(|| launch.clone().bare(), |mode| mode.apply(launch.clone()))
    })
}

fn load(Server { connections, .. }: Server, nginx: &Nginx) -> Process {
    let wrk = hosts::wrk().script("tests/bench/lua/load.lua").bare();
    wrk.args(["-t1", &format!("-c{connections}"), &format!("-d{SECONDS}s"), &nginx.url()]).spawn()
}

fn reload(Server { reloads, .. }: Server, servers: &[Nginx]) {
    for _ in 0..reloads {
        std::thread::sleep(Duration::from_secs(SECONDS.into()) / (reloads + 1));
        servers.iter().for_each(|nginx| nginx.process.signal(Signal::HUP));
    }
}

fn finish(nginx: Nginx, printed: &str) -> Served {
    let before = children_cpu();
    nginx.process.signal(Signal::QUIT);
    let outcome = nginx.process.wait();
    assert!(outcome.status.success() && !printed.contains("Non-2xx"), "{printed}{outcome}");
    let last = printed.lines().last().unwrap();
    let figures: Vec<f64> = last.split(' ').map(|word| word.parse().expect(last)).collect();
    Served { per_second: figures[0], p99_micros: figures[1], cpu_seconds: children_cpu() - before }
}
