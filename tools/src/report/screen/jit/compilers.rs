//! The compilers' totals and limits, and a storm of flushes.

use std::io::{self, Write};

use ljprof_core::jit::{Barrier, Flush, Limit};

use super::words::time;
use crate::text::{counted, grouped, percent};
use crate::view::jit::{Compilers, Jit, flush_name};

pub fn storm(out: &mut dyn Write, jit: &Jit) -> io::Result<()> {
    let Some(storm) = &jit.storm else { return Ok(()) };
    let (compiling, interpreting) = (jit.total.compiler, jit.flushed_micros());
    let times = counted(storm.count, "time");
    writeln!(out, "\nAll compiled code was flushed {times}, as {}", storm.text)?;
    writeln!(
        out,
        "  explains up to {} of all time: {} in the compiler, and {} outside traces",
        percent(compiling + interpreting, jit.total.split.sum()),
        time(compiling),
        time(interpreting),
    )?;
    storm.hint.iter().try_for_each(|hint| writeln!(out, "  hint: {hint}"))
}

pub fn totals(out: &mut dyn Write, jit: &Jit) -> io::Result<()> {
    let Some(Compilers { total, recorded, limits, limits_differ, .. }) = &jit.compilers else {
        return Ok(());
    };
    let (root, side) = (grouped(total.root_traces), grouped(total.side_traces));
    let since = if total == recorded { "" } else { ", counting those before the recording" };
    writeln!(out, "\nTraces compiled: {root} root, {side} side{since}")?;

    let flushes = Flush::ALL.map(|flush| (flush_name(flush), total.flushes[flush as usize]));
    let exits = [(Limit::MaxSide, Barrier::MaxSide), (Limit::TrySide, Barrier::TrySide)]
        .map(|(limit, barrier)| (limit.name(), jit.barriers[barrier as usize]));
    writeln!(out, "  Flushes: {}. Side exits given up: {}", by_cause(&flushes), by_cause(&exits))?;

    let settings = Limit::ALL.map(|limit| format!("{}={}", limit.name(), limits[limit as usize]));
    let (first, second) = settings.split_at(5);
    let note = if *limits_differ { " (the highest of any VM)" } else { "" };
    writeln!(out, "  Limits: {}\n          {}{note}", first.join(" "), second.join(" "))
}

fn by_cause(counts: &[(&str, u64)]) -> String {
    let counts = counts.iter().filter(|&&(_, count)| count > 0);
    let parts: Vec<_> =
        counts.map(|&(name, count)| format!("{} ({name})", grouped(count))).collect();
    if parts.is_empty() { "none".into() } else { parts.join(", ") }
}
