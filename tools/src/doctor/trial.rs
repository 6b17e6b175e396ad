//! Runs a command for a bounded time, and then ends it and whatever it has started.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{io, thread};

use indexmap::IndexSet;
use libc::{SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGTERM};
use ljprof_core::control::Request;
use nix::sys::prctl::set_child_subreaper;

use crate::control::channel;
use crate::control::process::{self, Process};
use crate::diagnosis::folder::User;
use crate::sys;

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// For the recordings to be completed, and again for a process to heed SIGTERM.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Trial {
    /// `None` if it was still running when the time was up.
    pub status: Option<ExitStatus>,
    /// Whether any of its processes was.
    pub was_ended: bool,
    pub programs: IndexSet<PathBuf>,
    /// The user that each process was last seen to be.
    pub users: BTreeMap<u32, User>,
    /// The processes that we could not end.
    pub survivors: Vec<u32>,
    /// Those that we had before the command, from a shell that became us.
    strangers: Vec<u32>,
}

impl Trial {
    pub fn run(mut command: Command, duration: Duration) -> io::Result<Self> {
        let interrupted = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            signal_hook::flag::register(signal, interrupted.clone())?;
        }
        let strangers = process::descendants(std::process::id());
        let mut trial = Self { strangers, ..Self::default() };
        // A daemon then becomes our child when its parent exits.
        set_child_subreaper(true)?;
        // In a group of its own, it gets no Ctrl-C before its recordings are complete.
        let first = command.process_group(0).spawn()?.id();
        let began = Instant::now();
        loop {
            let family = trial.family();
            family.iter().for_each(|&pid| trial.observe(pid));
            reap(|pid, status| trial.status = trial.status.or((pid == first).then_some(status)));
            if family.is_empty() && trial.status.is_some() {
                return Ok(trial);
            }
            if interrupted.load(SeqCst) || began.elapsed() >= duration {
                break;
            }
            thread::sleep(POLL_INTERVAL);
        }
        trial.was_ended = !trial.family().is_empty();
        trial.complete_recordings();
        trial.end_family();
        Ok(trial)
    }

    fn family(&self) -> Vec<u32> {
        let mut family = process::descendants(std::process::id());
        for &stranger in &self.strangers {
            let theirs = process::descendants(stranger);
            family.retain(|pid| *pid != stranger && !theirs.contains(pid));
        }
        family
    }

    fn observe(&mut self, pid: u32) {
        self.programs.extend(std::fs::read_link(format!("/proc/{pid}/exe")));
        let user = || {
            let (ids, groups) = (process::numbers(pid, "Uid"), process::numbers(pid, "Gid"));
            // The fourth of each is the one that files go by.
            let (id, group) = (*ids.get(3)?, *groups.get(3)?);
            Some((pid, User { id, group, groups: process::numbers(pid, "Groups") }))
        };
        self.users.extend(user());
    }

    /// A host that a signal kills loses its last second.
    fn complete_recordings(&self) {
        let (sender, all_done) = mpsc::channel::<()>();
        for pid in self.family() {
            if Process::find(pid).is_ok_and(|process| process.has_our_threads()) {
                let sender = sender.clone();
                thread::spawn(move || (channel::ask(pid, &Request::Stop).is_ok(), drop(sender)));
            }
        }
        drop(sender);
        let _ = all_done.recv_timeout(PATIENCE);
    }

    /// Only our own children are signalled, since no other process can get such an id before we
    /// have reaped it. Theirs become ours as they end, and a master can end its workers in order.
    fn end_family(&mut self) {
        let mut asked_at = HashMap::new();
        let began = Instant::now();
        loop {
            reap(|pid, _| _ = asked_at.remove(&pid));
            self.survivors = self.family();
            if self.survivors.is_empty() || began.elapsed() > 4 * PATIENCE {
                return;
            }
            let is_child = |&&pid: &&u32| process::numbers(pid, "PPid") == [std::process::id()];
            for &pid in self.survivors.iter().filter(is_child) {
                let send = |signal| _ = sys::kill(pid, signal);
                let asked = asked_at.entry(pid).or_insert_with(|| {
                    send(SIGTERM);
                    send(SIGCONT);
                    Instant::now()
                });
                if asked.elapsed() > PATIENCE || began.elapsed() > 3 * PATIENCE {
                    send(SIGKILL);
                }
            }
            thread::sleep(POLL_INTERVAL);
        }
    }
}

fn reap(mut hear: impl FnMut(u32, ExitStatus)) {
    while let Some((pid, status)) = sys::reap_child() {
        hear(pid, status);
    }
}
