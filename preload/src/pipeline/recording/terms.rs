//! What a recording has been asked for.

use ljprof_core::budget::Rates;
use ljprof_core::event::{Interval, VmId};
use ljprof_core::settings::Options;

use super::governor::Governor;
use crate::sys::clock;

#[derive(Clone)]
pub struct Terms {
    /// Requests go by it, so one recording of each name runs at most.
    pub name: &'static str,
    pub options: Options,
    /// The one VM to record, if not all. The recording stops when it closes.
    pub vm: Option<VmId>,
    /// No caller in the host waits to hear how it goes. So it tells the log, it ends when it fails
    /// or has used its disk, and a forked child goes on with it.
    pub is_unattended: bool,
    /// What its budget allows just now, or else what the options ask for.
    pub rates: Rates,
}

impl Terms {
    pub fn new(name: &'static str, options: Options, vm: Option<VmId>) -> Self {
        let full = Rates { cpu_hz: options.hz, doublings: 0 };
        let rates = Governor::new(&options).map_or(full, |governor| governor.rates);
        Self { name, options, vm, is_unattended: false, rates }
    }

    pub fn memory(&self) -> Option<Interval> {
        self.options.memory.then(|| self.options.interval.doubled(self.rates.doublings))
    }

    pub fn native(&self) -> Option<Interval> {
        self.options.native.then(|| self.options.interval.doubled(self.rates.doublings))
    }

    /// The CPU time between two samples.
    pub fn period(&self) -> Option<u64> {
        self.options.cpu.then(|| clock::SECOND / u64::from(self.rates.cpu_hz))
    }

    /// As `period`, for the timers: stalls and pauses are told by samples, even if none is kept.
    pub fn timer_period(&self) -> Option<u64> {
        self.has_spans().then(|| clock::SECOND / u64::from(self.rates.cpu_hz))
    }

    pub fn has_spans(&self) -> bool {
        self.options.cpu || self.options.waits
    }

    #[inline]
    pub fn covers(&self, vm: Option<VmId>) -> bool {
        self.vm.is_none() || self.vm == vm
    }
}
