//! Sums waits as they are read. A wait that spans files comes in pieces, and counts once.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::heaps::Heaps;
use super::observer::WaitSample;
use super::tree::{Slot, Tree};
use super::{Estimate, Lengths, Metric, Profile, Share, ThreadKey, Urgency, WaitPlace, Weights};
use crate::event::{Function, StackId, VmId};
use crate::labels;
use crate::latency::{Wait, WaitKind};
use crate::stacks::Stacks;

/// Past so many, a long wait is judged by the length of its file so far.
const MOST_UNDECIDED: usize = 1 << 20;

/// One wait of the current file.
#[derive(Clone, Copy)]
pub struct Piece {
    pub thread: ThreadKey,
    pub vm: VmId,
    pub slot: Slot,
    pub end_nanos: u64,
    pub wait: Wait,
}

/// What a wait is added to.
pub struct Books<'a, 'b> {
    pub profile: &'b mut Profile,
    pub tree: &'b mut Tree<'a>,
    pub heaps: &'b mut Heaps<'a>,
    pub times: Range<u64>,
}

#[derive(Default)]
pub struct WaitSums {
    totals: FxHashMap<(VmId, StackId), Estimate>,
    /// Whether these only idle depends on how long their file turns out to be.
    undecided: Vec<Piece>,
    /// Those that the last file has left open, which the next one of the process has again.
    open: FxHashMap<WaitPlace, Lengths>,
    idle_stacks: FxHashMap<StackId, StackId>,
}

impl WaitSums {
    /// `file_nanos` is the length of its file so far.
    pub fn add(&mut self, piece: Piece, file_nanos: u64, books: &mut Books) {
        let Piece { slot, wait, .. } = piece;
        let labels = &books.tree.labelling.sets[slot.labels as usize];
        let urgency = match labels::request(labels) {
            Some(_) => Urgency::Request,
            None if wait.kind == WaitKind::Blocked => Urgency::Other,
            None if is_sleep(&books.tree.stacks, slot.stack) => Urgency::Idle,
            None if wait.nanos < file_nanos / 2 => Urgency::Other,
            None if self.undecided.len() < MOST_UNDECIDED => return self.undecided.push(piece),
            None => Urgency::Idle,
        };
        self.count(piece, urgency, books);
    }

    pub fn end_file(&mut self, file_nanos: u64, books: &mut Books) {
        for piece in std::mem::take(&mut self.undecided) {
            let is_parked = piece.wait.nanos >= file_nanos / 2;
            self.count(piece, if is_parked { Urgency::Idle } else { Urgency::Other }, books);
        }
    }

    /// The process goes on in a file that has the rest of the open waits.
    pub fn continue_process(&mut self) {
        self.open.clear();
    }

    pub fn end_process(&mut self, profile: &mut Profile, keeps_shares: bool) {
        self.count_open(profile);
        let process = profile.recording.processes.len().saturating_sub(1);
        for ((vm, stack), total) in self.totals.drain() {
            let weights = Weights::only(Metric::Wait, total);
            profile.add(Share { process, vm: Some(vm), stack, weights }, keeps_shares);
        }
    }

    pub fn count_open(&mut self, profile: &mut Profile) {
        for (place, lengths) in self.open.drain() {
            let waits = profile.latency.waits.entry(place).or_default();
            waits.open += lengths.count;
            waits.lengths.merge(&lengths);
        }
    }

    fn count(&mut self, piece: Piece, urgency: Urgency, books: &mut Books) {
        let Piece { thread, vm, slot, end_nanos, wait } = piece;
        let start_nanos = end_nanos.saturating_sub(wait.nanos).max(books.times.start);
        let nanos = end_nanos.min(books.times.end).saturating_sub(start_nanos);
        if nanos == 0 {
            return;
        }
        let stack = match urgency {
            Urgency::Idle => *(self.idle_stacks.entry(slot.stack))
                .or_insert_with(|| books.tree.idle(slot.stack, slot.labels)),
            _ => slot.stack,
        };
        let (place, total) =
            (WaitPlace { urgency, kind: wait.kind, stack }, Estimate::of_wait(nanos, wait));
        *self.totals.entry((vm, stack)).or_default() += total;
        let waits = books.profile.latency.waits.entry(place).or_default();
        waits.total += total;
        let lengths =
            if wait.is_open { self.open.entry(place).or_default() } else { &mut waits.lengths };
        lengths.add(wait.nanos.saturating_add(wait.earlier_nanos), wait.weight);
        if let Some(request) = labels::request(&books.tree.labelling.sets[slot.labels as usize]) {
            *waits.requests.entry(request.clone()).or_default() += total.value;
        }
        let scope = &mut books.heaps.scope;
        if urgency != Urgency::Idle {
            scope.of_labels(slot.labels)[Metric::Wait] += total;
        }
        let sample = WaitSample {
            start_nanos,
            nanos,
            weight: wait.weight,
            total,
            thread,
            vm,
            stack,
            urgency,
        };
        scope.observer.iter_mut().for_each(|observer| observer.wait(sample));
    }
}

/// Whether what Lua has called to wait is named `sleep`, as `fiber.sleep` and `ngx.sleep` are.
fn is_sleep(stacks: &Stacks, stack: StackId) -> bool {
    let functions = stacks.frames(stack).map(|frame| stacks.function(frame.function));
    let mut names = Vec::new();
    for function in functions {
        match function {
            Function::Native { name, lua_name, .. } => names.extend([name, lua_name]),
            Function::Builtin { name, .. } => names.push(name),
            Function::Lua { name, .. } => {
                names.push(name);
                break;
            }
            _ => {}
        }
    }
    names.iter().any(|name| name.rsplit(|byte| b"._".contains(byte)).next() == Some(b"sleep"))
}
