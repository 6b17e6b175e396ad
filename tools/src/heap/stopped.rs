//! Holds every thread of a process still, with no signal and no change to it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

use crate::control::process::{self, Process};

/// One that waits for a disk, or for a child of `vfork`, cannot be stopped meanwhile.
const PATIENCE: Duration = Duration::from_secs(2);

/// Runs `work` while the process is stopped. The kernel lets it go when the thread that traces it
/// ends, and so also if this command is killed.
pub fn while_stopped<T: Send>(process: &Process, work: impl FnOnce() -> T + Send) -> Result<T> {
    // Ctrl-Z would leave the host stopped along with us.
    let mask = SigSet::from(Signal::SIGTSTP).thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let outcome = std::thread::scope(|scope| scope.spawn(|| stop(process).map(|()| work())).join());
    mask.thread_set_mask()?;
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn stop(process: &Process) -> Result<()> {
    let (mut seen, deadline) = (BTreeSet::new(), Instant::now() + PATIENCE);
    loop {
        let mut new = process.threads();
        new.retain(|&thread| seen.insert(thread));
        if new.is_empty() {
            return Ok(());
        }
        let mut seized = Vec::new();
        for thread in new {
            let id = Pid::from_raw(thread as i32);
            match ptrace::seize(id, Options::empty()).and_then(|()| ptrace::interrupt(id)) {
                Ok(()) => seized.push(id),
                Err(Errno::EPERM) if !process::has_ended(thread) => {
                    return Err(explain_refusal(process));
                }
                Err(_) => {}
            }
        }
        // A signal that a thread has stopped for stays pending, as long as its stop is only looked at.
        let flags = WaitPidFlag::WSTOPPED
            | WaitPidFlag::WEXITED
            | WaitPidFlag::WNOWAIT
            | WaitPidFlag::WNOHANG
            | WaitPidFlag::__WALL;
        for id in seized {
            while waitid(Id::Pid(id), flags) == Ok(WaitStatus::StillAlive)
                && !process::has_ended(id.as_raw() as u32)
            {
                if Instant::now() > deadline {
                    bail!("its thread {id} does not stop; it may be waiting for a disk");
                }
                std::thread::sleep(Duration::from_micros(50));
            }
        }
    }
}

pub fn explain_refusal(process: &Process) -> anyhow::Error {
    let yama = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let user = nix::unistd::geteuid().as_raw();
    let users = process::numbers(process.pid, "Uid");
    match process::numbers(process.pid, "TracerPid")[..] {
        [tracer @ (1..)] => anyhow!(
            "process {tracer} is tracing it already; a debugger or strace must let go first"
        ),
        _ if yama.trim() == "3" => anyhow!(
            "it may not be traced: Yama's kernel.yama.ptrace_scope is 3, which forbids that to everyone"
        ),
        _ if user == 0 => anyhow!(
            "it may not be traced: root lacks CAP_SYS_PTRACE here, or a security policy forbids it; a container needs --cap-add SYS_PTRACE"
        ),
        _ if users.iter().any(|&owner| owner != user) => {
            anyhow!("it may not be traced: it belongs to another user; run ljprof as root")
        }
        _ if matches!(yama.trim(), "1" | "2") => anyhow!(
            "it may not be traced: Yama's kernel.yama.ptrace_scope is {}; run ljprof as root",
            yama.trim()
        ),
        _ => anyhow!(
            "it may not be traced: it has changed its user or has capabilities; run ljprof as root"
        ),
    }
}
