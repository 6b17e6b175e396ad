//! Asks `/proc` which threads are blocked in a system call. That does not disturb them.

use std::io;

use ljprof_core::luajit::walk::Registers;

use super::background;

/// For each thread, where it has made the call, if it is in one. The kernel gives no frame pointer.
pub fn places_of(threads: Vec<u32>) -> Vec<io::Result<Option<Registers>>> {
    let place = |thread| {
        std::fs::read_to_string(format!("/proc/self/task/{thread}/syscall")).map(|it| parse(&it))
    };
    background::isolated(move || threads.into_iter().map(place).collect()).unwrap_or_default()
}

/// The call's number and six arguments come first. A thread in no call has fewer fields.
fn parse(line: &str) -> Option<Registers> {
    let mut fields = line.split_whitespace().skip(7);
    let mut next = || u64::from_str_radix(fields.next()?.strip_prefix("0x")?, 16).ok();
    Some(Registers { sp: next()?, pc: next()?, fp: 0 })
}
