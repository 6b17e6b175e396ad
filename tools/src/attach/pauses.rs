//! Stops a process's threads at the right moments, and only for as long as each step takes.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use ljprof_core::luajit::census::Place;

use super::arch::Registers;
use super::caller::Caller;
use super::objects::{self, Libc, Object};
use super::tracee::Tracee;
use super::{safety, seccomp};
use crate::control::process::{self, Process};
use crate::heap::Remote;

/// For a moment at which a step can be taken.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Pauses<'a> {
    process: &'a Process,
    objects: Vec<Object>,
    pub libc: Libc,
    checks_seccomp: bool,
    last_stops: RefCell<BTreeMap<u32, Registers>>,
    pub longest: Duration,
}

impl<'a> Pauses<'a> {
    pub fn new(process: &'a Process, checks_seccomp: bool) -> Result<Self> {
        let mut objects = Vec::new();
        let memory = look(process, &mut objects)?;
        let libc = Libc::find(&objects, &memory)?;
        Ok(Self {
            process,
            objects,
            libc,
            checks_seccomp,
            last_stops: RefCell::default(),
            longest: Duration::ZERO,
        })
    }

    /// Runs `work` on a thread at a safe point, until it gives a result. `None` if the thread ends.
    pub fn at_safe_point<T>(
        &mut self,
        thread: u32,
        mut work: impl FnMut(&mut Caller, &Libc) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        self.repeat(|this| {
            let Some((tracee, registers)) = this.stop(thread)? else { return Ok(Some(None)) };
            if !safety::is_safe(&this.objects, &Remote::of(thread), &registers) {
                return Ok(None);
            }
            let caller = this.caller(&tracee, registers)?;
            Ok(caller.map(|mut it| work(&mut it, &this.libc)).transpose()?.flatten().map(Some))
        })
    }

    /// Runs `work` on one thread at any point, with all others stopped at the places that it gets.
    pub fn with_all_stopped(
        &mut self,
        mut work: impl FnMut(&mut Caller, &[u64]) -> Result<Option<()>>,
    ) -> Result<()> {
        self.repeat(|this| {
            let (mut seen, mut stopped) = (BTreeSet::new(), Vec::new());
            loop {
                let new = this
                    .process
                    .threads()
                    .into_iter()
                    .filter(|&it| seen.insert(it) && !process::has_ended(it));
                let new: Vec<_> =
                    new.map(|it| Tracee::seize(this.process, it)).collect::<Result<_>>()?;
                if new.is_empty() {
                    break;
                }
                for tracee in new.into_iter().flatten() {
                    stopped.extend(this.wait_for(tracee)?);
                }
            }
            let places: Vec<_> = stopped.iter().map(|it| it.1.pc()).collect();
            let Some((tracee, registers)) = stopped.first() else { bail!("it has ended") };
            Ok(this
                .caller(tracee, *registers)?
                .map(|mut it| work(&mut it, &places))
                .transpose()?
                .flatten())
        })
    }

    /// The VMs that a thread is running.
    pub fn vms_of(&mut self, thread: u32) -> Result<Vec<Place>> {
        let began = Instant::now();
        let Some((tracee, registers)) = self.stop(thread)? else { return Ok(Vec::new()) };
        let places = safety::calls_above(&Remote::of(thread), registers.sp())
            .iter()
            .map(|call| call.vm)
            .collect();
        drop(tracee);
        self.longest = self.longest.max(began.elapsed());
        Ok(places)
    }

    fn stop(&self, thread: u32) -> Result<Option<(Tracee, Registers)>> {
        let Some(tracee) = Tracee::seize(self.process, thread)? else { return Ok(None) };
        self.wait_for(tracee)
    }

    fn wait_for(&self, tracee: Tracee) -> Result<Option<(Tracee, Registers)>> {
        let Some(now) = tracee.wait_for_interrupt()? else { return Ok(None) };
        let mut stops = self.last_stops.borrow_mut();
        let registers =
            *stops.entry(tracee.id).and_modify(|last| *last = now.after(last)).or_insert(now);
        Ok(Some((tracee, registers)))
    }

    fn caller<'b>(
        &'b self,
        tracee: &'b Tracee,
        registers: Registers,
    ) -> Result<Option<Caller<'b>>> {
        if self.checks_seccomp {
            seccomp::check(tracee.id, self.libc.is_musl)?;
        }
        Caller::new(tracee, registers, &self.libc)
    }

    fn repeat<T>(&mut self, mut attempt: impl FnMut(&Self) -> Result<Option<T>>) -> Result<T> {
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            look(self.process, &mut self.objects)?;
            let began = Instant::now();
            let outcome = attempt(self)?;
            let pause = began.elapsed();
            self.longest = self.longest.max(pause);
            // It gets at least as long to catch up.
            std::thread::sleep(pause.max(Duration::from_micros(300)));
            if let Some(result) = outcome {
                return Ok(result);
            }
        }
        bail!(
            "in {PATIENCE:?} it was never at a safe point, but always within the C library, the loader, an allocator or a signal handler"
        )
    }
}

fn look(process: &Process, objects: &mut Vec<Object>) -> Result<Remote> {
    let thread = process.live_thread();
    let (maps, memory) = (fs::read(format!("/proc/{thread}/maps"))?, Remote::of(thread));
    objects::add_new(objects, &memory, &String::from_utf8_lossy(&maps));
    Ok(memory)
}
