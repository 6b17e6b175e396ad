//! Finds the stack behind each stretch of a trace's machine code. It allocates nothing.
//!
//! The trace is running, so its IR and its code are alive, and so are those of the traces that it
//! branches from.

use arrayvec::ArrayVec;

use super::align::Aligner;
use super::archive::{Archive, Noted};
use super::bounded::Bounded;
use super::ir::{self, Ir, MOST_LIVE};
use super::landmarks::Landmarks;
use super::notes::{Point, Step};
use super::originals::Originals;
use crate::jit::Lines;
use crate::luajit::Memory;
use crate::luajit::heap::{Heap, Trace};
use crate::luajit::layout::Compiler;

/// About what each of these takes, in nanoseconds: an IR instruction, a byte of code, and a pair
/// that is weighed.
const COSTS: [u64; 3] = [50, 10, 3];

/// A place in the notes on the trace of that number.
pub(super) type Leaf = (u16, Point);

#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    /// As an offset in the code.
    pub end: u32,
    pub leaf: Option<Leaf>,
}

/// A VM that is running a trace.
pub struct Subject<'a, M> {
    pub heap: Heap<'a, M>,
    pub compiler: &'a Compiler,
    pub global: u64,
}

/// An allocation that a side trace makes in place of its parent, which has put it off.
#[derive(Clone, Copy, Debug)]
struct Replayed {
    index: u16,
    /// Its place among those of the trace that has been traced back to, until its origin is found.
    rank: Option<usize>,
    leaf: Option<Leaf>,
}

#[derive(Debug, Default)]
pub(super) struct Workbench {
    ir: Ir,
    aligner: Aligner,
    originals: Originals,
    landmarks: Landmarks,
    replayed: Bounded<Replayed>,
    /// The IR instructions and the bytes of code that there is room for.
    room: [usize; 2],
    /// How many of each it has read in all.
    read: [u64; 2],
}

/// Each step can show in a loop's body and in its copy, and each replayed allocation cuts a span
/// in three.
#[inline]
pub(super) fn most_spans(steps: &[Step]) -> usize {
    2 * (steps.len() + steps.get(1).map_or(MOST_LIVE, |step| step.first.into())) + 2
}

impl Workbench {
    #[inline]
    pub fn has_room(&self, instructions: usize, bytes: usize) -> bool {
        instructions <= self.room[0] && bytes <= self.room[1]
    }

    /// Allocates.
    #[inline]
    pub fn make_room(&mut self, instructions: usize, bytes: usize) {
        if !self.has_room(instructions, bytes) {
            self.room = [instructions.max(self.room[0]), bytes.max(self.room[1])]
                .map(usize::next_power_of_two);
            let [instructions, bytes] = self.room;
            self.ir.make_room(instructions);
            self.landmarks.make_room(&mut self.aligner, instructions, bytes);
            self.originals.make_room(&mut self.aligner, instructions);
            self.replayed.make_room(instructions.min(MOST_LIVE));
        }
    }

    /// About how long all its work has taken.
    pub fn nanos(&self) -> u64 {
        let amounts = [self.read[0], self.read[1], self.aligner.pairs];
        amounts.iter().zip(COSTS).map(|(amount, cost)| amount * cost).sum()
    }

    /// Adds the spans of `trace`. Gives the reason for any part of it to have no leaf, and as an
    /// error that for all of it.
    pub fn add_spans<M: Memory>(
        &mut self,
        vm: &Subject<M>,
        (archive, noted): (&Archive, Noted),
        trace: &Trace,
        spans: &mut Bounded<Span>,
    ) -> Result<Lines, Lines> {
        let number = trace.number as u16;
        self.read_all(vm, (archive, noted), trace).ok_or(Lines::Unknown)?;
        let is_whole = self.originals.find(&mut self.aligner, &self.ir).is_some();
        let first = spans.len();
        let mut add = |end, leaf| {
            let goes_on = spans[first..].last().is_some_and(|last: &Span| last.leaf == leaf);
            spans.truncate(spans.len() - usize::from(goes_on));
            spans.push(Span { end, leaf })
        };
        let leaf = |index| {
            let inherited = self.replayed.iter().find(|it| it.index == index);
            let own = || Some((number, noted.leaf(self.originals.get(index)?)?));
            inherited.and_then(|it| it.leaf).or_else(own)
        };
        // What follows the last landmark closes the loop, or leaves for another trace.
        let tail = noted.steps.last().and_then(|step| Some((number, step.leaf?)));
        self.landmarks
            .line_up(&mut self.aligner, (vm.compiler, &self.ir), |end, at| add(end, leaf(at)))
            .and_then(|()| add((trace.code.end - trace.code.start) as u32, tail))
            .ok_or(Lines::TooLarge)?;
        Ok(if is_whole && !noted.is_cut() { Lines::Unknown } else { Lines::TooLarge })
    }

    fn read_all<M: Memory>(
        &mut self,
        vm: &Subject<M>,
        (archive, noted): (&Archive, Noted),
        trace: &Trace,
    ) -> Option<()> {
        let object = vm.heap.trace_address(vm.global, trace.number)?;
        self.read_ir(vm, object)?;
        let replayed = replayed(vm.compiler, &self.ir, noted).take(MOST_LIVE).zip(0..);
        let unknown = |(index, rank)| Replayed { index, rank: Some(rank), leaf: None };
        self.replayed.refill(replayed.map(unknown))?;
        if !self.replayed.is_empty() {
            self.trace_back(vm, archive, object);
            self.read_ir(vm, object)?;
        }
        self.read[1] += trace.code.end - trace.code.start;
        self.landmarks.find(vm.heap.memory, trace, |target| {
            let side = archive.number_at(target)?.into();
            let [parent, exit] = ir::parent(vm.heap, vm.heap.trace_address(vm.global, side)?)?;
            let is_its_start = vm.heap.trace(vm.global, side)?.code.start == target;
            (is_its_start && u32::from(parent) == trace.number).then_some(exit)
        })
    }

    fn read_ir<M: Memory>(&mut self, vm: &Subject<M>, object: u64) -> Option<()> {
        self.ir.read(vm.heap, vm.compiler.snapshots, object)?;
        self.read[0] += self.ir.instructions.len() as u64;
        Some(())
    }

    /// Follows the replayed allocations from parent to parent, to where each was recorded.
    fn trace_back<M: Memory>(
        &mut self,
        vm: &Subject<M>,
        archive: &Archive,
        mut object: u64,
    ) -> Option<()> {
        let mut latest = usize::MAX;
        while self.replayed.iter().any(|it| it.rank.is_some()) {
            let [number, exit] = ir::parent(vm.heap, object).filter(|parent| parent[0] != 0)?;
            let parent = vm.heap.trace(vm.global, number.into())?;
            let noted = archive.of(&parent).filter(|noted| noted.index < latest)?;
            (object, latest) = (vm.heap.trace_address(vm.global, parent.number)?, noted.index);
            self.read_ir(vm, object)?;
            self.originals.find(&mut self.aligner, &self.ir);
            let mut sunk = ArrayVec::<u16, MOST_LIVE>::new();
            for index in ir::live_at_exit(vm.heap, vm.compiler.snapshots, object, exit)? {
                let instruction = self.ir.instructions.get(usize::from(index));
                if instruction.is_some_and(|it| it.is_sunk() && is_allocation(vm.compiler, it))
                    && !sunk.contains(&index)
                {
                    sunk.push(index);
                }
            }
            for it in self.replayed.iter_mut() {
                let Some(&index) = it.rank.take().and_then(|rank| sunk.get(rank)) else { continue };
                let point = self.originals.get(index).and_then(|original| noted.leaf(original));
                it.leaf = point.map(|point| (number, point)).or(it.leaf);
                it.rank = replayed(vm.compiler, &self.ir, noted).position(|other| other == index);
            }
        }
        Some(())
    }
}

/// TNEW, TDUP, CNEW and CNEWI, which can be sunk.
fn is_allocation(compiler: &Compiler, instruction: &ir::Instruction) -> bool {
    instruction.op.wrapping_sub(compiler.new_table) < 4
}

/// A side trace opens with the allocations that its parent has put off until that exit, in order.
fn replayed(compiler: &Compiler, ir: &Ir, noted: Noted) -> impl Iterator<Item = u16> {
    let opening =
        (0..noted.steps.get(1).map_or(u16::MAX, |step| step.first)).zip(&*ir.instructions);
    opening.filter(|(_, it)| is_allocation(compiler, it)).map(|(index, _)| index)
}
