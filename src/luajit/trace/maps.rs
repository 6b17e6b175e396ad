//! The Lua frames behind each stretch of each trace's machine code.
//!
//! Most traces never get a sample, so each is aligned at its first. All the room for that is made
//! as the trace is added.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use super::archive::{Archive, Noted};
use super::bounded::Bounded;
use super::budget::Budget;
use super::notes::{CallId, Notes};
use super::recorder::Running;
use super::spans::{Leaf, Span, Subject, Workbench, most_spans};
use crate::jit::Lines;
use crate::luajit::Memory;
use crate::luajit::heap::Trace;
use crate::luajit::walk::{LuaFrame, RawFrame, VmSlot};

/// A trace that has had so many samples is hot, and is aligned whatever the budget.
const MOST_REFUSALS: u8 = 8;

#[derive(Debug, Default)]
pub struct TraceMaps {
    archive: Archive,
    /// Walks only try it, and seldom does any but the thread that runs the VM.
    tables: Mutex<Tables>,
    count: AtomicU64,
}

#[derive(Debug, Default)]
struct Tables {
    /// By index in the archive, as far as any has been asked for.
    states: Bounded<State>,
    spans: Bounded<Span>,
    /// What all the archive's traces can need.
    most_spans: usize,
    workbench: Workbench,
    budget: Budget,
}

#[derive(Clone, Copy, Debug)]
enum State {
    Waiting {
        refusals: u8,
    },
    /// The range of its spans, and the reason for an address to have no leaf.
    Aligned(u32, u32, Lines),
}

/// Asks about an address in a running trace.
pub struct Query<'a, M> {
    pub vm: Subject<'a, M>,
    pub slot: VmSlot,
    pub trace: &'a Trace,
    pub address: u64,
    /// Gives nanoseconds, for the budget. With none, there is no budget.
    pub clock: Option<fn() -> u64>,
}

/// What stands in an inlined frame's `base`, which no slot of a stack can equal.
fn handle(number: u16, call: CallId) -> u64 {
    (u64::from(number) << 16 | u64::from(call.get())) << 1 | 1
}

impl TraceMaps {
    /// Goes up whenever an address may have come to have other frames.
    #[inline]
    pub fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    /// The last trace to have had machine code at `address`.
    pub fn number_at(&self, address: u64) -> Option<u32> {
        self.archive.number_at(address).map(u32::from)
    }

    /// The frames that run at the address, leaf first, down to the one at the trace's base.
    pub fn frames<M: Memory>(
        &self,
        query: &Query<M>,
    ) -> Option<impl Iterator<Item = RawFrame> + use<'_, M>> {
        let ((number, leaf), vm) = (self.leaf(query)?, query.slot);
        let (noted, mut next) = (self.archive.get(number)?, Some(leaf));
        Some(std::iter::from_fn(move || {
            let point = next?;
            let (call, base) = (noted.call(point.call)?, handle(number, point.call));
            next = call.caller;
            Some(match call.at(point.pc) {
                Running::Lua { proto, pc } => {
                    let (compiled, called_by_c) = (true, false);
                    RawFrame::Lua(LuaFrame { vm, compiled, called_by_c, proto, pc, base })
                }
                Running::Builtin(number) => RawFrame::Builtin { vm, number },
            })
        }))
    }

    fn leaf<M: Memory>(&self, query: &Query<M>) -> Option<Leaf> {
        let Query { trace, address, .. } = *query;
        let noted = self.archive.of(trace).filter(|_| trace.code.contains(&address))?;
        let mut tables = self.tables.try_lock().ok()?;
        let Some(State::Aligned(start, end, _)) = tables.align(&self.archive, noted, query) else {
            // A later answer may be better, so this one must not be remembered.
            self.count.fetch_add(1, Relaxed);
            return None;
        };
        let (spans, offset) =
            (&tables.spans[start as usize..end as usize], address - trace.code.start);
        spans.get(spans.partition_point(|span| u64::from(span.end) <= offset))?.leaf
    }

    /// Why `frames` has just given none for a trace.
    pub fn why_unknown(&self, number: u32) -> Lines {
        let index = self.archive.get(number as u16).map(|noted| noted.index);
        match index.and_then(|index| self.tables.try_lock().ok()?.states.get(index).copied()) {
            Some(State::Waiting { refusals: 1.. }) => Lines::OverBudget,
            Some(State::Aligned(.., why)) => why,
            _ => Lines::Unknown,
        }
    }

    /// The name under which an inlined frame's function was called.
    pub fn name(&self, frame: &LuaFrame) -> Option<&[u8]> {
        let noted = frame.is_inlined().then(|| self.archive.get((frame.base >> 17) as u16))??;
        noted.name(CallId::new((frame.base >> 1) as u16)?)
    }

    /// As `add`, if that takes no allocation.
    #[inline(always)]
    pub(super) fn try_add(&mut self, trace: &Trace, size: usize, notes: &mut Notes) -> Option<()> {
        let tables = self.tables.get_mut().ok()?;
        let most_spans = tables.most_spans + most_spans(&notes.steps);
        let has_room = self.archive.has_room(trace, notes)
            && tables.states.has_room(self.archive.len() + 1)
            && tables.spans.has_room(most_spans)
            && tables.workbench.has_room(size, (trace.code.end - trace.code.start) as usize);
        has_room.then_some(())?;
        *self.count.get_mut() += u64::from(self.archive.add(trace, notes));
        tables.most_spans = most_spans;
        Some(())
    }

    /// `size` is that of the trace's IR.
    pub(super) fn add(&mut self, trace: &Trace, size: usize, notes: &mut Notes) {
        let tables = self.tables.get_mut().unwrap_or_else(PoisonError::into_inner);
        *self.count.get_mut() += u64::from(self.archive.add(trace, notes));
        tables.most_spans += most_spans(&notes.steps);
        if self.archive.prune() {
            tables.states.clear();
            tables.spans.clear();
            tables.most_spans = self.archive.all_steps().map(most_spans).sum();
        }
        tables.states.make_room(self.archive.len());
        tables.spans.make_room(tables.most_spans);
        tables.workbench.make_room(size, (trace.code.end - trace.code.start) as usize);
    }
}

impl Tables {
    /// Gives the trace's state, once it is aligned if it is due to be.
    fn align<M: Memory>(
        &mut self,
        archive: &Archive,
        noted: Noted,
        query: &Query<M>,
    ) -> Option<State> {
        self.states
            .resize(self.states.len().max(noted.index + 1), State::Waiting { refusals: 0 })?;
        let state = &mut self.states[noted.index];
        if let State::Waiting { refusals } = state {
            let now = query.clock.map(|clock| clock());
            if now.is_some_and(|now| !self.budget.has_room(now)) && *refusals < MOST_REFUSALS {
                *refusals += 1;
                return None;
            }
            let (start, nanos) = (self.spans.len(), self.workbench.nanos());
            let added =
                self.workbench.add_spans(&query.vm, (archive, noted), query.trace, &mut self.spans);
            let why = added.unwrap_or_else(|why| {
                self.spans.truncate(start);
                why
            });
            *state = State::Aligned(start as u32, self.spans.len() as u32, why);
            now.inspect(|&now| self.budget.spend(now, self.workbench.nanos() - nanos));
        }
        Some(*state)
    }
}
