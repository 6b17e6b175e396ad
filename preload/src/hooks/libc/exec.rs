//! Stands in front of the calls that start a program, which must inherit the signals that the host
//! has set, and none of ours. Runs on the host's threads and in children of `vfork`: signal-safe.
//!
//! The C library's calls to its own functions pass us by, so each way in needs its own stand-in.

use std::ffi::{c_char, c_int, c_void};

use super::signals;
use super::stand_in::stand_ins;
use crate::pipeline::{self, Pipeline};
use crate::registry::threads;
use crate::sources::cpu;
use crate::sys::arch::{self, SPAWN_VERSION};
use crate::sys::{guard, process, signal_mask};

type Text = *const c_char;
type List = *const Text;
type Opaque = *mut c_void;

fn spawning<T>(call: impl FnOnce() -> T) -> T {
    signal_mask::revealed(|| signals::while_ignoring_as_the_host(call))
}

/// A pending signal outlives `exec`, and ours would kill the program that unblocks it.
fn replacing<T>(call: impl FnOnce() -> T) -> T {
    guard::contain(|| pipeline::current().map(Pipeline::flush_before_exec));
    spawning(|| {
        if let Some(thread) = threads::current()
            && process::is_current()
            && signal_mask::is_really_blocked()
        {
            cpu::stop_perf_timer(thread);
            signals::discard_pending_ticks();
        }
        call()
    })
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
    spawning: wordexp(words: Text, result: Opaque, flags: c_int) -> c_int, or -1;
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
