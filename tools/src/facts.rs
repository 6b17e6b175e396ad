//! The facts of a recording that several outputs give, so that they all give them alike.

use ljprof_core::analysis::{Metric, Recording, Spread, Unit};
use ljprof_core::budget::{Budget, Cost};
use ljprof_core::event::{HeapKind, Meta, Timer, VmState};
use ljprof_core::latency::StallKind;

use crate::text::{clock_range, clock_time, counted, plain, quantity, time};

/// The VM's states, grouped as a Lua programmer thinks of them.
pub const STATE_GROUPS: [(&str, &[VmState]); 9] = [
    ("compiled", &[VmState::Trace]),
    ("interpreted", &[VmState::Interpreter, VmState::LuaFunction]),
    ("fast builtins", &[VmState::FastFunction]),
    ("C", &[VmState::CFunction]),
    ("GC", &[VmState::Collector]),
    ("JIT compiler", &[VmState::Recording, VmState::Optimizing, VmState::Assembling]),
    ("trace exits", &[VmState::TraceExit]),
    ("host", &[VmState::Host]),
    ("profiler", &[VmState::Profiler]),
];

/// What follows the first file's command line, lest it be taken for that of them all.
pub fn other_programs(Recording { meta, files, .. }: &Recording) -> &'static str {
    let has_others = files.iter().any(|file| file.meta.executable != meta.executable);
    if has_others { " and other programs" } else { "" }
}

/// `pid 4242`, `120 ms`, `LuaJIT 2.1`
pub fn heading_facts(recording: &Recording) -> Vec<String> {
    let Recording { meta, vms, files, processes, .. } = recording;
    let mut facts = vec![match processes.len() {
        1 => format!("pid {}", meta.pid),
        count => format!("{count} processes"),
    }];
    facts.extend((files.len() > processes.len()).then(|| format!("{} files", files.len())));
    facts.push(match meta.snapshot {
        Some(_) => clock_time(meta.started_unix_nanos, "%F %T %Z"),
        None => time(recording.duration_nanos),
    });
    facts.push(match vms.values().next() {
        Some(vm) if vms.len() == 1 && !vm.version.is_empty() => plain(&vm.version),
        _ => counted(vms.len() as u64, "VM"),
    });
    facts.extend((!recording.complete).then(|| "ended early".into()));
    facts
}

/// The start and the end of what a recording's figures cover, in nanoseconds since 1970.
pub fn covered(recording: &Recording) -> Option<[u64; 2]> {
    let Meta { started_unix_nanos: origin, snapshot, .. } = recording.meta;
    let start = origin.saturating_add(recording.start_nanos);
    (origin != 0 && snapshot.is_none())
        .then_some([start, start.saturating_add(recording.duration_nanos)])
}

pub fn covered_text(recording: &Recording) -> Option<String> {
    covered(recording).map(|[start, end]| clock_range(start, end))
}

/// `212 Hz on average (106 to 997)`, if a budget has chosen the rate.
pub fn budgeted_rate(recording: &Recording) -> Option<String> {
    let [lowest, mean, highest] = recording.spending?.cpu_hz()?;
    let range = (lowest < highest).then(|| format!(" on average ({lowest} to {highest})"));
    Some(format!("{mean} Hz{}", range.unwrap_or_default()))
}

/// `32.0 KiB`, or `480 KiB on average (32.0 KiB to 1.00 MiB)`. `bytes` is the coarsest of any file.
pub fn sampling_interval(recording: &Recording, bytes: u64) -> String {
    let size = |bytes| quantity(bytes as f64, Unit::Bytes);
    match recording.spending.and_then(|spending| spending.intervals) {
        Some(spread @ Spread { least, most, .. }) if least < most && bytes <= most => {
            format!("{} on average ({} to {})", size(spread.mean()), size(least), size(most))
        }
        _ => size(bytes),
    }
}

/// `sampling took 0.84% of the CPU time, within its budget of 1%`
pub fn budget_outcome(budget: Budget, cost: Cost) -> String {
    let percent = 100.0 * cost.nanos as f64 / cost.process_nanos.max(1) as f64;
    // Rounded up, so that what is over never reads as equal.
    let percent = (percent * 100.0).ceil() / 100.0;
    let verdict = if budget.covers(cost) { "within" } else { "over" };
    format!("sampling took {percent:.2}% of the CPU time, {verdict} its budget of {budget}")
}

/// The time between samples, or its mean under a budget; a millisecond when there are none.
pub fn cpu_period_nanos(meta: &Meta) -> u64 {
    (1_000_000_000 / u64::from(meta.cpu_hz.unwrap_or(1000).max(1))).max(1)
}

pub fn timer_name(timer: Timer) -> &'static str {
    match timer {
        Timer::Perf => "perf",
        Timer::Posix => "posix",
    }
}

pub fn describe_metric(metric: Metric) -> &'static str {
    match metric {
        Metric::Cpu => "CPU time",
        Metric::AllocBytes => "Bytes allocated",
        Metric::AllocCount => "Blocks allocated",
        Metric::LiveBytes => "Bytes live at the end",
        Metric::LiveCount => "Blocks live at the end",
        Metric::PeakBytes => "Bytes live at the peak",
        Metric::RetainedBytes => "Live bytes that survived the last collection",
        Metric::Wait => "Time waited",
        Metric::Wall => "CPU time and time waited",
        Metric::HeldBytes => "Bytes held",
        Metric::HeldCount => "Objects held",
    }
}

pub fn describe_heap(heap: HeapKind) -> &'static str {
    match heap {
        HeapKind::Lua => "Lua heap",
        HeapKind::Malloc => "malloc",
        HeapKind::Tuples => "Tuples and indexes",
    }
}

pub fn describe_stall(kind: StallKind) -> &'static str {
    match kind {
        StallKind::Cpu => "computed",
        StallKind::Blocked => "blocked",
        StallKind::Gc => "collected",
        StallKind::Unseen => "not seen",
    }
}
