//! Stands in for `sigaction`.
//!
//! For a shared signal our handler stays installed, whatever the host asks. For any other, the
//! kernel has the host's own action, but enters its handler by way of ours. See [`crashes`] for
//! SIGSEGV and SIGBUS.

use std::ffi::c_int;
use std::sync::atomic::Ordering::SeqCst;

use libc::{SA_ONSTACK, SA_RESTART, SA_SIGINFO, SIG_IGN, SIGPROF};

use super::table::{self, Kept, action, exchange_real, has_handler};
use super::{crashes, handler};
use crate::hooks::libc::stand_in::exports;
use crate::hooks::state::{HOOKS, Hooks};
use crate::sys::{arch, faults, next, process};

pub fn claim(toggle: Option<c_int>) {
    crashes::claim(handler::address());
    for number in [SIGPROF].into_iter().chain(toggle) {
        if let Some((kept, host)) = table::kept(number).zip(exchange_real(number, None)) {
            kept.set(&host);
            table::share(number);
            install(number, kept);
        }
    }
    next::note_that_we_are_in_front();
    for number in (1..=table::SIGNALS)
        .filter(|&number| !table::is_shared(number) && !crashes::is_shared(number))
    {
        if let Some(host) = exchange_real(number, None).filter(has_handler) {
            exchange(number, Some(&host));
        }
    }
}

/// A new program inherits an ignored signal, but gets the default action for one that we handle.
pub fn while_ignoring_as_the_host<T>(start_program: impl FnOnce() -> T) -> T {
    let ignored = || table::shared().filter(|(_, kept)| kept.handler.load(SeqCst) == SIG_IGN);
    if ignored().next().is_none() {
        return start_program();
    }
    if !process::is_current() {
        // The child of `vfork` has no timer, and may have set actions of its own.
        for (number, kept) in ignored() {
            if exchange_real(number, None).as_ref().is_some_and(is_ours) {
                exchange_real(number, Some(&kept.get()));
            }
        }
        return start_program();
    }
    struct Spawn;
    impl Drop for Spawn {
        fn drop(&mut self) {
            let one_less = |spawns: u32| spawns.checked_sub(1);
            HOOKS.get().map(|hooks| hooks.spawns.fetch_update(SeqCst, SeqCst, one_less));
            install_all();
        }
    }
    HOOKS.get().map(|hooks| hooks.spawns.fetch_add(1, SeqCst));
    let _spawn = Spawn;
    install_all();
    start_program()
}

/// For a forked child, in which the threads that were starting programs are gone.
pub fn take_over(parent: &Hooks) {
    if parent.spawns.load(SeqCst) != 0 {
        install_all();
    }
}

fn install_all() {
    table::shared().for_each(|(number, kept)| install(number, kept));
}

fn is_spawning() -> bool {
    HOOKS.get().is_some_and(|hooks| hooks.spawns.load(SeqCst) != 0)
}

/// For a shared signal.
pub fn install(number: c_int, kept: &Kept) {
    loop {
        let (was_spawning, host) = (is_spawning(), kept.get());
        let steps_aside = was_spawning && host.sa_sigaction == SIG_IGN;
        exchange_real(number, Some(&if steps_aside { host } else { ours(number, &host) }));
        // Another thread may have installed the opposite meanwhile, and been overwritten.
        if was_spawning == is_spawning() {
            return;
        }
    }
}

pub fn ours(number: c_int, host: &libc::sigaction) -> libc::sigaction {
    // A host that handles the signal may count on it to interrupt a call.
    let restart = if has_handler(host) { host.sa_flags & SA_RESTART } else { SA_RESTART };
    // No handler of the host's may start within ours.
    let mask =
        if number == SIGPROF && crashes::are_shared() { crashes::TICK_MASK } else { u64::MAX };
    action(handler::address(), SA_SIGINFO | SA_ONSTACK | restart, mask)
}

pub fn is_ours(action: &libc::sigaction) -> bool {
    action.sa_sigaction == handler::address()
}

/// Gives the host's action before the call, or sets `errno`.
pub fn exchange(number: c_int, new: Option<&libc::sigaction>) -> Option<libc::sigaction> {
    let Some(kept) = table::kept(number) else { return exchange_real(number, new) };
    let (before, is_fault) = (kept.get(), crashes::is_shared(number));
    let is_shared = is_fault || table::is_shared(number);
    // The child of `vfork` shares our memory, but has handlers of its own.
    if is_shared && process::is_current() {
        // A host that has gone round us to set the action gets that back.
        let real = is_fault.then(|| exchange_real(number, None)).flatten();
        let before = real.filter(|real| !is_ours(real)).unwrap_or(before);
        // A host that went round us to save the action would make our handler call itself.
        if let Some(new) = new.filter(|new| !is_ours(new)) {
            kept.set(&libc::sigaction { sa_flags: new.sa_flags | arch::RESTORER_FLAG, ..*new });
            if !is_fault {
                install(number, kept);
            }
        }
        if is_fault && new.is_some() {
            crashes::install(number, kept, handler::address());
        }
        return Some(before);
    }
    if is_fault {
        faults::note_mask(faults::MASK);
    }
    let is_led_in = |new: &&libc::sigaction| {
        next::are_we_in_front() && has_handler(new) && !is_ours(new) && process::is_current()
    };
    let led_in = new.filter(is_led_in).map(|new| {
        kept.set(new);
        libc::sigaction { sa_sigaction: handler::address(), ..*new }
    });
    exchange_real(number, led_in.as_ref().or(new)).map(|old| match is_ours(&old) {
        true if is_shared => before,
        true => libc::sigaction { sa_sigaction: before.sa_sigaction, ..old },
        false => old,
    })
}

exports! {
    [sigaction, __sigaction](
        number: c_int, new: *const libc::sigaction, old: *mut libc::sigaction
    ) -> c_int {
        // SAFETY: the caller passes null or a valid action.
        let new = unsafe { new.as_ref() }.copied();
        let Some(before) = exchange(number, new.as_ref()) else { return -1 };
        if !old.is_null() {
            // SAFETY: the caller passes null or room for an action.
            unsafe { old.write(before) };
        }
        0
    }
}
