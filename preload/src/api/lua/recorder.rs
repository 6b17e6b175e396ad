//! `require("ljprof")`: a recording of the whole process, in our own format.
//! Runs on the host's stack, and Lua errors unwind through it.

use super::labels;
use crate::sources::snapshots;
use std::ffi::{OsStr, c_int};
use std::os::unix::ffi::OsStrExt;

use ljprof_core::settings::Options;

use super::call::{Call, Type, Value, c_function};
use super::misc::refused;
use crate::pipeline::{Answer, Refusal, Summary, running};
use crate::sys::process;

const RECORDING: &str = "Script";
/// More than there are options, so that a larger table has an unknown name among those read.
const MOST_FIELDS: usize = 16;

/// A name, and its value if that is a string or a number.
type Field<'a> = (&'a [u8], Option<&'a [u8]>);

/// Pushes the module, and gives its index.
pub fn push(call: Call) -> c_int {
    let module = call.push_table(6);
    call.set_field(module, "start", || call.push_function(c_function!(start)));
    call.set_field(module, "stop", || call.push_function(c_function!(stop)));
    call.set_field(module, "status", || call.push_function(c_function!(status)));
    call.set_field(module, "snapshot", || call.push_function(c_function!(snapshot)));
    labels::add_to(call, module);
    module
}

fn start(call: Call) -> c_int {
    let fields = fields(&call);
    call.answer(|| match options(fields.iter().flatten()) {
        Ok(options) => {
            let started = running().and_then(|it| it.start(it.capture_plan(RECORDING, options)));
            started.map_or_else(refused, |summary| vec![path(&summary)])
        }
        Err(message) => Value::failure(message, libc::EINVAL),
    })
}

fn stop(call: Call) -> c_int {
    call.answer(|| match running().and_then(|pipeline| pipeline.stop(RECORDING)) {
        Ok(summary) => vec![path(&summary), describe(&summary, false)],
        Err(refusal) => refused(refusal),
    })
}

fn status(call: Call) -> c_int {
    call.answer(|| {
        let answer: Answer = running().and_then(|pipeline| pipeline.status(RECORDING));
        match answer {
            Ok(summary) => vec![describe(&summary, true)],
            Err(Refusal::Idle) => vec![Value::record([("recording", Value::Boolean(false))])],
            Err(refusal) => refused(refusal),
        }
    })
}

fn snapshot(call: Call) -> c_int {
    call.set_top(2);
    call.optional_table(2);
    let path = call.optional_text(1);
    let [has_strings, waits] = ["strings", "wait"].map(|name| call.is_true(call.field(2, name)));
    call.answer(|| {
        let directory =
            std::env::current_dir().unwrap_or_else(|_| process::first_directory().into());
        let begun = snapshots::to_file(
            path.map(|path| directory.join(OsStr::from_bytes(path))),
            has_strings,
        );
        match begun
            .and_then(|it| it.next().and_then(|path| if waits { it.next() } else { Ok(path) }))
        {
            Ok(path) => vec![Value::text(path.as_os_str().as_bytes())],
            Err(reason) => Value::failure(reason, libc::EIO),
        }
    })
}

/// The texts stay on the stack.
fn fields(call: &Call) -> [Option<Field<'_>>; MOST_FIELDS] {
    let mut fields = [None; MOST_FIELDS];
    if !call.optional_table(1) {
        return fields;
    }
    call.reserve(2 * MOST_FIELDS as c_int + 2);
    call.push(&Value::Nil);
    for field in &mut fields {
        if !call.next(1) {
            break;
        }
        let (name, value) = (call.top() - 1, call.top());
        // Reading a number turns it into a string, which `next` would not find.
        call.push_copy(name);
        let has_text = matches!(call.type_of(value), Type::String | Type::Number);
        *field = Some((call.text(name), has_text.then(|| call.text(value))));
    }
    fields
}

fn options<'a>(fields: impl Iterator<Item = &'a Field<'a>>) -> Result<Options, String> {
    let mut options = process::settings().map(|all| all.recording.clone()).unwrap_or_default();
    let directory = std::env::current_dir().unwrap_or_else(|_| process::first_directory().into());
    for &(name, value) in fields {
        let name = String::from_utf8_lossy(name);
        let value = value.ok_or_else(|| "expected a string or a number".to_owned());
        value
            .and_then(|value| options.set(&name, OsStr::from_bytes(value), &directory))
            .map_err(|reason| format!("bad option '{name}': {reason}"))?;
    }
    Ok(options)
}

fn path(summary: &Summary) -> Value {
    Value::text(summary.path.as_os_str().as_bytes())
}

fn describe(summary: &Summary, is_recording: bool) -> Value {
    let Options { cpu, hz, interval, .. } = summary.options;
    let (hz, interval, percent) =
        summary.budget.map_or((hz, interval, None), |(_, rates, cost)| {
            let percent = 100.0 * cost.nanos as f64 / cost.process_nanos.max(1) as f64;
            (rates.cpu_hz, interval.doubled(rates.doublings), Some(percent))
        });
    Value::record([
        ("hz", if cpu { u64::from(hz).into() } else { Value::Nil }),
        (
            "mem_interval",
            if summary.options.has_heap() { interval.bytes().into() } else { Value::Nil },
        ),
        ("cost_percent", percent.map_or(Value::Nil, Value::Number)),
        ("recording", Value::Boolean(is_recording)),
        ("path", path(summary)),
        ("seconds", Value::Number(summary.elapsed.as_secs_f64())),
        ("samples", summary.recorded.samples.into()),
        ("memory_events", summary.recorded.memory_events.into()),
        ("waits", if summary.options.waits { summary.recorded.waits.into() } else { Value::Nil }),
        ("dropped_samples", summary.dropped.samples.into()),
        ("dropped_memory_events", summary.dropped.memory_events.into()),
    ])
}
