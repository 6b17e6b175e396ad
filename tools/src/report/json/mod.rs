//! The report for scripts. docs/json.md is its contract: fields are added, and never changed.

mod holders;
mod jit;
mod latency;
mod memory;
mod numbers;

use std::io::{self, Write};

use ljprof_core::analysis::{CpuTime, File, Metric, Recording, Spending};
use ljprof_core::event::{Interval, VmState};
use serde_json::{Map, Value, json};

use self::numbers::{micros, set_estimate, whole};
use super::topic::Topic;
use crate::facts::covered;
use crate::facts::timer_name;
use crate::input::{Input, InputFile, Origin, Warning};
use crate::text::{plain, unit_name};
use crate::view::memory::Question;
use crate::view::resident::Resident;
use crate::view::{FunctionRow, View, groups};

const SCHEMA: u32 = 1;

pub fn write(
    out: &mut dyn Write,
    input: &Input,
    view: &View,
    metrics: &[Metric],
    warnings: &[Warning],
    topic: &Topic,
    top: Option<usize>,
) -> io::Result<()> {
    let recording = &input.profile.recording;
    let metrics: Map<_, _> =
        metrics.iter().map(|&metric| (metric.name().into(), table(view, metric, top))).collect();
    let mut report = json!({
        "schema": SCHEMA,
        "complete": recording.complete,
        "warnings": warnings,
        "recordings": input.each_file().map(origin).collect::<Value>(),
        "vms": vms(recording),
        "threads": threads(recording),
        "cpu": recording.meta.cpu_hz.map(|_| cpu(recording)),
        "memory": recording.meta.memory.map(|interval| memory_facts(recording, interval)),
        "budget": recording.spending.map(budget),
        "filters": input.filters,
        "by": view.options.by,
        "frames": view.options.frames,
        "metrics": metrics,
    });
    for key in Question::ALL
        .map(Question::name)
        .into_iter()
        .chain(["jit", "waits", "stalls", "gc", "heap"])
    {
        report[key] = Value::Null;
    }
    let most = top.unwrap_or(usize::MAX);
    report["requests"] = latency::groups(&groups::requests(&input.profile), recording, most);
    let groups =
        (!input.group_by.is_empty()).then(|| groups::by_keys(&input.profile, &input.group_by));
    report["groups"] = groups.map(|groups| latency::groups(&groups, recording, most)).into();
    let range = |[start, end]: [u64; 2]| json!({ "start_unix_us": start / 1000, "end_unix_us": end / 1000 });
    report["covered"] = covered(recording).map(range).into();
    report["resident"] = Resident::new(&input.profile).map(|it| resident(&it)).into();
    let other_heap = |view: &View| {
        let metrics = Metric::ALL.into_iter().filter(|metric| metric.is_memory());
        let metrics: Map<_, _> =
            metrics.map(|metric| (metric.name().into(), table(view, metric, top))).collect();
        (view.profile.recording.heap.name().into(), json!({ "metrics": metrics }))
    };
    report["other_heaps"] = input
        .views_of_other_heaps(view.options)
        .iter()
        .map(other_heap)
        .collect::<Map<_, _>>()
        .into();
    match topic {
        Topic::Functions(_) => {}
        Topic::Memory(answer) => report[answer.question.name()] = memory::value(answer, top),
        Topic::Jit(jit) => report["jit"] = jit::value(jit, top),
        Topic::Holders(all) => report["heap"] = holders::value(all, most),
        Topic::Waits(waits) => report["waits"] = latency::waits(waits, most),
        Topic::Stalls(stalls) => report["stalls"] = latency::stalls(stalls, most),
        Topic::Collector(collector) => report["gc"] = latency::collector(collector, most),
    }
    serde_json::to_writer_pretty(&mut *out, &report)?;
    writeln!(out)
}

fn origin((input, file): (&InputFile, &File)) -> Value {
    let meta = &file.meta;
    json!({
        "file": input.name,
        "format": match input.origin {
            Origin::Ljprof => "ljprof",
            Origin::Tarantool if meta.cpu_hz.is_some() => "sysprof",
            Origin::Tarantool => "memprof",
        },
        "pid": meta.pid,
        "executable": plain(&meta.executable),
        "arguments": meta.arguments.iter().map(|text| plain(text)).collect::<Value>(),
        "directory": plain(&meta.directory),
        "host_name": plain(&meta.host_name),
        "started_unix_us": micros(meta.started_unix_nanos),
        "duration_us": micros(file.duration_nanos),
        "complete": file.complete,
        "cpu_hz": meta.cpu_hz,
        "memory_interval": meta.memory.map(Interval::bytes),
        "budget": file.spending.map(budget),
    })
}

fn resident(resident: &Resident) -> Value {
    json!({
        "first_bytes": resident.sizes.first,
        "last_bytes": resident.sizes.last,
        "largest_bytes": resident.sizes.largest,
        "outgrows_lua": resident.lua.map(|_| resident.outgrows_lua()),
    })
}

fn budget(spending: Spending) -> Value {
    let range =
        |[least, mean, most]: [u64; 3]| json!({ "least": least, "mean": mean, "most": most });
    json!({
        "limit_ppm": spending.budget.millionths,
        "cost_us": micros(spending.cost.nanos),
        "process_us": micros(spending.cost.process_nanos),
        "met": spending.budget.covers(spending.cost),
        "cpu_hz": spending.cpu_hz().map(|rates| range(rates.map(u64::from))),
        "memory_interval": spending.intervals.map(|it| range([it.least, it.mean(), it.most])),
    })
}

fn vms(recording: &Recording) -> Value {
    let vms = recording.vms.iter().map(|(key, vm)| {
        json!({
            "pid": recording.pid(key.process),
            "id": key.id.0,
            "version": plain(&vm.version),
            "late": vm.late,
            "closed": vm.closed,
            "collections": vm.collections,
            "heap_bytes": vm.heap.map(|it| it.last),
            "largest_heap_bytes": vm.heap.map(|it| it.largest),
            "samples": vm.cpu.samples,
            "cpu_us": micros(vm.cpu.nanos),
        })
    });
    vms.collect()
}

fn threads(recording: &Recording) -> Value {
    let threads = recording.threads.iter().map(|(key, thread)| {
        json!({
            "pid": recording.pid(key.process),
            "id": key.id,
            "name": plain(&thread.name),
            "timer": thread.timer.map(timer_name),
            "samples": thread.cpu.samples,
            "cpu_us": micros(thread.cpu.nanos),
        })
    });
    threads.collect()
}

fn cpu(recording: &Recording) -> Value {
    let state = |state: VmState| {
        let CpuTime { samples, nanos } = recording.cpu_by_state[state as usize];
        (state_name(state).into(), json!({ "samples": samples, "cpu_us": micros(nanos) }))
    };
    json!({
        "samples": recording.cpu.samples,
        "total_us": micros(recording.cpu.nanos),
        "unknown_samples": recording.unknown_cpu.samples,
        "unknown_us": micros(recording.unknown_cpu.nanos),
        "dropped_samples": recording.dropped_samples,
        "process_us": recording.usage.map(|usage| micros(usage.process_nanos)),
        "profiler_us": recording.usage.map(|usage| micros(usage.profiler_nanos)),
        "unseen_us": recording.usage.map(|usage| micros(usage.unseen_nanos())),
        "timers": recording.timers().map(timer_name).collect::<Value>(),
        "states": VmState::ALL.into_iter().chain([VmState::Profiler]).map(state).collect::<Map<_, _>>(),
    })
}

fn memory_facts(recording: &Recording, interval: Interval) -> Value {
    json!({
        "heap": recording.heap.name(),
        "sampled": interval != Interval::All,
        "events": recording.memory_events,
        "dropped_events": recording.dropped_memory_events,
        "collections": recording.collections(),
        "late": recording.began_late(),
        "refused": recording.refusals.map_or(0, |refusals| refusals.count),
    })
}

fn table(view: &View, metric: Metric, top: Option<usize>) -> Value {
    let function = |row: &FunctionRow| {
        let mut fields = json!(row.label);
        set_estimate(&mut fields, "self", row.own);
        set_estimate(&mut fields, "total", row.total);
        fields
    };
    let (total, rows) = (view.profile.total(metric), view.functions(metric));
    json!({
        "unit": unit_name(metric.unit()),
        "total": whole(total.value),
        "total_error": whole(total.margin().ceil()),
        "unknown": whole(view.unknown(metric).value),
        "functions": rows.iter().take(top.unwrap_or(usize::MAX)).map(function).collect::<Value>(),
    })
}

fn state_name(state: VmState) -> &'static str {
    match state {
        VmState::Interpreter => "interpreter",
        VmState::LuaFunction => "lua_function",
        VmState::FastFunction => "fast_function",
        VmState::CFunction => "c_function",
        VmState::Collector => "gc",
        VmState::TraceExit => "trace_exit",
        VmState::Recording => "jit_recording",
        VmState::Optimizing => "jit_optimizing",
        VmState::Assembling => "jit_assembling",
        VmState::Trace => "trace",
        VmState::Host => "host",
        VmState::Profiler => "profiler",
    }
}
