//! One thread that we hold stopped. It goes on when this is dropped, or when we are killed.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;

use super::arch::Registers;
use crate::control::process::{self, Process};
use crate::heap::explain_refusal;
use crate::sys;

/// For a thread that waits for a disk, and for a call that waits for a lock.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Tracee {
    pub id: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Interrupt,
    SystemCall,
    Signal(i32),
}

impl Tracee {
    /// It has been told to stop. `None` if it has ended.
    pub fn seize(process: &Process, id: u32) -> Result<Option<Self>> {
        // With this option, our death at a system call leaves it no SIGTRAP.
        match ptrace::seize(Pid::from_raw(id as i32), Options::PTRACE_O_TRACESYSGOOD) {
            Ok(()) => Ok(Some(Self { id }).filter(|it| it.interrupt().is_ok())),
            Err(Errno::EPERM) if !process::has_ended(id) => Err(explain_refusal(process)),
            Err(_) => Ok(None),
        }
    }

    pub fn interrupt(&self) -> nix::Result<()> {
        ptrace::interrupt(Pid::from_raw(self.id as i32))
    }

    /// Lets it run until a stop that `is_due`, and passes on its own signals. `None` if it has ended.
    pub fn wait_for(
        &self,
        to_call: bool,
        mut is_due: impl FnMut(Stop, &Registers) -> bool,
    ) -> Result<Option<Registers>> {
        let began = Instant::now();
        loop {
            let stop = match sys::poll_tracee(self.id) {
                Ok(Some(status)) if libc::WIFSTOPPED(status) => match libc::WSTOPSIG(status) {
                    _ if status >> 16 != 0 => Stop::Interrupt,
                    signal if signal & 0x80 != 0 => Stop::SystemCall,
                    signal => Stop::Signal(signal),
                },
                Ok(None) if began.elapsed() > PATIENCE => bail!(
                    "its thread {} does not answer; it may be waiting for a disk or a lock",
                    self.id
                ),
                // The end of a main thread is told only with that of the last.
                Ok(None) if began.elapsed() > PATIENCE / 100 && process::has_ended(self.id) => {
                    return Ok(None);
                }
                Ok(None) => {
                    // The host stands still meanwhile, and the shortest sleep is long.
                    if began.elapsed() < Duration::from_micros(100) {
                        std::thread::yield_now()
                    } else {
                        std::thread::sleep(Duration::from_micros(20))
                    }
                    continue;
                }
                _ => return Ok(None),
            };
            let Ok(registers) = Registers::of(self.id) else { return Ok(None) };
            if is_due(stop, &registers) {
                return Ok(Some(registers));
            }
            // Any stop uses up the request for one.
            if is_due(Stop::Interrupt, &registers) {
                let _ = self.interrupt();
            }
            let _ = sys::resume_tracee(
                self.id,
                to_call,
                if let Stop::Signal(signal) = stop { signal } else { 0 },
            );
        }
    }

    pub fn wait_for_interrupt(&self) -> Result<Option<Registers>> {
        self.wait_for(false, |stop, _| stop == Stop::Interrupt)
    }
}

impl Drop for Tracee {
    fn drop(&mut self) {
        let _ = ptrace::detach(Pid::from_raw(self.id as i32), None);
    }
}
