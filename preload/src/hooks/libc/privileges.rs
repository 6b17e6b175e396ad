//! Stands in front of the calls that change what a thread may do. Runs on the host's threads.
//!
//! The kernel keeps credentials for each thread. So ours could keep what the host gives up, glibc
//! aborts if a set-id call goes differently for them, and some calls need a process to have one
//! thread. Each of these is met by ending our threads, and starting them again as copies of the
//! caller.

use std::ffi::{c_char, c_int, c_long};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use libc::{gid_t, uid_t};
use nix::errno::Errno;

use super::signals;
use crate::pipeline::{self, Threads};
use crate::registry::threads;
use crate::sys::next::Next;
use crate::sys::{arch, background, failure, faults, guard};

#[derive(Clone, Copy)]
enum Change {
    /// The C library has every thread make the call.
    SetId,
    /// Of the calling thread's user, groups or capabilities.
    OwnIds,
    /// Some other restriction of the calling thread.
    OwnLimits,
    /// The kernel may refuse it to a process with threads.
    Namespace,
    /// A filter, which may kill the process for any call of ours.
    Seccomp,
}

fn change_of_prctl(option: c_int, first: usize, second: usize) -> Option<Change> {
    match option {
        libc::PR_SET_SECCOMP if first == 1 || second != 0 => Some(Change::Seccomp),
        libc::PR_CAP_AMBIENT if first == libc::PR_CAP_AMBIENT_IS_SET as usize => None,
        libc::PR_CAPBSET_DROP | libc::PR_CAP_AMBIENT | libc::PR_SET_NO_NEW_PRIVS => {
            Some(Change::OwnLimits)
        }
        _ => None,
    }
}

#[inline]
fn change_of_system_call(number: c_long, [a, b, c, ..]: [usize; 6]) -> Option<Change> {
    use libc::*;
    // The other forms of `seccomp` only ask what the kernel can do.
    let is_filter = || matches!((a as c_uint, b as c_uint, c), (0, 0, 0) | (1, _, 1..));
    #[expect(non_upper_case_globals)]
    match number {
        SYS_capset | SYS_setuid | SYS_setgid | SYS_setreuid | SYS_setregid | SYS_setresuid
        | SYS_setresgid => Some(Change::OwnIds),
        SYS_setgroups | SYS_landlock_restrict_self => Some(Change::OwnLimits),
        SYS_unshare | SYS_setns => Some(Change::Namespace),
        SYS_prctl => change_of_prctl(a as c_int, b, c),
        SYS_seccomp if is_filter() => Some(Change::Seccomp),
        _ => None,
    }
}

/// A thread that runs Lua may be on a fiber, with little stack to spare.
fn ours<T>(work: impl FnOnce() -> T) -> Option<T> {
    match threads::current() {
        Some(thread) => thread.run(work),
        None => guard::contain(work),
    }
}

#[cold]
fn make<T: Copy + Into<c_long>>(change: Change, call: impl Fn() -> T) -> T {
    if matches!(change, Change::Seccomp) {
        ours(signals::release_faults);
    }
    let pipeline = pipeline::current().filter(|_| !background::is_ours());
    let Some(mut threads) = pipeline.and_then(|pipeline| ours(|| pipeline.threads())) else {
        pipeline.map(|pipeline| guard::contain_always(|| pipeline.wait_after_failure()));
        return call();
    };
    let while_paused = |threads: &mut Threads| {
        ours(|| threads.pause());
        let result = call();
        ours(|| threads.resume());
        result
    };
    let restart = |threads: &mut Threads| {
        threads.pause();
        threads.resume();
    };
    match change {
        Change::SetId if ours(|| threads.are_like_caller()) == Some(false) => {
            while_paused(&mut threads)
        }
        Change::Seccomp => {
            ours(|| match threads.retire() {
                true => failure::give_up(format_args!("the host is filtering its system calls")),
                false => failure::give_up_quietly(),
            });
            call()
        }
        _ => {
            let result = call();
            let has_failed = result.into() < 0;
            match change {
                Change::SetId => _ = ours(|| threads.note_credentials()),
                Change::OwnIds => {
                    _ = ours(|| (!threads.are_like_caller()).then(|| restart(&mut threads)))
                }
                Change::OwnLimits if !has_failed => _ = ours(|| restart(&mut threads)),
                Change::Namespace
                    if has_failed && matches!(Errno::last(), Errno::EINVAL | Errno::EUSERS) =>
                {
                    return while_paused(&mut threads);
                }
                _ => {}
            }
            result
        }
    }
}

macro_rules! changes {
    ($($change:ident: $name:ident = $symbol:literal ($($argument:ident: $type:ty),+);)+) => {
        #[expect(non_upper_case_globals)]
        mod originals {
            use super::*;
            // SAFETY: the table below gives each function's signature.
            $(pub static $name: Next<unsafe extern "C" fn($($type),+) -> c_int> = unsafe { Next::new($symbol) };)+
        }

        pub fn resolve_originals() {
            $(originals::$name.get();)+
            PRCTL.get();
            HAS_SYSCALL.store(SYSCALL.get().is_some(), Relaxed);
        }

        $(
            /// # Safety
            /// As for the C library's.
            #[cfg_attr(not(test), unsafe(no_mangle))]
            pub unsafe extern "C" fn $name($($argument: $type),+) -> c_int {
                let Some(original) = originals::$name.get() else { return -1 };
                // SAFETY: the host's own call, passed on.
                make(Change::$change, || unsafe { original($($argument),+) })
            }
        )+
    };
}

changes! {
    SetId: setuid = c"setuid" (user: uid_t);
    SetId: seteuid = c"seteuid" (user: uid_t);
    SetId: setreuid = c"setreuid" (real: uid_t, effective: uid_t);
    SetId: setresuid = c"setresuid" (real: uid_t, effective: uid_t, saved: uid_t);
    SetId: setgid = c"setgid" (group: gid_t);
    SetId: setegid = c"setegid" (group: gid_t);
    SetId: setregid = c"setregid" (real: gid_t, effective: gid_t);
    SetId: setresgid = c"setresgid" (real: gid_t, effective: gid_t, saved: gid_t);
    SetId: setgroups = c"setgroups" (count: usize, groups: *const gid_t);
    SetId: initgroups = c"initgroups" (user: *const c_char, group: gid_t);
    OwnIds: capset = c"capset" (header: *mut u32, sets: *const u32);
    Namespace: unshare = c"unshare" (flags: c_int);
    Namespace: setns = c"setns" (descriptor: c_int, kind: c_int);
}

// SAFETY: this is the signature of `prctl`.
static PRCTL: Next<unsafe extern "C" fn(c_int, ...) -> c_int> = unsafe { Next::new(c"prctl") };
// SAFETY: this is the signature of `syscall`.
static SYSCALL: Next<unsafe extern "C-unwind" fn(c_long, ...) -> c_long> =
    unsafe { Next::new(c"syscall") };
/// Allocators call `syscall` as they start, when looking it up could call them in turn.
static HAS_SYSCALL: AtomicBool = AtomicBool::new(false);

/// # Safety
/// As for the C library's, which also reads arguments that were not given.
#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn prctl(option: c_int, a: usize, b: usize, c: usize, d: usize) -> c_int {
    // SAFETY: the host's own call, passed on.
    let call = || PRCTL.get().map_or(-1, |prctl| unsafe { prctl(option, a, b, c, d) });
    change_of_prctl(option, a, b).map_or_else(call, |change| make(change, call))
}

/// # Safety
/// As for the C library's, which also reads arguments that were not given.
#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C-unwind" fn syscall(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> c_long {
    let arguments = [a, b, c, d, e, f];
    match number {
        libc::SYS_rt_sigaction if b != 0 && faults::SIGNALS.contains(&(a as c_int)) => {
            faults::note_bypass()
        }
        libc::SYS_rt_sigprocmask if b != 0 => faults::note_mask(faults::MASK),
        _ => {}
    }
    // SAFETY: the host's own call, passed on.
    let call = move || unsafe {
        if let Some(syscall) = HAS_SYSCALL.load(Relaxed).then(|| SYSCALL.get()).flatten() {
            return syscall(number, a, b, c, d, e, f);
        }
        match arch::system_call(number, arguments) {
            error @ -4095..0 => {
                Errno::set_raw(-error as c_int);
                -1
            }
            result => result,
        }
    };
    match change_of_system_call(number, arguments) {
        Some(change) => make(change, call),
        None => call(),
    }
}
