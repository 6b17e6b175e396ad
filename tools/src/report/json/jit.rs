//! The `jit` field of the report for scripts. docs/jit.md is its contract.

use ljprof_core::luajit::trace::aborts::Bearing;
use serde_json::{Value, json};

use super::numbers::whole;
use crate::view::Label;
use crate::view::jit::{Abort, FunctionTime, Jit, Split, TraceTime, explaining};

/// `top` does not cut the aborts, since functions refer to them by their places.
pub fn value(jit: &Jit, top: Option<usize>) -> Value {
    let top = top.unwrap_or(usize::MAX);
    let function = |function: &FunctionTime| {
        let mut fields = with_split(json!(function.label), function.split);
        fields["aborts"] = explaining(&jit.aborts, &function.definition).into();
        fields
    };
    let mut fields = with_split(json!({}), jit.total);
    fields["functions"] = jit.functions.iter().take(top).map(function).collect();
    fields["traces"] = jit.traces.iter().take(top).map(trace).collect();
    fields["aborts"] = jit.aborts.iter().map(abort).collect();
    fields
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
        "file": trace.start.file,
        "line": trace.start.line,
        "cpu_us": whole(trace.micros),
        "functions": trace.functions.as_ref().map(|all| all.iter().map(function).collect::<Value>()),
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
