//! Lets a host with one thread fork in a signal handler. Signal-safe, but for `__register_atfork`.
//!
//! Once a process has had a second thread, such as ours, glibc's `fork` takes the locks of `malloc`
//! and stdio, which the interrupted code may hold. So such a fork goes round it, and we run the
//! host's fork handlers ourselves. The child is not profiled: it could start no thread safely.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use libc::pid_t;

use super::in_handler;
use crate::pipeline;
use crate::registry::objects::OBJECTS;
use crate::registry::threads;
use crate::sys::errno::Errno;
use crate::sys::next::Next;
use crate::sys::{background, failure, guard};

type Handler = Option<unsafe extern "C" fn()>;
type Register = unsafe extern "C" fn(Handler, Handler, Handler, *mut c_void) -> c_int;

// SAFETY: this is the signature of `fork`.
static FORK: Next<unsafe extern "C" fn() -> pid_t> = unsafe { Next::new(c"fork") };
// SAFETY: so it is of `_Fork`, which glibc has from 2.34 on.
static BARE_FORK: Next<unsafe extern "C" fn() -> pid_t> = unsafe { Next::new(c"_Fork") };
// SAFETY: this is the signature of what `pthread_atfork` calls.
static REGISTER: Next<Register> = unsafe { Next::new(c"__register_atfork") };

/// The three handlers of each call, by address.
static HANDLERS: [[AtomicUsize; 3]; 128] = [const { [const { AtomicUsize::new(0) }; 3] }; _];
static REGISTERED: AtomicUsize = AtomicUsize::new(0);
/// 0 until it is known, and for good where there is no `_Fork`.
static BARE_FORK_ADDRESS: AtomicUsize = AtomicUsize::new(0);

pub fn resolve_originals() {
    FORK.get();
    let bare = BARE_FORK.get();
    BARE_FORK_ADDRESS.store(bare.map_or(0, |fork| fork as usize), SeqCst);
    if bare.is_none() {
        // SAFETY: it only clears the error of the lookup.
        unsafe { libc::dlerror() };
    }
}

/// # Safety
/// As for the C library's.
#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn __register_atfork(
    prepare: Handler,
    parent: Handler,
    child: Handler,
    object: *mut c_void,
) -> c_int {
    let Some(register) = REGISTER.get() else { return libc::ENOMEM };
    // SAFETY: the host's own call, passed on.
    let error = unsafe { register(prepare, parent, child, object) };
    if error == 0
        && let Some(slot) = HANDLERS.get(REGISTERED.fetch_add(1, SeqCst))
    {
        let handlers = [prepare, parent, child].map(|handler| handler.map_or(0, |it| it as usize));
        slot.iter().zip(handlers).for_each(|(slot, address)| slot.store(address, SeqCst));
    }
    error
}

/// The C library forgets the handlers of an object as it is unloaded.
pub fn forget_unloaded(is_loaded: impl Fn(u64) -> bool) {
    for handler in HANDLERS.iter().take(REGISTERED.load(SeqCst)).flatten() {
        if !is_loaded(handler.load(SeqCst) as u64) {
            handler.store(0, SeqCst);
        }
    }
}

/// # Safety
/// As for the C library's.
#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn fork() -> pid_t {
    // SAFETY: the host's own call, made once in each case.
    unsafe {
        if must_take_no_lock() {
            fork_without_locks()
        } else {
            FORK.get().map_or(-1, |fork| fork())
        }
    }
}

#[inline(never)]
fn must_take_no_lock() -> bool {
    let is_alone = || pipeline::current().is_some() && background::host_threads_at_most(1);
    guard::contain_always(is_alone) == Some(true)
        && REGISTERED.load(SeqCst) <= HANDLERS.len()
        && threads::current().is_some_and(in_handler::is_in_signal_handler)
}

unsafe fn fork_without_locks() -> pid_t {
    let registered = &HANDLERS[..REGISTERED.load(SeqCst).min(HANDLERS.len())];
    let run = |address: &AtomicUsize| {
        let address = address.load(SeqCst);
        let is_ours = || OBJECTS.get()?.table()?.find(address as u64).map(|object| object.is_ours);
        // SAFETY: it is 0 or a handler, which the host has asked to have run now.
        let handler = unsafe { std::mem::transmute::<usize, Handler>(address) };
        if let Some(handler) = handler.filter(|_| is_ours() != Some(true)) {
            // SAFETY: the same.
            unsafe { handler() };
        }
    };
    registered.iter().rev().for_each(|[prepare, ..]| run(prepare));
    // SAFETY: the address is that of `_Fork`, and the system call is what that makes.
    let pid = unsafe {
        match BARE_FORK_ADDRESS.load(SeqCst) {
            0 => libc::syscall(libc::SYS_clone, libc::SIGCHLD, 0, 0, 0, 0) as pid_t,
            bare => std::mem::transmute::<usize, unsafe extern "C" fn() -> pid_t>(bare)(),
        }
    };
    let errno = Errno::keep();
    if pid == 0 {
        failure::give_up_quietly();
    }
    registered.iter().for_each(|[_, parent, child]| run(if pid == 0 { child } else { parent }));
    drop(errno);
    pid
}
