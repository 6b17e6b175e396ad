//! What a recording has been asked for.

use ljprof_core::event::{Interval, VmId};
use ljprof_core::settings::Options;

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
}

impl Terms {
    pub fn memory(&self) -> Option<Interval> {
        self.options.memory.then_some(self.options.interval)
    }

    /// The CPU time between two samples.
    pub fn period(&self) -> Option<u64> {
        self.options.cpu.then(|| clock::SECOND / u64::from(self.options.hz))
    }

    #[inline]
    pub fn covers(&self, vm: Option<VmId>) -> bool {
        self.vm.is_none() || self.vm == vm
    }
}
