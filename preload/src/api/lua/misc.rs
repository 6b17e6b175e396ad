//! `misc.memprof` and `misc.sysprof`, with Tarantool's arguments and messages.
//! Runs on the host's stack, and Lua errors unwind through it.

use std::ffi::{OsStr, c_int};
use std::path::Path;

use ljprof_core::tarantool::SysprofMode;

use super::call::{Call, Type, Value, c_function};
use crate::api::tarantool::{self, Error, Samples};
use crate::pipeline::Refusal;
use crate::registry::lua_api::CFunction;

const DEFAULT_INTERVAL_MS: u64 = 10;
const STATES: [&str; tarantool::STATES] =
    ["INTERP", "LFUNC", "FFUNC", "CFUNC", "GC", "EXIT", "RECORD", "OPT", "ASM", "TRACE"];

/// Pushes the table `misc`, and gives its index.
pub fn push(call: Call) -> c_int {
    let misc = call.push_table(2);
    let add = |name, functions: &[(&str, CFunction)]| {
        call.set_field(misc, name, || {
            let profiler = call.push_table(functions.len() + 1);
            call.set_field(profiler, "available", || call.push(&Value::Boolean(true)));
            for &(name, function) in functions {
                call.set_field(profiler, name, || call.push_function(function));
            }
        });
    };
    add("memprof", &[("start", c_function!(memprof_start)), ("stop", c_function!(memprof_stop))]);
    add(
        "sysprof",
        &[
            ("start", c_function!(sysprof_start)),
            ("stop", c_function!(sysprof_stop)),
            ("report", c_function!(sysprof_report)),
        ],
    );
    misc
}

pub fn refused(refusal: Refusal) -> Vec<Value> {
    match refusal {
        Refusal::Running => Value::failure("profiler is running already", libc::EINVAL),
        Refusal::Idle => Value::failure("profiler is not running", libc::EINVAL),
        Refusal::Failed(failure) => Value::failure(failure.message, failure.errno),
    }
}

fn results(result: Result<(), Error>) -> Vec<Value> {
    match result {
        Ok(()) => vec![Value::Boolean(true)],
        Err(Error::Misuse) => Value::failure("profiler misuse", libc::EINVAL),
        Err(Error::Refused(refusal)) => refused(refusal),
    }
}

fn path(bytes: &[u8]) -> &Path {
    Path::new(<OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes))
}

fn memprof_start(call: Call) -> c_int {
    let path = path(call.optional_text(1).unwrap_or(b"memprof.bin"));
    call.answer(|| results(tarantool::start_memprof(call.vm, path)))
}

fn memprof_stop(call: Call) -> c_int {
    let result = tarantool::stop_memprof(call.vm);
    call.answer(|| results(result))
}

struct SysprofOptions<'a> {
    interval_ms: u64,
    file: Option<(SysprofMode, &'a Path)>,
}

fn sysprof_options(call: &Call) -> Result<SysprofOptions<'_>, &'static str> {
    if !call.optional_table(1) {
        return Ok(SysprofOptions { interval_ms: DEFAULT_INTERVAL_MS, file: None });
    }
    let [mode, interval, file] = ["mode", "interval", "path"].map(|name| call.find_field(1, name));
    let mode = match (call.type_of(mode), call.text(mode)) {
        (Type::Nil, _) | (_, b"D") => None,
        (_, b"L") => Some(SysprofMode::Leaf),
        (_, b"C") => Some(SysprofMode::Callgraph),
        _ => return Err("mode must be 'D', 'L' or 'C'"),
    };
    let interval_ms = match call.type_of(interval) {
        Type::Nil => DEFAULT_INTERVAL_MS,
        Type::Number if call.number(interval) >= 1.0 => call.number(interval) as u64,
        _ => return Err("interval must be greater than 1"),
    };
    let file = match (mode, call.type_of(file)) {
        (None, _) => None,
        (Some(mode), Type::Nil) => Some((mode, Path::new("sysprof.bin"))),
        (Some(mode), Type::String) => Some((mode, path(call.text(file)))),
        _ => return Err("path should be a string"),
    };
    Ok(SysprofOptions { interval_ms, file })
}

fn sysprof_start(call: Call) -> c_int {
    let options = sysprof_options(&call);
    call.answer(|| match options {
        Ok(SysprofOptions { interval_ms, file }) => {
            let samples = file.map_or(Samples::Counted, |(mode, path)| Samples::File(mode, path));
            results(tarantool::start_sysprof(call.vm, interval_ms, samples))
        }
        Err(detail) => Value::failure(format!("profiler misuse: profiler {detail}"), libc::EINVAL),
    })
}

fn sysprof_stop(call: Call) -> c_int {
    let result = tarantool::stop_sysprof(call.vm);
    call.answer(|| results(result))
}

fn sysprof_report(call: Call) -> c_int {
    call.answer(|| {
        let counters = tarantool::counters();
        let states = Value::record(STATES.into_iter().zip(counters.map(Value::from)));
        vec![Value::record([("samples", counters.iter().sum::<u64>().into()), ("vmstate", states)])]
    })
}
