//! What a recording is to hold, and where it goes.

use ljprof_core::event::{Interval, Meta, VmId};
use ljprof_core::format::Encoder;
use ljprof_core::settings::Options;

use super::Origin;
use crate::allocator::Demand;
use crate::output::captures::Captures;
use crate::output::{Destination, Format};
use crate::sys::clock;

/// Who starts and stops a recording. Each owner has one at most.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// The variables, the toggle signal and the `ljprof` command.
    Process,
    /// `require("ljprof")`.
    Script,
    Memprof,
    /// Takes only the samples that `tarantool::ticks` has counted.
    Sysprof,
}

pub type MakeFormat = Box<dyn Fn(&Meta) -> Box<dyn Format> + Send>;

pub struct Plan {
    pub owner: Owner,
    pub options: Options,
    /// The one VM to record, if not all. The recording stops when it closes.
    pub vm: Option<VmId>,
    /// Makes the encoder of each file.
    pub format: MakeFormat,
    pub destination: Option<Box<dyn Destination>>,
    /// A forked child that runs no Lua leaves no file.
    pub waits_for_lua: bool,
}

impl Plan {
    /// A recording of the whole process, in our own format.
    pub fn capture(owner: Owner, options: Options, origin: Origin) -> Self {
        Self {
            owner,
            vm: None,
            format: Box::new(|meta| Box::new(Encoder::new(meta))),
            destination: Some(Box::new(Captures::new(&options))),
            waits_for_lua: origin == Origin::Fork,
            options,
        }
    }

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

/// What a VM must record to serve all of `plans`; with no `vm`, what a new one must.
pub fn demand<'a>(plans: impl Iterator<Item = &'a Plan>, vm: Option<VmId>) -> Demand {
    let mut demand = Demand::default();
    for plan in plans.filter(|plan| plan.covers(vm)) {
        let Some(interval) = plan.memory() else { continue };
        match interval {
            Interval::All => {
                demand.every = true;
                demand.whole_stacks |= plan.owner != Owner::Memprof;
            }
            Interval::Mean(bytes) if demand.interval == 0 => demand.interval = bytes,
            Interval::Mean(bytes) => demand.interval = demand.interval.min(bytes),
        }
    }
    demand
}
