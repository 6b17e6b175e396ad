//! Stands in for Tarantool's switch of fibers, and for its calls of stored procedures. All of its
//! threads come here, and those that run no Lua are passed straight on.

use std::cell::Cell;
use std::ffi::CStr;

use super::older_fibers;
use super::patches::{Hook, Host, Part};
use crate::registry::context::InVm;
use crate::registry::threads;
use crate::sources::tasks::fibers;
use crate::sys::{arch, guard};

pub static HOST: Host = Host {
    name: "Tarantool",
    signs: ["box_txn_begin", "box_insert", "fiber_self", "fiber_sleep"],
    parts: &[
        Part {
            gives: "fibers, with their labels, waits and stalls,",
            functions: &[(&["coro_transfer"], on_transfer), (&["fiber_new_ex"], on_new_fiber)],
        },
        Part {
            gives: "names of fibers",
            functions: &[(&["fiber_set_name_n", "fiber_set_name"], on_set_name)],
        },
        Part {
            gives: "names of stored procedures",
            functions: &[(&["box_process_call"], on_call), (&["box_process_eval"], on_eval)],
        },
    ],
    helpers: &[],
};

/// A fiber begins with its context, so the two have one address. This frame stays on the stack of
/// the fiber that stops, and a walk of it starts here.
unsafe extern "C-unwind" fn on_transfer(
    from: usize,
    to: usize,
    _: usize,
    _: usize,
    _: usize,
    hook: &Hook,
) -> usize {
    let mark = Cell::new(0);
    if let Some(thread) = threads::current() {
        guard::catch(|| older_fibers::meet(thread, from as u64, to as u64));
        let registers = arch::registers();
        // SAFETY: a suspended fiber is within a call from its VM, which only this thread closes.
        let in_vm = unsafe { InVm::assume() };
        guard::catch(|| fibers::switch(thread, in_vm, to as u64, registers, &mark));
    }
    // SAFETY: the host's own call, passed on.
    unsafe { (hook.original)(from, to, 0, 0, 0) };
    std::hint::black_box(&mark);
    0
}

unsafe extern "C-unwind" fn on_new_fiber(
    name: usize,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    hook: &Hook,
) -> usize {
    // SAFETY: the host's own call, passed on.
    let fiber = unsafe { (hook.original)(name, a, b, c, d) };
    if let Some(thread) = threads::current().filter(|_| fiber != 0 && name != 0) {
        // SAFETY: the host has just read this name to its NUL.
        let name = unsafe { CStr::from_ptr(name as _) };
        thread.run(|| fibers::made(thread, fiber as u64, name.to_bytes()));
    }
    fiber
}

unsafe extern "C-unwind" fn on_set_name(
    fiber: usize,
    name: usize,
    length: usize,
    _: usize,
    _: usize,
    hook: &Hook,
) -> usize {
    if let Some(thread) = threads::current().filter(|_| name != 0) {
        // SAFETY: the host is about to read as much.
        let name = unsafe {
            match hook.name.ends_with("_n") {
                true => std::slice::from_raw_parts(name as _, length as u32 as usize),
                false => CStr::from_ptr(name as _).to_bytes(),
            }
        };
        guard::catch(|| fibers::renamed(thread, fiber as u64, name));
    }
    // SAFETY: the host's own call, passed on.
    unsafe { (hook.original)(fiber, name, length, 0, 0) }
}

unsafe extern "C-unwind" fn on_call(
    request: usize,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    hook: &Hook,
) -> usize {
    // SAFETY: it is the request that the host is calling with, and the call is passed on.
    unsafe { serving(procedure_of(request as _), || (hook.original)(request, a, b, c, d)) }
}

unsafe extern "C-unwind" fn on_eval(
    request: usize,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    hook: &Hook,
) -> usize {
    // SAFETY: the host's own call, passed on.
    serving(b"[eval]", || unsafe { (hook.original)(request, a, b, c, d) })
}

#[inline(always)]
fn serving(procedure: &[u8], call: impl FnOnce() -> usize) -> usize {
    let serve =
        |procedure| guard::catch(|| threads::current().map(|it| fibers::serve(it, procedure)));
    serve(Some(procedure));
    let result = call();
    serve(None);
    result
}

/// The name is a MessagePack string. Older versions have a pointer to the header before it.
///
/// # Safety
/// It must be a `call_request` that has been decoded, and that outlives the result.
unsafe fn procedure_of<'a>(request: *const [*const u8; 2]) -> &'a [u8] {
    // SAFETY: it begins with two pointers.
    let pointers = unsafe { *request };
    // SAFETY: each that is not null points at a byte or more, and the host has checked a string.
    let name = pointers.into_iter().filter(|it| !it.is_null()).find_map(|start| unsafe {
        let (header, length) = match *start {
            first @ 0xa0..=0xbf => (1, usize::from(first & 0x1f)),
            0xd9 => (2, usize::from(*start.add(1))),
            0xda => (3, u16::from_be_bytes(*start.add(1).cast()).into()),
            0xdb => (5, u32::from_be_bytes(*start.add(1).cast()) as usize),
            _ => return None,
        };
        Some(std::slice::from_raw_parts(start.add(header), length))
    });
    name.unwrap_or(b"[unknown]")
}
