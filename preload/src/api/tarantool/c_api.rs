//! The `luaM_sysprof_*` functions, whose contract is include/lmisclib.h. Runs on the host's threads.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ljprof_core::tarantool::SysprofMode;

use super::native;
use super::profilers::{self, Error, Samples, is_sysprof_running};
use super::sink::{Caller, CallerSink, OnStop, WriteCallback};
use super::ticks::{self, Backtracer, STATES};
use crate::pipeline::Refusal;
use crate::registry::lua_api::State;
use crate::registry::vms;
use crate::sources::threads;

const SUCCESS: c_int = 0;
const ERRUSE: c_int = 1;
const ERRRUN: c_int = 2;
const ERRMEM: c_int = 3;
const ERRIO: c_int = 4;

/// The callbacks, or 0 until they are set.
static WRITER: AtomicUsize = AtomicUsize::new(0);
static ON_STOP: AtomicUsize = AtomicUsize::new(0);

#[repr(C)]
pub struct Options {
    mode: u8,
    interval_ms: u64,
    buffer: *mut u8,
    capacity: usize,
    context: *mut c_void,
}

#[repr(C)]
pub struct Counters {
    states: [u64; STATES],
    samples: u64,
}

/// Exports each function, which gives way to the host's own.
macro_rules! export {
    ($($symbol:ident = $ours:ident($($argument:ident: $type:ty),*);)*) => {$(
        /// # Safety
        /// As the header says.
        #[cfg_attr(not(test), unsafe(no_mangle))]
        #[cfg_attr(test, expect(dead_code, non_snake_case))]
        pub unsafe extern "C-unwind" fn $symbol($($argument: $type),*) -> c_int {
            type Function = unsafe extern "C-unwind" fn($($type),*) -> c_int;
            let name = concat!(stringify!($symbol), "\0").as_ptr().cast();
            // SAFETY: the name ends with a NUL, the host's function of that name has this type,
            // and the caller vouches for the arguments.
            unsafe {
                match native::find(std::ffi::CStr::from_ptr(name)) {
                    Some(own) => std::mem::transmute::<*mut c_void, Function>(own)($($argument),*),
                    None => $ours($($argument),*),
                }
            }
        }
    )*};
}

export! {
    luaM_sysprof_start = start(state: State, options: Option<&Options>);
    luaM_sysprof_stop = stop(state: State);
    luaM_sysprof_report = report(counters: *mut Counters);
    luaM_sysprof_set_writer = set_writer(writer: Option<WriteCallback>);
    luaM_sysprof_set_on_stop = set_on_stop(on_stop: Option<OnStop>);
    luaM_sysprof_set_backtracer = set_backtracer(backtracer: Option<Backtracer>);
}

fn status(result: Result<(), Error>) -> c_int {
    match result {
        Ok(()) => SUCCESS,
        Err(Error::Misuse) => ERRUSE,
        Err(Error::Refused(Refusal::Running | Refusal::Idle)) => ERRRUN,
        Err(Error::Refused(Refusal::Failed(_))) => ERRIO,
    }
}

fn callbacks() -> (Option<WriteCallback>, Option<OnStop>) {
    // SAFETY: each holds 0, or a function of its type.
    unsafe {
        (
            std::mem::transmute::<usize, Option<WriteCallback>>(WRITER.load(SeqCst)),
            std::mem::transmute::<usize, Option<OnStop>>(ON_STOP.load(SeqCst)),
        )
    }
}

unsafe fn start(state: State, options: Option<&Options>) -> c_int {
    let Some(options) = options else { return ERRUSE };
    // SAFETY: the caller vouches for both.
    let result = unsafe { try_start(state, options) };
    if let (Err(_), (_, Some(on_stop))) = (&result, callbacks()) {
        // SAFETY: the caller has set it for these.
        unsafe { on_stop(options.context, options.buffer) };
    }
    match result {
        // No thread could be made.
        Err(Error::Refused(Refusal::Failed(failure)))
            if matches!(failure.errno, libc::EAGAIN | libc::ENOMEM) =>
        {
            ERRMEM
        }
        result => status(result),
    }
}

unsafe fn try_start(state: State, options: &Options) -> Result<(), Error> {
    if is_sysprof_running() {
        return Err(Error::Refused(Refusal::Running));
    }
    let &Options { mode, interval_ms, buffer, capacity, context } = options;
    // SAFETY: the caller vouches for the state.
    let vm = unsafe { vms::of_state(state) }.filter(|_| interval_ms > 0).ok_or(Error::Misuse)?;
    let stream = match (mode, callbacks()) {
        (0, _) => None,
        (1 | 2, (Some(writer), Some(on_stop))) if !buffer.is_null() && capacity > 0 => {
            let mode = if mode == 1 { SysprofMode::Leaf } else { SysprofMode::Callgraph };
            Some((mode, Caller { writer, on_stop, buffer, capacity, context }))
        }
        _ => return Err(Error::Misuse),
    };
    let start = || {
        let Some((mode, caller)) = stream else {
            return profilers::start_sysprof(vm, interval_ms, Samples::Counted);
        };
        // SAFETY: the caller vouches for them until `on_stop`, which follows the sink's end.
        let sink = unsafe { CallerSink::new(caller) };
        profilers::start_sysprof(vm, interval_ms, Samples::Caller(mode, sink.clone()))
            .inspect_err(|_| _ = sink.abandon())
    };
    threads::run_ours(start).unwrap_or_else(|| Err(Error::Refused(Refusal::off())))
}

unsafe fn stop(state: State) -> c_int {
    // SAFETY: the caller vouches for the state.
    match unsafe { vms::of_state(state) } {
        Some(vm) => status(profilers::stop_sysprof(vm)),
        None if is_sysprof_running() => ERRUSE,
        None => ERRRUN,
    }
}

unsafe fn report(counters: *mut Counters) -> c_int {
    if counters.is_null() {
        return ERRUSE;
    }
    let states = profilers::counters();
    // SAFETY: the caller vouches for the room.
    unsafe { counters.write(Counters { states, samples: states.iter().sum() }) };
    SUCCESS
}

fn set(callback: &AtomicUsize, function: Option<usize>) -> c_int {
    let Some(function) = function.filter(|_| !is_sysprof_running()) else { return ERRUSE };
    callback.store(function, SeqCst);
    SUCCESS
}

fn set_writer(writer: Option<WriteCallback>) -> c_int {
    set(&WRITER, writer.map(|writer| writer as usize))
}

fn set_on_stop(on_stop: Option<OnStop>) -> c_int {
    set(&ON_STOP, on_stop.map(|on_stop| on_stop as usize))
}

fn set_backtracer(backtracer: Option<Backtracer>) -> c_int {
    if is_sysprof_running() {
        return ERRUSE;
    }
    ticks::set_backtracer(backtracer);
    SUCCESS
}
