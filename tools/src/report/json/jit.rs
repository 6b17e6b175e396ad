//! The `jit` field of the report for scripts. docs/json.md is its contract.

use ljprof_core::jit::Lines;
use ljprof_core::jit::{Barrier, Counts, Flush, Limit};
use ljprof_core::luajit::trace::aborts::Bearing;
use serde_json::{Map, Value, json};

use super::numbers::whole;
use crate::view::Label;
use crate::view::jit::{
    Abort, Cause, Compilers, Evidence, FunctionTime, Jit, Kind, Split, TraceTime, flush_name,
};

/// `top` does not cut the aborts, since functions refer to them by their places.
pub fn value(jit: &Jit, top: Option<usize>) -> Value {
    let top = top.unwrap_or(usize::MAX);
    let mut fields = with_split(json!({}), jit.total.split);
    fields["compiler_us"] = whole(jit.total.compiler).into();
    fields["profiler_us"] = whole(jit.total.profiler).into();
    fields["compiler"] = json!(jit.compilers.as_ref().map(|all| compilers(all, jit)));
    fields["flush_storm"] = json!(jit.storm.as_ref().map(|storm| json!({
        "cause": flush_name(storm.cause),
        "count": storm.count,
        "uncompiled_us": whole(jit.flushed_micros()),
        "hint": storm.hint,
    })));
    fields["functions"] = jit.functions.iter().take(top).map(function).collect();
    fields["traces"] = jit.traces.iter().take(top).map(trace).collect();
    fields["aborts"] = jit.aborts.iter().map(abort).collect();
    fields
}

fn compilers(all: &Compilers, jit: &Jit) -> Value {
    let counts = |counts: Counts| {
        let flush = |flush| (flush_name(flush).into(), counts.flushes[flush as usize].into());
        json!({
            "root_traces": counts.root_traces,
            "side_traces": counts.side_traces,
            "flushes": Flush::ALL.into_iter().map(flush).collect::<Map<_, _>>(),
        })
    };
    let limit = |limit: Limit| (limit.name().into(), all.limits[limit as usize].into());
    json!({
        "total": counts(all.total),
        "recorded": counts(all.recorded),
        "exits_given_up": {
            "maxside": jit.barriers[Barrier::MaxSide as usize],
            "tryside": jit.barriers[Barrier::TrySide as usize],
        },
        "limits": Limit::ALL.into_iter().map(limit).collect::<Map<_, _>>(),
        "vms": all.vms,
        "vms_off": all.vms_off,
    })
}

fn function((function, causes): &(FunctionTime, Vec<Cause>)) -> Value {
    let cause = |cause: &Cause| {
        let all: Value = cause.evidence.iter().map(evidence).collect();
        json!({ "cpu_us": whole(cause.micros), "evidence": all })
    };
    let all_evidence = causes.iter().flat_map(|cause| &cause.evidence);
    let mut fields = with_split(json!(function.label), function.split);
    fields["aborts"] = all_evidence.filter_map(|it| it.kind.abort()).collect();
    fields["causes"] = causes.iter().map(cause).collect();
    fields
}

fn evidence(evidence: &Evidence) -> Value {
    json!({
        "kind": match evidence.kind {
            Kind::Abort(_) => "abort",
            Kind::MaxSide => "maxside",
            Kind::TrySide => "tryside",
            Kind::Blacklisted => "blacklisted",
            Kind::SwitchedOff => "switched_off",
            Kind::JitOff => "jit_off",
            Kind::Flushes => "flushes",
            Kind::Call => "call",
            Kind::CalledBack => "called_back",
            Kind::Work => "work",
        },
        "place": evidence.place,
        "text": evidence.text,
        "count": evidence.count,
        "hint": evidence.hint,
    })
}

fn with_split(mut fields: Value, split: Split) -> Value {
    fields["compiled_us"] = whole(split.compiled).into();
    fields["interpreted_us"] = whole(split.interpreted).into();
    fields["calls_us"] = whole(split.calls).into();
    fields["other_us"] = whole(split.other).into();
    fields
}

fn with_number(label: &Label, name: &str, number: u64) -> Value {
    let mut fields = json!(label);
    fields[name] = number.into();
    fields
}

fn trace(trace: &TraceTime) -> Value {
    let function = |(label, micros): &(Label, f64)| with_number(label, "cpu_us", whole(*micros));
    json!({
        "number": trace.number,
        "builtin": trace.start.name.as_ref().filter(|_| trace.start.file.is_none()),
        "file": trace.start.file,
        "line": trace.start.line,
        "cpu_us": whole(trace.micros),
        "functions": trace.functions.as_ref().map(|all| all.iter().map(function).collect::<Value>()),
        "lines": match trace.lines {
            Lines::Known => "known",
            Lines::Unknown => "unknown",
            Lines::TooLarge => "too_large",
            Lines::OverBudget => "over_budget",
        },
    })
}

fn abort(abort: &Abort) -> Value {
    let mut fields = with_number(&abort.place, "count", abort.count);
    fields["builtin"] = json!(abort.builtin);
    fields["reason"] = json!(abort.reason);
    fields["bearing"] = json!(match abort.bearing {
        Bearing::Cause => "cause",
        Bearing::Indirect => "indirect",
        Bearing::Routine => "routine",
    });
    fields["hint"] = json!(abort.hint);
    let starts = abort.starts.iter().map(|(start, &count)| with_number(start, "count", count));
    fields["starts"] = starts.collect();
    fields
}
