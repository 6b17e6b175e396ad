//! Stands in for a child process: signals go to it, and its end becomes ours.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Context, Result};
use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
use nix::sys::resource::{Resource, setrlimit};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use crate::sys;

/// Runs `command` to its end, forwarding signals to it.
pub fn run(mut command: Command) -> Result<ExitStatus> {
    let ignored = ignored_signals();
    let (late, early): (Vec<_>, Vec<_>) = [SIGHUP, SIGINT, SIGQUIT, SIGTERM]
        .into_iter()
        .chain([SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH])
        .chain(libc::SIGRTMIN()..=libc::SIGRTMAX())
        .partition(|signal| ignored >> (signal - 1) & 1 == 1);
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(early.into_iter().chain([SIGCHLD]))?;
    let mut child = command
        .spawn()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    // Caught only now, so that the child inherits what `nohup` and the like have ignored.
    for signal in late {
        signals.add_signal(signal)?;
    }
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        for info in signals.wait().filter(needs_forwarding) {
            // This fails only for a child that has become another user's.
            let _ = sys::kill(child.id(), info.si_signo);
        }
    }
}

/// A terminal signals its whole foreground group, so the child has its own copy of a Ctrl-C. A
/// hang-up can go to the session's leader alone.
fn needs_forwarding(info: &libc::siginfo_t) -> bool {
    info.si_signo != SIGCHLD && (info.si_code != libc::SI_KERNEL || info.si_signo == SIGHUP)
}

/// One bit a signal, from signal 1 up.
fn ignored_signals() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0)
}

/// Dies of the signal that killed the child, or else returns the code that a shell would show.
pub fn end_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    // A core dump of ours could replace the child's.
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    let _ = signal_hook::low_level::emulate_default_handler(signal);
    ExitCode::from(128 + signal as u8)
}
