//! Has the stacks of what waits walked on this thread, and reads them back.

use std::any::Any;

use ljprof_core::luajit::walk::Registers;
use ljprof_core::stacks::Stacks;

use crate::pipeline::coverage;
use crate::pipeline::records::{self, Names, Record, RecordReader, Span};
use crate::pipeline::source::TaskControl;
use crate::sys::clock;
use crate::sys::waker::Waker;

const RING_BYTES: usize = 1 << 20;

/// Nobody sleeps on this ring: its writer's own thread reads it.
static NOBODY: Waker = Waker::new();

pub struct Visitor {
    pub records: RecordReader,
    state: Box<dyn Any + Send>,
}

impl Visitor {
    pub fn new(tasks: &dyn TaskControl) -> Option<Self> {
        let (writer, records) = records::channel(RING_BYTES, &NOBODY).ok()?;
        let Some(state) = tasks.new_visitor(writer) else {
            coverage::note_gap(
                "blocked calls and unfinished waits are not recorded: the system refuses process_vm_readv",
            );
            return None;
        };
        Some(Self { records, state })
    }

    pub fn blocked(
        &mut self,
        tasks: &dyn TaskControl,
        (registers, is_still): (Registers, &dyn Fn() -> bool),
        stacks: &mut Stacks,
        names: &mut Names,
    ) -> Option<Span> {
        tasks.send_blocked(&mut *self.state, registers, is_still);
        let mut call = None;
        read(&mut self.records, stacks, names, |span, _| call = Some(span));
        call
    }

    /// Gives how many it has left out, for want of time.
    pub fn open_waits(
        &mut self,
        tasks: &dyn TaskControl,
        until: u64,
        (stacks, names): (&mut Stacks, &mut Names),
        mut take: impl FnMut(Span, &Stacks),
    ) -> u64 {
        /// A host that exits waits for this.
        const LONGEST_NANOS: u64 = 900_000_000;
        let left_out = tasks.send_open_waits(&mut *self.state, until, &mut || {
            read(&mut self.records, stacks, names, &mut take);
            clock::now() < until + LONGEST_NANOS
        });
        left_out + self.records.take_dropped()
    }
}

fn read(
    records: &mut RecordReader,
    stacks: &mut Stacks,
    names: &mut Names,
    mut take: impl FnMut(Span, &Stacks),
) {
    records.drain(stacks, names, |records, stacks| {
        for &record in records {
            if let Record::Span(span) = record {
                take(span, stacks);
            }
        }
    });
}
