//! Keeps a thread's timers at the period that the pipeline wants. Either of the two threads may
//! change them, and neither the pipeline's nor the signal handler ever waits for the other.

use std::ffi::c_int;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, fence};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ljprof_core::event::Timer;

use super::pace::Tick;
use super::perf::PerfTimer;
use super::silence::Silence;
use super::this_thread::HeldTicks;
use super::timers::Timers;
use super::{interrupt, posix};
use crate::pipeline::records::{RecordReader, SampledThread};
use crate::pipeline::{
    News, Pipeline, Sampling, TaskControl, ThreadControl, ThreadSource, Unsampled,
};
use crate::sys::errno::describe;
use crate::sys::{background, clock, local, log};

/// For threads that use less CPU time than this, a perf event would be much of their cost.
const BRIEF_NANOS: u64 = 300_000;
/// With so many rings for the pipeline to free, ending threads keep theirs for new ones.
const MOST_RETIRED: u64 = 64;
/// For each sample.
const MOST_YIELDS: u32 = 16;

pub struct Control {
    pipeline: &'static Pipeline,
    key: u64,
    are_paired: bool,
    /// That of the last perf timer, or -1.
    perf_number: AtomicI32,
    is_paused: AtomicBool,
    /// Spares the pipeline the lock.
    awaits_first_tick: AtomicBool,
    seat: Mutex<Seat>,
}

/// One thread after another has it.
#[derive(Default)]
struct Seat {
    /// It cannot end while the lock is held.
    thread: Option<u32>,
    timers: Option<Timers>,
    /// A stopped timer, which the thread frees at its next tick.
    leftover: Option<PerfTimer>,
    /// The CPU time that the last few threads have used.
    usual_life: u64,
    silence: Option<Silence>,
    /// That of a thread that has ended, for the pipeline to take.
    unsampled: Option<Unsampled>,
}

pub struct Weighed {
    pub thread: u32,
    pub timer: Timer,
    pub nanos: u64,
}

impl Control {
    pub fn announce(
        pipeline: &'static Pipeline,
        records: RecordReader,
        tasks: Box<dyn TaskControl>,
    ) -> Arc<Self> {
        let key = pipeline.sampling.last_key.fetch_add(1, Relaxed);
        let control = Arc::new(Self {
            pipeline,
            key,
            are_paired: posix::spares_system_calls(),
            perf_number: AtomicI32::new(-1),
            is_paused: AtomicBool::new(false),
            awaits_first_tick: AtomicBool::new(false),
            seat: Mutex::new(Seat { usual_life: BRIEF_NANOS, ..Seat::default() }),
        });
        let remote = Box::new(Remote {
            control: control.clone(),
            first: (local::thread_id(), local::thread_name()),
        });
        pipeline.tell(News::ThreadStarted(Box::new(ThreadSource {
            key,
            records,
            control: remote,
            tasks,
        })));
        control
    }

    pub fn can_retire(&self) -> bool {
        self.shared().retired.load(Relaxed) < MOST_RETIRED
    }

    pub fn retire(&self) {
        self.shared().retired.fetch_add(1, Relaxed);
        self.pipeline.tell(News::ThreadEnded(self.key));
    }

    /// Gives the timers to the calling thread, if it does not have them.
    pub fn enter(&self) {
        let (mut seat, thread) = (self.wait_for_seat(), local::thread_id());
        if seat.thread.replace(thread).is_some() {
            return self.release(seat);
        }
        seat.silence = Some(Silence::new(thread, local::thread_name(), clock::own_cpu()));
        let started = self.follow(&mut seat);
        let is_worth_perf = seat.usual_life >= BRIEF_NANOS || started.is_err() || !self.are_paired;
        let Some(timers) = seat.timers.as_mut().filter(|_| is_worth_perf && self.has_perf()) else {
            self.release(seat);
            return self.warn(started);
        };
        // Its one tick must not come while we hold the lock.
        let _held = HeldTicks::new();
        let has_perf = timers.start_perf(clock::own_cpu(), 0);
        timers.started = if has_perf { clock::own_cpu() } else { timers.started };
        self.release(seat);
        self.warn(if has_perf { Ok(()) } else { started });
    }

    pub fn leave(&self) {
        let (mut seat, used) = (self.wait_for_seat(), clock::own_cpu());
        let period = self.shared().period.load(SeqCst);
        let unsampled = seat.silence.take().and_then(|mut it| it.last_look(period, used));
        seat.unsampled = seat.unsampled.take().or(unsampled);
        if let Some(timers) = &seat.timers {
            let life = used.saturating_sub(timers.started).min(8 * BRIEF_NANOS);
            seat.usual_life = (3 * seat.usual_life + life) / 4;
        }
        (seat.thread, seat.timers, seat.leftover) = (None, None, None);
        self.perf_number.store(-1, Relaxed);
        self.is_paused.store(false, SeqCst);
    }

    /// `None` if the tick is to be passed over. Signal-safe, as are the next four.
    pub fn tick(&self, timer: Timer, ends_system_call: bool) -> Option<Weighed> {
        let mut seat = self.seat.try_lock().ok()?;
        seat.leftover = None;
        seat.silence.iter_mut().for_each(|silence| silence.has_ticked = true);
        let weighed = seat.thread.zip(seat.timers.as_mut()).and_then(|(thread, timers)| {
            let tick = Tick { timer, ends_system_call, cpu: timers.cpu_at_tick(timer) };
            let nanos = timers.tick(tick, self.has_perf())?;
            Some(Weighed { thread, timer: timers.kind(), nanos })
        });
        self.release(seat);
        weighed
    }

    /// Tells how long a sample has taken.
    pub fn spent(&self, nanos: u64) {
        if let Ok(mut seat) = self.seat.try_lock() {
            seat.timers.iter_mut().for_each(|timers| timers.pace.spent(nanos, clock::own_cpu));
            self.release(seat);
        }
    }

    pub fn pause(&self, is_paused: bool) {
        self.is_paused.store(is_paused, SeqCst);
        fence(SeqCst);
        let Ok(mut seat) = self.seat.try_lock() else { return };
        let _ = self.follow(&mut seat);
        seat.leftover = None;
        let _held = HeldTicks::new();
        if let Some(timers) = seat.timers.as_mut().filter(|it| it.awaits_first_posix_tick())
            && self.has_perf()
        {
            timers.start_perf(clock::own_cpu(), 0);
        }
        self.release(seat);
    }

    pub fn stop_perf(&self) {
        if let Ok(mut seat) = self.seat.try_lock() {
            seat.leftover = None;
            seat.timers.iter_mut().for_each(|timers| timers.perf = None);
            self.release(seat);
        }
    }

    /// Among 200 busy threads, the pipeline's gets a 200th of the CPUs, which is too little to keep
    /// a recording's time. A yield leaves no CPU idle, and waits for nothing. Signal-safe.
    pub fn give_way(&self) {
        let is_late =
            |_: &_| (1..clock::now()).contains(&self.shared().give_way_from.load(Relaxed));
        (0..MOST_YIELDS).take_while(is_late).for_each(|_| std::thread::yield_now());
    }

    pub fn perf_number(&self) -> c_int {
        self.perf_number.load(Relaxed)
    }

    fn shared(&self) -> &'static Sampling {
        &self.pipeline.sampling
    }

    fn period(&self) -> u64 {
        if self.is_paused.load(SeqCst) { 0 } else { self.shared().period.load(SeqCst) }
    }

    fn has_perf(&self) -> bool {
        self.shared().has_perf.load(Relaxed)
    }

    fn wait_for_seat(&self) -> MutexGuard<'_, Seat> {
        self.seat.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts or stops the timers, if the period has changed.
    fn follow(&self, seat: &mut Seat) -> nix::Result<()> {
        let period = self.period();
        let Some(thread) = seat.thread.filter(|_| seat.period() != period) else { return Ok(()) };
        let mut next = (period != 0).then(|| Timers::new(thread, period, self.are_paired));
        if let Some(earlier) = seat.timers.take() {
            next.iter_mut().for_each(|next| next.take_over(&earlier));
            seat.leftover = earlier.perf.or(seat.leftover.take());
        }
        next.map_or(Ok(()), |next| seat.timers.insert(next).start_posix())
    }

    /// The pipeline passes over a seat that is locked, so whoever unlocks it looks at the period.
    fn release<'a>(&'a self, mut seat: MutexGuard<'a, Seat>) {
        loop {
            let perf = seat.timers.as_ref().and_then(|timers| timers.perf.as_ref());
            let number = perf.or(seat.leftover.as_ref()).map_or(-1, |perf| perf.number);
            self.perf_number.store(number, Relaxed);
            let awaits = seat.timers.as_ref().is_some_and(Timers::awaits_first_posix_tick);
            self.awaits_first_tick.store(awaits, Relaxed);
            let period = seat.thread.map(|_| seat.period());
            drop(seat);
            fence(SeqCst);
            if period.is_none_or(|period| period == self.period()) {
                return;
            }
            let Ok(again) = self.seat.try_lock() else { return };
            seat = again;
            let _ = self.follow(&mut seat);
            seat.leftover = None;
        }
    }

    fn warn(&self, started: nix::Result<()>) {
        if let Err(error) = started
            && !self.shared().has_warned.swap(true, Relaxed)
        {
            let cause = describe(&error.into());
            log::warn!("CPU time is not sampled: no timer can be made ({cause})");
        }
    }
}

impl Seat {
    fn period(&self) -> u64 {
        self.timers.as_ref().map_or(0, |timers| timers.period)
    }

    /// Not on the thread that has the seat.
    fn open_perf_from_afar(&mut self) {
        self.timers = self.timers.take().and_then(|mut timers| {
            background::isolated(move || {
                timers.repeat(true);
                timers
            })
        });
    }
}

/// The pipeline's hold on a [`Control`].
struct Remote {
    control: Arc<Control>,
    /// The id and the name of the thread that made it.
    first: (u32, [u8; 16]),
}

impl ThreadControl for Remote {
    fn allow_perf(&self) -> Box<dyn Send> {
        let idle = background::isolated(PerfTimer::idle).unwrap_or(Err(nix::Error::EAGAIN));
        if let Err(error) = idle {
            let cause = describe(&error.into());
            log::debug!("perf_event_open failed ({cause}), so the kernel's tick limits the rate");
        }
        self.control.shared().has_perf.store(idle.is_ok(), Relaxed);
        Box::new(idle)
    }

    fn measure_interrupt(&self) -> Option<u64> {
        self.control.has_perf().then(|| background::isolated(interrupt::measure))??
    }

    fn first_thread(&self) -> Option<SampledThread> {
        let (control, (id, name)) = (&self.control, self.first);
        let seat = control.seat.try_lock().ok()?;
        let is_timed =
            seat.thread == Some(id) && seat.timers.as_ref().is_some_and(Timers::are_running);
        control.release(seat);
        let timer = if control.has_perf() { Timer::Perf } else { Timer::Posix };
        is_timed.then_some(SampledThread { id, timer, name })
    }

    fn restart_silence(&self) {
        if let Ok(mut seat) = self.control.seat.try_lock() {
            seat.silence.iter_mut().for_each(Silence::restart);
            seat.unsampled = None;
            self.control.release(seat);
        }
    }

    fn unsampled(&self, period: u64) -> Option<Unsampled> {
        let mut seat = self.control.seat.try_lock().ok()?;
        let unsampled = seat.unsampled.take().or_else(|| seat.silence.as_mut()?.look(period));
        self.control.release(seat);
        unsampled
    }

    fn hasten_first_tick(&self) {
        let control = &self.control;
        if !(control.awaits_first_tick.load(Relaxed) && control.has_perf()) {
            return;
        }
        let Ok(mut seat) = control.seat.try_lock() else { return };
        if seat.timers.as_ref().is_some_and(Timers::is_first_tick_overdue) {
            seat.open_perf_from_afar();
        }
        control.release(seat);
    }

    fn give_way_from(&self, time: Option<u64>) {
        self.control.shared().give_way_from.store(time.unwrap_or(0), Relaxed);
    }

    fn set_period(&self, period: Option<u64>, is_hurried: bool) {
        let control = &self.control;
        control.shared().period.store(period.unwrap_or(0), SeqCst);
        if period.is_none() {
            control.shared().has_perf.store(false, Relaxed);
        }
        fence(SeqCst);
        let Ok(mut seat) = control.seat.try_lock() else { return };
        let mut started = control.follow(&mut seat);
        if !is_hurried {
            seat.leftover = None;
        }
        // The thread cannot be left to a POSIX timer that is missing, or may interrupt its calls.
        let may_interrupt = !control.are_paired && !is_hurried && control.has_perf();
        if (started.is_err_and(|error| error != nix::Error::EINVAL) || may_interrupt)
            && seat.timers.is_some()
        {
            seat.open_perf_from_afar();
            started = started.or_else(|error| match &seat.timers {
                Some(timers) if timers.perf.is_some() => Ok(()),
                _ => Err(error),
            });
        }
        control.release(seat);
        // That is a thread that has gone without its destructors.
        control.warn(if started == Err(nix::Error::EINVAL) { Ok(()) } else { started });
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        let retired = &self.control.shared().retired;
        let _ = retired.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
    }
}
