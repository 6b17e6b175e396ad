//! What the default recording costs besides throughput: start-up, pauses and memory.

use std::time::Duration;

use crate::harness::{Launch, Process, hosts};
use crate::measure::{Spread, alternate, cost, rounds, setting, table};
use crate::overhead::SERVICE;

pub fn start_up() {
    table("Start and exit", &["program", "added ms"]);
    let programs = [
        ("luajit", hosts::luajit().command().args(["-e", "os.exit(0)"])),
        ("Tarantool", hosts::tarantool().command().args(["-e", "os.exit(0)"])),
        ("true, which has no LuaJIT", Launch::new("/bin/true")),
    ];
    for (name, launch) in programs {
        let costs = alternate(&[launch.clone(), launch.bare()], 10 * rounds(), cost);
        let added = Spread::paired(&costs[0], &costs[1], |with, bare| with.wall - bare.wall);
        println!("| {name} | {:.2} |", added.scaled(1e3));
    }
}

pub fn pauses() {
    table("The longest pause in a loop that fills 200 MB", &["profiler", "ms"]);
    let script = hosts::luajit().script("tests/bench/lua/pauses.lua");
    let launches = [
        ("none", script.clone().bare()),
        ("default", script.clone()),
        ("rotating every 100 ms", script.clone().env("LJPROF_ROTATE", "100ms")),
        ("toggled every 100 ms", script.env("LJPROF_START", "manual").arg("toggle")),
    ];
    let longest = |(_, launch): &(_, Launch)| launch.run().stdout.trim().parse::<f64>().unwrap();
    for ((name, _), pauses) in launches.iter().zip(alternate(&launches, rounds(), longest)) {
        println!("| {name} | {:.2} |", Spread::of(pauses));
    }
}

pub fn memory() {
    let seconds = setting("LJTEST_BENCH_SECONDS", 30).max(3);
    let title = format!("Added resident MiB, in {seconds} s of service.lua");
    table(&title, &["host", "first third", "second", "last", "most"]);
    let hosts = [("luajit", hosts::luajit()), ("Tarantool", hosts::tarantool())];
    let running = hosts.map(|(name, host)| {
        let endless = host.script(SERVICE.0).arg("1e12");
        (name, [endless.spawn(), endless.bare().spawn()])
    });
    let mut added = [const { Vec::new() }; 2];
    for _ in 0..seconds {
        std::thread::sleep(Duration::from_secs(1));
        for (added, (_, [with, bare])) in added.iter_mut().zip(&running) {
            added.push(resident_mib(with) - resident_mib(bare));
        }
    }
    for ((name, _), added) in running.iter().zip(added) {
        let thirds = added.chunks_exact(seconds / 3).take(3);
        let thirds: Vec<_> =
            thirds.map(|third| format!("{:.1}", Spread::of(third.to_vec()))).collect();
        let most = added.into_iter().fold(f64::MIN, f64::max);
        println!("| {name} | {} | {most:.1} |", thirds.join(" | "));
    }
}

fn resident_mib(process: &Process) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).expect("a live host");
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}
