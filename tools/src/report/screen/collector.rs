//! The collector for a person.

use std::io::{self, Write};

use ljprof_core::analysis::Lengths;
use ljprof_core::event::VmState;

use super::{memory, table};
use crate::facts::cpu_period_nanos;
use crate::style::TITLE;
use crate::text::{counted, grouped, percent, time};
use crate::view::collector::{Collector, Pauses};

const ROWS: usize = 3;

pub fn write(out: &mut dyn Write, collector: &Collector, top: Option<usize>) -> io::Result<()> {
    let recording = &collector.profile.recording;
    let cycles = match recording.meta.memory {
        Some(_) => format!("{} seen, as a lower bound", counted(recording.collections(), "cycle")),
        None => "cycles were not counted, since memory was not recorded".into(),
    };
    writeln!(out, "\n{TITLE}Collector:{TITLE:#} {cycles}")?;
    if recording.meta.cpu_hz.is_some() {
        let cpu = recording.cpu_by_state[VmState::Collector as usize];
        let (share, samples) =
            (percent(cpu.nanos as f64, recording.cpu.nanos as f64), counted(cpu.samples, "sample"));
        writeln!(out, "  {} of CPU time ({share}), estimated from {samples}", time(cpu.nanos))?;
    }
    let count = top.unwrap_or(ROWS);
    match &collector.pauses {
        None => writeln!(out, "\nPauses were not recorded; use LJPROF=cpu,mem")?,
        Some([requested, automatic]) => {
            let method = if requested.is_exact(&requested.lengths) {
                "exact"
            } else {
                "each is timed, and the count is estimated"
            };
            pauses(out, collector, requested, ["Pauses for collectgarbage", method], count)?;
            let period = time(cpu_period_nanos(&recording.meta));
            let method =
                format!("estimated to within {period}, and only those with two samples or more");
            pauses(
                out,
                collector,
                automatic,
                ["Pauses that allocation brought on", &method],
                count,
            )?;
        }
    }
    match &collector.garbage {
        Some(garbage) => memory::write(out, garbage, Some(count)),
        None => writeln!(out, "\nWho made the garbage was not recorded; use LJPROF=cpu,mem"),
    }
}

fn pauses(
    out: &mut dyn Write,
    collector: &Collector,
    pauses: &Pauses,
    [title, method]: [&str; 2],
    count: usize,
) -> io::Result<()> {
    let figures = |it: &Lengths| {
        [
            grouped(it.count),
            time(it.total_nanos),
            time(it.percentile(99)),
            time(it.longest_nanos),
            String::new(),
        ]
    };
    if pauses.stacks.is_empty() {
        return writeln!(out, "\n{TITLE}{title}:{TITLE:#} none ({method})");
    }
    let [number, total, p99, longest, _] = figures(&pauses.lengths);
    writeln!(
        out,
        "\n{TITLE}{title}:{TITLE:#} {number}, {total} in all, p99 {p99}, longest {longest}\n  ({method})"
    )?;
    let lines = |(path, lengths): &(_, Lengths)| {
        table::stack_rows(figures(lengths), collector.paths.frames(*path))
    };
    table::write(
        out,
        ["count", "total", "p99", "longest", "stack"],
        pauses.stacks.iter().take(count).flat_map(lines),
    )?;
    if pauses.stacks.len() > count {
        writeln!(
            out,
            "  and {}; --top shows them",
            counted((pauses.stacks.len() - count) as u64, "more stack")
        )?;
    }
    Ok(())
}
