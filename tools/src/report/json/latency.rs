//! Groups, waits, stalls and the collector, for scripts. docs/json.md is their contract.

use ljprof_core::analysis::{Lengths, Metric, Recording, StallAt, Urgency};
use ljprof_core::event::VmState;
use ljprof_core::labels;
use ljprof_core::latency::{StallKind, WaitKind};
use serde_json::{Map, Value, json};

use super::memory;
use super::numbers::{micros, set_estimate, whole};
use crate::text::plain;
use crate::view::Label;
use crate::view::collector::{Collector, Pauses};
use crate::view::groups::Group;
use crate::view::stalls::Stalls;
use crate::view::waits::{Row, Waits};

pub fn groups(groups: &[Group], recording: &Recording, top: usize) -> Value {
    let group = |group: &Group| {
        let mut fields = json!({ "labels": label_map(&group.labels) });
        for (name, metric) in [
            ("cpu_us", Metric::Cpu),
            ("wait_us", Metric::Wait),
            ("alloc_bytes", Metric::AllocBytes),
        ] {
            if metric.is_recorded(&recording.meta) {
                set_estimate(&mut fields, name, group.weights[metric]);
            }
        }
        fields
    };
    groups.iter().take(top).map(group).collect()
}

pub fn waits(waits: &Waits, top: usize) -> Value {
    let request = |(label, total): &(labels::Label, f64)| json!({ "labels": label_map([label]), "total_us": whole(*total) });
    let row = |row: &Row| {
        let mut fields = lengths(&row.lengths, !row.is_sampled());
        set_estimate(&mut fields, "total_us", row.total);
        fields["class"] = match row.urgency {
            Urgency::Request => "request",
            Urgency::Other => "other",
            Urgency::Idle => "idle",
        }
        .into();
        fields["kind"] = if row.kind == WaitKind::Blocked { "blocked" } else { "suspended" }.into();
        fields["open"] = row.open.into();
        fields["requests"] = row.requests.iter().map(request).collect();
        fields["frames"] = frames(waits.frames(row));
        fields
    };
    waits.rows.iter().take(top).map(row).collect()
}

pub fn stalls(stalls: &Stalls, top: usize) -> Value {
    let recording = &stalls.profile.recording;
    let stall = |at: &StallAt| {
        json!({
            "start_us": micros(at.start_nanos),
            "start_unix_us": micros(recording.meta.started_unix_nanos.saturating_add(at.start_nanos)),
            "duration_us": micros(at.stall.nanos),
            "cpu_us": micros(at.stall.cpu_nanos),
            "kind": match at.stall.kind {
                StallKind::Cpu => "cpu",
                StallKind::Blocked => "blocked",
                StallKind::Gc => "gc",
                StallKind::Unseen => "unseen",
            },
            "open": at.stall.is_open,
            "pid": recording.pid(at.thread.process),
            "thread": at.thread.id,
            "labels": label_map(&*at.labels),
            "frames": frames(stalls.frames(at)),
        })
    };
    stalls.longest(top).into_iter().map(stall).collect()
}

pub fn collector(collector: &Collector, top: usize) -> Value {
    let pauses = |pauses: &Pauses| {
        let stack = |(path, part): &(_, Lengths)| {
            let mut fields = lengths(part, pauses.is_exact(part));
            fields["frames"] = frames(collector.paths.frames(*path));
            fields
        };
        let mut fields = lengths(&pauses.lengths, pauses.is_exact(&pauses.lengths));
        fields["stacks"] = pauses.stacks.iter().take(top).map(stack).collect();
        fields
    };
    let recording = &collector.profile.recording;
    let cpu = recording.cpu_by_state[VmState::Collector as usize];
    json!({
        "cycles": recording.meta.memory.map(|_| recording.collections()),
        "cpu_us": recording.meta.cpu_hz.map(|_| micros(cpu.nanos)),
        "requested": collector.pauses.as_ref().map(|[requested, _]| pauses(requested)),
        "automatic": collector.pauses.as_ref().map(|[_, automatic]| pauses(automatic)),
        "garbage": collector.garbage.as_ref().map(|answer| memory::value(answer, Some(top))),
    })
}

fn lengths(lengths: &Lengths, is_exact: bool) -> Value {
    json!({
        "count": lengths.count,
        "total_us": micros(lengths.total_nanos),
        "median_us": micros(lengths.percentile(50)),
        "p99_us": micros(lengths.percentile(99)),
        "longest_us": micros(lengths.longest_nanos),
        "exact": is_exact,
    })
}

fn label_map<'a>(labels: impl IntoIterator<Item = &'a labels::Label>) -> Value {
    let entry = |label: &labels::Label| (plain(&label.key), plain(&label.value).into());
    labels.into_iter().map(entry).collect::<Map<_, _>>().into()
}

fn frames<'a>(leaf_first: impl Iterator<Item = &'a Label>) -> Value {
    leaf_first.collect::<Vec<_>>().into_iter().rev().map(|label| json!(label)).collect()
}
