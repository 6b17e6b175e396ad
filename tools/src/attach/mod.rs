//! `ljprof attach`: loads the library into a process that is running, and starts it there.

mod arch;
mod caller;
mod loading;
mod objects;
mod pauses;
mod safety;
mod seccomp;
mod tracee;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use ljprof_core::attach::{ADOPT, AGAIN, COMMIT, DONE, FLUSH, PREPARE};
use ljprof_core::control::Request;
use ljprof_core::luajit::Memory;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};

use self::caller::Caller;
use self::loading::Library;
use self::pauses::Pauses;
use crate::control::process::{self, Process};
use crate::control::{channel, say};
use crate::heap::{NoVm, Remote, Search, each_with_vm, explain_refusal};
use crate::text::{plain, time};

/// The names of earlier functions take as long to find as the heap takes to walk.
const NAMES_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct Attach {
    pub flushes_traces: bool,
    pub ignores_seccomp: bool,
}

impl Attach {
    /// One that fails does not keep the others from being attached to.
    pub fn run(self, pid: u32, children: bool) -> Result<ExitCode> {
        // Ctrl-Z would leave the host stopped along with us, and Ctrl-C a little of our memory in it.
        let mask = SigSet::from_iter([Signal::SIGTSTP, Signal::SIGINT])
            .thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let outcome = each_with_vm(pid, children, |member| self.to(member));
        mask.thread_set_mask()?;
        outcome
    }

    fn to(self, pid: u32) -> Result<()> {
        let process = Process::find(pid)?;
        if process.has_our_threads() && !self.flushes_traces {
            say(format_args!("process {pid} already has ljprof"));
            return Ok(());
        }
        if process::numbers(pid, "TracerPid") != [0] {
            return Err(explain_refusal(&process));
        }
        ensure!(!process.is_stopped, "it is stopped; let it go on first, with `kill -CONT {pid}`");
        ensure!(
            !process.has_shadow_stack(),
            "it has a shadow stack, which lets nobody make calls in it"
        );
        let vms: Vec<_> =
            Search::new(&process)?.vms().into_iter().map(|(_, place)| place.main_thread).collect();
        let pauses = Pauses::new(&process, !self.ignores_seccomp);
        if vms.is_empty() {
            return Err(pauses.map_or_else(|unfit| anyhow!(NoVm).context(unfit), |_| anyhow!(NoVm)));
        }

        let mut pauses = pauses?;
        let library = Library::for_process(&process, &pauses.libc)?;
        let first = process.live_thread();
        let entry = pauses
            .at_safe_point(first, |caller, libc| library.load(first, caller, libc).map(Some))?
            .context("it has ended")?;
        let entry = Entry::at(first, entry);
        pauses.at_safe_point(first, |caller, _| entry.take(caller, PREPARE, &[]))?;
        pauses.with_all_stopped(|caller, places| entry.take(caller, COMMIT, places))?;

        // The first thread is taken in too, since its Lua may be in fibers that are suspended.
        let mut threads = vec![(first, vms.clone())];
        for thread in process.host_threads().into_iter().filter(|&it| it != first) {
            let own: Vec<_> =
                pauses.vms_of(thread)?.iter().map(|place| place.main_thread).collect();
            threads[0].1.retain(|it| !own.contains(it));
            threads.extend((!own.is_empty()).then_some((thread, own)));
        }
        for (thread, own) in threads {
            let all = [&vms[..], &own].concat();
            pauses.at_safe_point(thread, |caller, _| entry.take(caller, ADOPT, &all))?;
            if self.flushes_traces {
                pauses.at_safe_point(thread, |caller, _| entry.take(caller, FLUSH, &own))?;
            }
        }
        channel::ask(pid, &Request::Status)?;
        let began = Instant::now();
        while process.has_thread(b"ljprof-names") && began.elapsed() < NAMES_PATIENCE {
            std::thread::sleep(Duration::from_millis(5));
        }
        say(format_args!(
            "attached to process {pid}; its longest pause was {}",
            time(pauses.longest.as_nanos() as u64)
        ));
        Ok(())
    }
}

/// The library's function, and its first bytes, which an `exec` would take away.
struct Entry {
    address: u64,
    code: Option<[u8; 32]>,
}

impl Entry {
    fn at(thread: u32, address: u64) -> Self {
        Self { address, code: Remote::of(thread).array(address) }
    }

    /// `None` if it is to be tried again.
    fn take(&self, caller: &mut Caller, step: u64, words: &[u64]) -> Result<Option<()>> {
        ensure!(
            self.code.is_some() && caller.memory.array(self.address) == self.code,
            "it has begun another program"
        );
        let list = caller.put(&Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes())))?;
        match caller.call(self.address, [step, list, words.len() as u64])? {
            DONE => Ok(Some(())),
            AGAIN => Ok(None),
            reason => bail!("{}", plain(&caller.text(reason))),
        }
    }
}
