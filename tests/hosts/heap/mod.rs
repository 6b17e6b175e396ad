//! Heap snapshots, against the collector's own count and what releasing each holder frees.

mod busy;
mod damaged;
mod holders;
mod occasions;
mod sums;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::harness::nginx::Nginx;
use crate::harness::{Host, Launch, Process, product, repository};

const MIB: f64 = 1024.0 * 1024.0;

fn with_modules(launch: Launch) -> Launch {
    ["pause.lua", "restless.lua", "busy.lua"].into_iter().fold(launch, |launch, name| {
        launch.file(name, fs::read(repository("tests/hosts/lua/heap").join(name)).unwrap())
    })
}

fn script(host: &Host, name: &str) -> Launch {
    with_modules(host.script(&format!("tests/hosts/lua/heap/{name}.lua")))
}

/// With its worker's id.
fn nginx(host: &Host, adjust: fn(Launch) -> Launch) -> (Nginx, String) {
    let nginx = Nginx::start(host, "tests/hosts/lua/heap/handler.lua", "", |launch| {
        adjust(with_modules(launch).through(Nginx::OPEN_FOLDER))
    });
    let worker = nginx.get().lines().last().unwrap().into();
    (nginx, worker)
}

/// Waits for the script's `number`th pause, and gives the heap's size then.
fn paused(process: &Process, number: usize) -> f64 {
    let size = |process: &Process| {
        let text = process.stdout();
        let line =
            text.split_inclusive('\n').filter(|it| it.starts_with("paused")).nth(number - 1)?;
        line.strip_suffix('\n')?.rsplit(' ').next()?.parse().ok()
    };
    process.wait_until("a pause", |process| size(process).is_some());
    size(process).unwrap()
}

fn go_on(process: &Process) {
    fs::write(process.path("go"), "").unwrap();
}

/// Runs `ljprof heap`, and gives the file, which is in the process's folder.
fn take(process: &Process, arguments: &[&str]) -> PathBuf {
    let outcome = product::ljprof(&["heap", "-o"]).arg(process.path("")).args(arguments).run();
    outcome.stdout.trim_end().into()
}

fn take_of(process: &Process) -> PathBuf {
    take(process, &[&process.pid().to_string()])
}

fn json(file: &Path, flags: &[&str]) -> Value {
    let outcome = product::ljprof(&["report", "--json"]).arg(file).args(flags).run();
    serde_json::from_str::<Value>(&outcome.stdout).unwrap()["heap"].take()
}

/// The bytes of the one holder whose path has this text.
#[track_caller]
fn held(heap: &Value, path: &str) -> f64 {
    let all = heap["holders"].as_array().unwrap();
    let found: Vec<_> =
        all.iter().filter(|it| it["path"].as_str().unwrap().contains(path)).collect();
    assert_eq!(found.len(), 1, "{path} in {:#?}", Vec::from_iter(all.iter().map(|it| &it["path"])));
    found[0]["bytes"].as_f64().unwrap()
}
