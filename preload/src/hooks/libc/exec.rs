//! Stands in front of the calls that start a program, which must inherit the signals that the host
//! has set, and none of ours. Runs on the host's threads and in children of `vfork`: signal-safe.
//!
//! The C library's calls to its own functions pass us by, so each way in needs its own stand-in.

use std::ffi::{c_char, c_int, c_void};

use super::signals;
use crate::pipeline::{self, Pipeline};
use crate::registry::threads;
use crate::sources::cpu;
use crate::sys::arch::{self, SPAWN_VERSION};
use crate::sys::next::Next;
use crate::sys::{guard, process};

type Text = *const c_char;
type List = *const Text;
type Opaque = *mut c_void;

fn spawning<T>(call: impl FnOnce() -> T) -> T {
    signals::while_ignoring_as_the_host(call)
}

/// A pending signal outlives `exec`, and ours would kill the program that unblocks it.
fn replacing<T>(call: impl FnOnce() -> T) -> T {
    guard::contain(|| pipeline::current().map(Pipeline::flush_before_exec));
    if let Some(thread) = threads::current()
        && process::is_current()
        && signals::is_blocked(libc::SIGPROF)
    {
        cpu::stop_perf_timer(thread);
        signals::discard_pending_ticks();
    }
    spawning(call)
}

macro_rules! stand_ins {
    ($($around:ident: $name:ident $(@ $version:ident)? ($($argument:ident: $type:ty),+)
        -> $result:ty, or $failure:expr;)+) => {
        #[expect(non_upper_case_globals)]
        mod originals {
            use super::*;
            $(
                pub static $name: Next<unsafe extern "C-unwind" fn($($type),+) -> $result> =
                    // SAFETY: the table below gives each function's signature.
                    unsafe { Next::new(c_name(concat!(stringify!($name), "\0"))) }
                        $(.of_version($version))?;
            )+
        }

        pub fn resolve_originals() {
            $(originals::$name.get();)+
        }

        $(
            /// # Safety
            /// As for the C library's.
            #[cfg_attr(not(test), unsafe(no_mangle))]
            pub unsafe extern "C-unwind" fn $name($($argument: $type),+) -> $result {
                let Some(original) = originals::$name.get() else { return $failure };
                // SAFETY: the host's own call, passed on.
                $around(|| unsafe { original($($argument),+) })
            }
        )+
    };
}

const fn c_name(name: &str) -> &std::ffi::CStr {
    match std::ffi::CStr::from_bytes_with_nul(name.as_bytes()) {
        Ok(name) => name,
        Err(_) => c"",
    }
}

stand_ins! {
    replacing: execv(path: Text, arguments: List) -> c_int, or -1;
    replacing: execvp(file: Text, arguments: List) -> c_int, or -1;
    replacing: execve(path: Text, arguments: List, variables: List) -> c_int, or -1;
    replacing: execvpe(file: Text, arguments: List, variables: List) -> c_int, or -1;
    replacing: fexecve(file: c_int, arguments: List, variables: List) -> c_int, or -1;
    replacing: execveat(folder: c_int, path: Text, arguments: List, variables: List, flags: c_int)
        -> c_int, or -1;
    spawning: system(command: Text) -> c_int, or -1;
    spawning: popen(command: Text, mode: Text) -> Opaque, or std::ptr::null_mut();
    spawning: posix_spawn @ SPAWN_VERSION (
        pid: Opaque, path: Text, actions: Opaque, options: Opaque, arguments: List, variables: List
    ) -> c_int, or libc::ENOSYS;
    spawning: posix_spawnp @ SPAWN_VERSION (
        pid: Opaque, file: Text, actions: Opaque, options: Opaque, arguments: List, variables: List
    ) -> c_int, or libc::ENOSYS;
}

arch::with_listed_arguments!(execl => execv, execlp => execvp, execle => exec_with_variables_last);

unsafe extern "C-unwind" fn exec_with_variables_last(path: Text, arguments: List) -> c_int {
    // SAFETY: the caller of `execle` ends its arguments with null, and puts the variables next.
    unsafe {
        let count = (0..).take_while(|&index| !arguments.add(index).read().is_null()).count();
        execve(path, arguments, arguments.add(count + 1).read().cast())
    }
}
