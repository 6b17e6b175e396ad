//! Many VMs and threads are told apart, and leave nothing behind.

use std::collections::{BTreeMap, BTreeSet};

use ljprof_core::event::{Event, Function};

use super::{script, source};
use crate::harness::nginx::Nginx;
use crate::harness::{Capture, Host, Launch, cc, hosts};

/// Fails unless the samples and the allocations under each of two tags have a VM of their own.
/// Gives the number of threads that those samples came from.
fn check_told_apart(capture: &Capture) -> usize {
    capture.assert_complete();
    let (mut functions, mut tags) = (Vec::new(), vec![None]);
    let (mut sampled, mut allocating, mut threads) =
        (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for event in capture.events() {
        match event {
            Event::Function(function) => {
                let name = match &*function {
                    Function::Lua { name, .. } => String::from_utf8_lossy(name),
                    _ => "".into(),
                };
                functions.push(name.strip_prefix("tagged_").map(str::to_owned));
            }
            Event::Stack { parent, frame } => {
                let own = functions[frame.function.0 as usize].clone();
                tags.push(own.or_else(|| tags[parent.0 as usize].clone()));
            }
            Event::Sample { thread, vm, stack, .. } => {
                if let Some(tag) = &tags[stack.0 as usize] {
                    sampled.insert((vm.unwrap(), tag.clone()));
                    threads.insert(thread);
                }
            }
            Event::Alloc { vm, stack, .. } => {
                allocating.extend(tags[stack.0 as usize].clone().map(|tag| (vm, tag)));
            }
            _ => {}
        }
    }
    assert_eq!(sampled, allocating);
    let by_vm: BTreeMap<_, _> = sampled.iter().cloned().collect();
    let distinct: BTreeSet<_> = by_vm.values().collect();
    assert_eq!((sampled.len(), by_vm.len(), distinct.len()), (2, 2, 2), "{sampled:?}");
    threads.len()
}

test_on!([sysbench]: vms_made_on_their_threads);
fn vms_made_on_their_threads(host: &Host) {
    let outcome = script(host, "tagged.lua").args(["--threads=2", "--events=2", "run"]).run();
    assert_eq!(check_told_apart(&outcome.capture()), 2);
}

test_on!([wrk]: vms_handed_to_other_threads);
fn vms_handed_to_other_threads(host: &Host) {
    let handler = "tests/hosts/lua/life/request.lua";
    let nginx = Nginx::start(&hosts::nginx(), handler, "master_process off;", Launch::bare);
    let wrk = script(host, "tagged.lua").args(["-t2", "-c2", "-d170s", &nginx.url()]).spawn();
    wrk.wait_until("both VMs to work", |wrk| wrk.stdout().matches("worked").count() >= 2);
    wrk.signal(rustix::process::Signal::INT);
    assert_eq!(check_told_apart(&wrk.wait().capture()), 2);
}

test_on!([lupa]: vms_on_one_thread);
fn vms_on_one_thread(host: &Host) {
    let program = "import lupa.luajit21 as lupa\n\
        vms = [lupa.LuaRuntime(), lupa.LuaRuntime()]\n\
        for tag in [0, 1, 0]: vms[tag].execute(f'tag = {tag} dofile(\"tagged.lua\")')";
    let launch = host.command().args(["-c", program]).file("tagged.lua", source("tagged.lua"));
    let outcome = launch.file("common.lua", source("common.lua")).run();
    assert_eq!(check_told_apart(&outcome.capture()), 1);
}

#[test]
fn vms_and_threads_in_a_loop_leak_nothing() {
    let host = cc::program("many_vms", &["-lluajit-5.1", "-pthread"]);
    // malloc would count the freed blocks in its threads' caches as handed out.
    let launch = Launch::new(host).env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0");
    // Each thread still gets its timers, but no run of new stacks fills the table of those.
    let outcome = launch.env("LJPROF_HZ", "1").run();
    let numbers = |line: &str| line.split(' ').map(|number| number.parse().unwrap()).collect();
    let rounds: Vec<Vec<i64>> = outcome.stdout.lines().map(numbers).collect();
    // A round has 80 VMs and 80 threads. A leak shows in every round; a table that fills does not.
    // malloc's smallest block takes 32 bytes.
    let allowances = [("heap", 80 * 31), ("pages", 79), ("threads", 0), ("fds", 0), ("timers", 0)];
    for (index, (what, allowance)) in allowances.into_iter().enumerate() {
        let least = rounds.windows(2).map(|pair| pair[1][index] - pair[0][index]).min().unwrap();
        assert!(least <= allowance, "{what} grew\n{outcome}");
    }
    let capture = outcome.capture();
    capture.assert_complete();
    assert_eq!(capture.count(|event| matches!(event, Event::VmClosed { .. })), 480);
}
