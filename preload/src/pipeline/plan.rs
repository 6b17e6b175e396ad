//! A recording that is yet to start.

use crate::sys::process;
use std::io;

use ljprof_core::event::{Interval, VmId};

use super::recording::{Output, Recording, Subscriber, Terms};
use super::sinks::{Destination, MakeFormat, Reporter, WriteQueue};
use super::source::Demand;

pub struct Plan {
    pub terms: Terms,
    pub subscriber: Box<dyn Subscriber>,
    pub format: MakeFormat,
    pub destination: Box<dyn Destination>,
    /// A forked child that runs no Lua leaves no file.
    pub waits_for_lua: bool,
}

impl Plan {
    pub(super) fn start(self, number: u64, reporter: Reporter) -> io::Result<Recording> {
        let writer = WriteQueue::spawn(self.destination, reporter)?;
        let mut output = Output::new(self.terms, self.format, writer);
        if !self.waits_for_lua {
            output.open();
        }
        Ok(Recording { number, subscriber: self.subscriber, output })
    }
}

/// What a VM must record to serve all of `wants`; with no `vm`, what a new one must.
pub fn demand<'a>(
    wants: impl Iterator<Item = (&'a Terms, &'a dyn Subscriber)>,
    vm: Option<VmId>,
) -> Demand {
    let (mut demand, mut has_native) = (Demand::default(), false);
    for (terms, subscriber) in wants.filter(|(terms, _)| terms.covers(vm)) {
        has_native |= terms.options.native;
        match terms.memory() {
            None => {}
            Some(Interval::All) => {
                demand.every = true;
                demand.whole_stacks |= subscriber.needs_whole_stacks();
            }
            Some(Interval::Mean(bytes)) if demand.interval == 0 => demand.interval = bytes,
            Some(Interval::Mean(bytes)) => demand.interval = demand.interval.min(bytes),
        }
    }
    // The hook must be in place to see the heap grow, though it samples nothing.
    // The same holds for telling the VM's calls of `malloc` from the host's.
    if demand == Demand::default()
        && (has_native || process::settings().is_some_and(|it| it.heap_above.is_some()))
    {
        demand.interval = 1 << 56;
    }
    demand
}

/// As [`NativeFeed::interval`](super::native_feed::NativeFeed::interval) has it.
pub fn native_interval<'a>(wants: impl Iterator<Item = &'a Terms>) -> u64 {
    wants.filter_map(Terms::native).map(|interval| interval.bytes().max(1)).min().unwrap_or(0)
}
