//! Whether a process's seccomp filters could kill it for a system call of the library's.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use libc::{BPF_ABS, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
use nix::errno::Errno;

use super::arch;
use crate::control::process;
use crate::sys;

macro_rules! calls {
    ($($name:ident)+) => { [$((stringify!($name), libc::$name)),+] };
}

const CALLS: &[(&str, i64)] = &calls!(
    SYS_mmap SYS_mprotect SYS_munmap SYS_mremap SYS_madvise
    SYS_memfd_create SYS_openat SYS_close SYS_close_range SYS_read
    SYS_pread64 SYS_write SYS_fcntl SYS_newfstatat SYS_statx
    SYS_getdents64 SYS_getcwd SYS_clone SYS_clone3 SYS_wait4
    SYS_futex SYS_gettid SYS_getpid SYS_tkill SYS_tgkill
    SYS_prctl SYS_prlimit64 SYS_setpriority SYS_sched_yield SYS_sched_getaffinity
    SYS_sigaltstack SYS_rt_sigaction SYS_rt_sigprocmask SYS_rt_sigreturn SYS_clock_gettime
    SYS_clock_nanosleep SYS_timer_create SYS_timer_settime SYS_timer_delete SYS_perf_event_open
    SYS_ioctl SYS_socket SYS_bind SYS_listen SYS_accept4
    SYS_connect SYS_getsockopt SYS_sendto SYS_getresuid SYS_capget
    SYS_uname SYS_process_vm_readv SYS_exit
);

const MUSL_CALLS: [(&str, i64); 3] = calls!(SYS_membarrier SYS_fstat SYS_rt_sigtimedwait);

/// The thread must be stopped.
pub fn check(thread: u32, is_musl: bool) -> Result<()> {
    const ANYWAY: &str = "--ignore-seccomp attaches all the same";
    match process::numbers(thread, "Seccomp")[..] {
        [] | [0] => return Ok(()),
        [1] => bail!("seccomp's strict mode would kill it"),
        _ => {}
    }
    let musls = arch::MUSL_CALLS.iter().chain(&MUSL_CALLS).filter(|_| is_musl);
    for index in 0.. {
        let filter = match sys::tracee_filter(thread, index) {
            Ok(filter) => filter,
            Err(Errno::ENOENT) => break,
            Err(_) => bail!(
                "it has a seccomp filter that could kill it, and that only root can read, with CAP_SYS_ADMIN and no filter of its own; {ANYWAY}"
            ),
        };
        if let Some((name, _)) = CALLS
            .iter()
            .chain(&arch::OWN_CALLS)
            .chain(musls.clone())
            .find(|call| can_kill(&filter, call.1 as u32))
        {
            bail!(
                "its seccomp filter could kill it for a call of {}; {ANYWAY}",
                name.trim_start_matches("SYS_")
            );
        }
    }
    Ok(())
}

/// Follows every way through the filter, since the call's arguments are not known.
fn can_kill(filter: &[u64], call: u32) -> bool {
    let mut states = BTreeSet::from([(0, None)]);
    while let Some((place, value)) = states.pop_first() {
        let Some(&word) = filter.get(place) else { return true };
        let (code, yes, no, constant) =
            (word as u32 & 0xffff, (word >> 16) as u8, (word >> 24) as u8, (word >> 32) as u32);
        let mut go = |skipped: u32, value| _ = states.insert((place + 1 + skipped as usize, value));
        match code & 7 {
            BPF_RET => {
                let action = constant & libc::SECCOMP_RET_ACTION_FULL;
                let kills = [
                    libc::SECCOMP_RET_KILL_PROCESS,
                    libc::SECCOMP_RET_KILL_THREAD,
                    libc::SECCOMP_RET_TRAP,
                ];
                if code != BPF_RET | BPF_K || kills.contains(&action) {
                    return true;
                }
            }
            BPF_JMP if code == BPF_JMP | BPF_JA => go(constant, value),
            BPF_JMP => {
                let verdict = value.and_then(|value: u32| match code ^ BPF_JMP {
                    BPF_JEQ => Some(value == constant),
                    BPF_JGT => Some(value > constant),
                    BPF_JGE => Some(value >= constant),
                    libc::BPF_JSET => Some(value & constant != 0),
                    _ => None,
                });
                let ways =
                    [(yes, true), (no, false)].into_iter().filter(|way| verdict != Some(!way.1));
                ways.for_each(|(skipped, _)| go(skipped.into(), value));
            }
            _ if code == BPF_LD | BPF_W | BPF_ABS => {
                go(0, [call, arch::SECCOMP_NAME].get(constant as usize / 4).copied())
            }
            _ => go(0, None),
        }
    }
    false
}
