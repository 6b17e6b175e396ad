//! Finds what sampling has cost the process.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::pipeline::recording::Spent;
use crate::pipeline::source::Costs;
use crate::sys::{background, clock};

/// Where none can be measured, an interrupt is taken to cost what it does in a virtual machine.
const DEAR_INTERRUPT_NANOS: u64 = 10_000;
/// The measurement is of a timer's bare interrupt, with warm caches. A signal's delivery and return
/// cost no more than that, and an interrupt with cold caches half as much again.
const SIGNAL_IN_INTERRUPTS: f64 = 1.0;
const COLD_INTERRUPT: f64 = 1.5;

/// A short run needs its rates soon, so the first looks come early.
const FIRST_WAIT: Duration = Duration::from_millis(5);

#[derive(Default)]
pub struct Meter {
    /// The clocks of our threads and of the process, at the last reading.
    clocks: [u64; 2],
    pub interrupt_nanos: Option<u64>,
    started: u64,
}

impl Meter {
    /// Forgets all that came before a budget.
    pub fn restart(&mut self, costs: &Costs) {
        self.read(costs);
        self.started = clock::now();
    }

    /// What has been spent since the last call.
    pub fn read(&mut self, costs: &Costs) -> Spent {
        let now = [background::cpu_used(), clock::process_cpu()];
        let before = std::mem::replace(&mut self.clocks, now);
        let [own_threads, process] = [0, 1].map(|at| now[at].saturating_sub(before[at]) as f64);
        let Costs { handler_nanos, allocator_nanos, signals, interrupts, .. } = costs;
        let [handler, memory, signals, interrupts] =
            [handler_nanos, allocator_nanos, signals, interrupts]
                .map(|it| it.swap(0, Relaxed) as f64);
        let kernel = (SIGNAL_IN_INTERRUPTS * signals + COLD_INTERRUPT * interrupts)
            * self.interrupt_nanos.unwrap_or(DEAR_INTERRUPT_NANOS) as f64;
        Spent { cpu: handler + kernel, memory, own_threads, process }
    }

    /// The longest that the next reading should wait.
    pub fn patience(&self) -> Duration {
        FIRST_WAIT + 4 * Duration::from_nanos(clock::now().saturating_sub(self.started))
    }
}
