//! The timers that send one thread SIGPROF. Signal-safe.
//!
//! A POSIX timer is cheap, and any thread can start it. A perf event is not, so the thread opens
//! its own: as it starts, if it is likely to last, or else at its first tick.
//!
//! The first tick falls evenly within a span, and stands for all of it. So a thread that is
//! shorter than that span has, on average, the right time in the right places.

use ljprof_core::event::Timer;

use super::gaps::Gaps;
use super::pace::{Pace, Tick};
use super::perf::{Fires, PerfTimer};
use super::posix::{self, PosixTimer};
use super::thread_clock::ThreadClock;
use crate::sys::clock;

/// The kernel takes nothing shorter.
const SHORTEST_GAP: u64 = 10_000;
/// A single tick that is this late was lost: a signal is not queued behind another.
const LOST_NANOS: u64 = 8_000_000;

#[derive(Clone, Copy)]
enum Stage {
    /// The POSIX timer's first tick comes within `span` of `started`.
    FirstPosix {
        span: u64,
    },
    /// A perf event fires once, at this CPU time.
    FirstPerf {
        due: u64,
    },
    Steady,
}

pub struct Timers {
    thread: u32,
    pub period: u64,
    /// The thread's CPU clock when they started.
    pub started: u64,
    /// Whether the POSIX timer stays beside a perf event.
    are_paired: bool,
    posix: Option<PosixTimer>,
    pub perf: Option<PerfTimer>,
    has_tried_perf: bool,
    stage: Stage,
    gaps: Gaps,
    clock: ThreadClock,
    pub pace: Pace,
    /// What the timers before these had missed.
    inherited: u64,
}

impl Timers {
    /// Neither runs yet.
    pub fn new(thread: u32, period: u64, are_paired: bool) -> Self {
        let started = clock::read(clock::of_thread(thread));
        Self {
            thread,
            period,
            started,
            are_paired,
            posix: None,
            perf: None,
            has_tried_perf: false,
            stage: Stage::Steady,
            gaps: Gaps::new(period, clock::now() ^ u64::from(thread) << 40),
            clock: ThreadClock::default(),
            pace: Pace::new(started as i64),
            inherited: 0,
        }
    }

    /// The time since the last tick of `earlier` is made up for by the first of these, on average.
    /// What that has missed is not: time in the kernel, or a first tick that never came.
    pub fn take_over(&mut self, earlier: &Self) {
        let spent = self.started.saturating_sub(earlier.started);
        self.inherited = match earlier.stage {
            Stage::FirstPosix { span } => earlier.inherited + if spent > span { spent } else { 0 },
            _ => earlier.pace.arrears(self.started, earlier.gaps.gap),
        };
        self.pay_from(self.started as i64);
    }

    fn pay_from(&mut self, cpu: i64) {
        self.pace = Pace::new(cpu - self.inherited as i64);
    }

    pub fn are_running(&self) -> bool {
        self.perf.is_some() || self.posix.is_some()
    }

    pub fn awaits_first_posix_tick(&self) -> bool {
        matches!(self.stage, Stage::FirstPosix { .. })
    }

    /// The kernel looks at a POSIX timer only while its thread runs, which on a shared core it can
    /// miss for long.
    pub fn is_first_tick_overdue(&self) -> bool {
        let spent = clock::read(clock::of_thread(self.thread)).saturating_sub(self.started);
        matches!(self.stage, Stage::FirstPosix { span } if spent > span + posix::kernel_tick())
    }

    pub fn kind(&self) -> Timer {
        if self.perf.is_some() { Timer::Perf } else { Timer::Posix }
    }

    pub fn start_posix(&mut self) -> nix::Result<()> {
        let kernel_tick = posix::kernel_tick();
        let kernel_ticks = (self.period / kernel_tick).max(1);
        let first = 1 + self.gaps.random.u64(..kernel_ticks) * kernel_tick;
        self.posix.insert(PosixTimer::new(self.thread)?).set(first, self.gaps.gap);
        self.stage = Stage::FirstPosix { span: kernel_ticks * kernel_tick };
        Ok(())
    }

    /// On the thread itself, with SIGPROF blocked. It covers the time from `delay` after `cpu` on.
    pub fn start_perf(&mut self, cpu: u64, delay: u64) -> bool {
        let first = delay + self.gaps.random.u64(..self.gaps.gap);
        self.open_perf(first.max(SHORTEST_GAP), Fires::Once);
        if self.perf.is_some() {
            self.stage = Stage::FirstPerf { due: cpu + first };
            self.pay_from((cpu + first) as i64 - self.gaps.gap as i64);
        }
        self.perf.is_some()
    }

    /// The CPU clock of the calling thread, which these have just interrupted.
    pub fn cpu_at_tick(&mut self, timer: Timer) -> u64 {
        self.clock.at_tick(timer, clock::now(), self.gaps.gap, clock::own_cpu)
    }

    /// Says how much CPU time the tick stands for, and sets up the next. `None` if it is to be
    /// passed over.
    pub fn tick(&mut self, tick: Tick, has_perf: bool) -> Option<u64> {
        let Tick { timer, cpu, .. } = tick;
        let is_due = match self.stage {
            Stage::FirstPosix { .. } if timer == Timer::Perf => return None,
            Stage::FirstPosix { span } => {
                let spent = cpu.saturating_sub(self.started);
                if !(has_perf && self.start_perf(cpu, span.saturating_sub(spent))) {
                    self.stage = Stage::Steady;
                    self.pay_from(cpu as i64);
                }
                return Some(span.max(spent));
            }
            Stage::FirstPerf { due } => timer == Timer::Perf || cpu > due + LOST_NANOS,
            Stage::Steady => timer == self.kind(),
        };
        let is_paired = self.perf.is_some() && self.posix.is_some();
        let nanos = self.pace.weigh(tick, is_paired.then_some(self.gaps.gap));
        let is_unsettled = !matches!(self.stage, Stage::Steady) || has_perf && !self.has_tried_perf;
        if is_due && (is_unsettled || self.gaps.count()) {
            self.repeat(has_perf);
        }
        nanos
    }

    /// Has them fire at each gap from now on.
    pub fn repeat(&mut self, has_perf: bool) {
        (self.stage, self.perf) = (Stage::Steady, None);
        if has_perf {
            self.open_perf(self.gaps.gap, Fires::Repeatedly);
        }
        if self.perf.is_none() {
            self.posix = self.posix.take().or_else(|| PosixTimer::new(self.thread).ok());
            self.posix.iter().for_each(|posix| posix.set(self.gaps.gap, self.gaps.gap));
        }
    }

    fn open_perf(&mut self, gap: u64, fires: Fires) {
        self.has_tried_perf = true;
        self.perf = PerfTimer::start(self.thread, gap, fires).ok();
        if self.perf.is_some() && !self.are_paired {
            self.posix = None;
        }
    }
}
