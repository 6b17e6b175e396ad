//! Follows a stack from one allocation to the next.
//!
//! Between two allocations, most of a stack stays as it is. So the cache keeps the words that the
//! last walk depended on. Checking them takes independent loads, where walking takes a chain.
//!
//! [`StackCache::recall`] neither allocates nor needs much stack. [`StackCache::locate`] does both.

mod leaf;
mod miss;

use self::miss::{GiveUp, OnMiss, WalkAgain};
use super::cframe::CFrame;
use super::{Frames, MAX_DEPTH, Machine, RawFrame, VmSlot};
use crate::luajit::Memory;
use crate::luajit::heap::{Activity, Callee, Heap, SLOT};
use crate::luajit::layout::{Layout, Objects};
use crate::luajit::link::{self, Caller, Cursor, Pc};

/// Within this distance of the stack pointer, a C frame is on the running stack.
const NEAR: u64 = 4096;
const STEP_BITS: u32 = 12;
/// One for each fiber that is running Lua, with luck.
const SURROUNDINGS_BITS: u32 = 10;
/// The most words that one frame's link depends on.
const WORDS_A_LEVEL: usize = 4;

/// A stack, as a [`Interner`] numbers it.
pub type Node = u32;

pub trait Interner {
    /// The stack made of `frames`, which are leaf first, above `parent`, whose leaf is `caller`.
    fn extend(&mut self, parent: Node, caller: Option<RawFrame>, frames: &[RawFrame]) -> Node;
}

/// An address, and the word that it held.
type Witness = (u64, u64);

/// A frame of the running coroutine, since C last called it.
#[derive(Clone, Copy)]
struct Level {
    base: u64,
    /// Where its caller is; 0 if that is not in Lua code. Odd if it may be in some other function.
    caller_pc: u64,
    /// The stack below it.
    below: Node,
    /// How many witnesses it and the levels below it have.
    witnesses: u32,
}

/// All that lies beyond one C frame.
#[derive(Default)]
struct Surroundings {
    cframe: u64,
    /// Where the same coroutine goes on, or 0.
    resumes_at: u64,
    witnesses: Vec<Witness>,
    node: Node,
    generation: u32,
}

/// From one stack to the next.
#[derive(Clone, Copy, Default)]
struct Step {
    caller_pc: u64,
    /// 0 where `pc` tells which it is.
    function: u64,
    pc: u64,
    below: Node,
    generation: u32,
    node: Node,
}

type Steps = [Step; 1 << STEP_BITS];

pub struct StackCache {
    natives: bool,
    /// The Lua stack that `levels` are in.
    stack: u64,
    resumes_at: u64,
    /// These three never grow past their first capacity.
    levels: Vec<Level>,
    witnesses: Vec<Witness>,
    new_levels: Vec<(u64, u64)>,
    /// How many of `levels` know the stack below them.
    named: usize,
    surroundings: Box<[Surroundings; 1 << SURROUNDINGS_BITS]>,
    steps: Box<Steps>,
    generation: u32,
}

/// How much of a stack is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Root,
    /// The innermost frame, and its caller if it is a builtin's, under `[truncated]`.
    Leaf,
}

/// The innermost frame.
#[derive(Clone, Copy)]
struct Top {
    base: u64,
    /// In a trace, a return address.
    pc: u64,
    trace: Option<u32>,
}

/// The VM that is calling its allocator.
pub struct Site<'a, M, T> {
    /// Through memory that is checked, for whatever a frame points to.
    pub heap: Heap<'a, M>,
    /// For the VM's own state, and for witnesses, each of which vouches for the next.
    pub trusted: &'a T,
    pub vm: VmSlot,
    pub global: u64,
    pub sp: u64,
}

fn table<T: Default, const N: usize>() -> Box<[T; N]> {
    let entries: Vec<T> = std::iter::repeat_with(T::default).take(N).collect();
    entries.try_into().unwrap_or_else(|_| unreachable!())
}

#[inline(always)]
fn hash(word: u64, bits: u32) -> usize {
    (word.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)) as usize
}

#[inline(always)]
fn holds(memory: &impl Memory, &(address, word): &Witness) -> bool {
    memory.u64(address) == Some(word)
}

/// In order, since a witness that has changed leaves those after it unsafe to read.
#[inline(always)]
fn all_hold(memory: &impl Memory, witnesses: &[Witness]) -> bool {
    // The compiler unrolls no loop that can end early.
    let mut rest = witnesses;
    while let [a, b, c, d, later @ ..] = rest {
        if !(holds(memory, a) && holds(memory, b) && holds(memory, c) && holds(memory, d)) {
            return false;
        }
        rest = later;
    }
    rest.iter().all(|witness| holds(memory, witness))
}

/// What the frame at `base` runs. Its function object would not do: those come and go.
#[inline(always)]
fn callee<M: Memory>(heap: Heap<M>, base: u64) -> Option<Callee> {
    heap.callee(heap.frame_function(base)?)
}

#[inline(always)]
fn word(callee: Callee) -> u64 {
    match callee {
        Callee::Lua { proto: word } | Callee::C { address: word } => word,
        Callee::Builtin { number } => number.into(),
    }
}

impl StackCache {
    /// Without `natives`, the only native frames are the C functions that Lua has called.
    pub fn new(natives: bool) -> Self {
        Self {
            natives,
            stack: 0,
            resumes_at: 0,
            levels: Vec::with_capacity(MAX_DEPTH),
            witnesses: Vec::with_capacity(MAX_DEPTH * WORDS_A_LEVEL),
            new_levels: Vec::with_capacity(MAX_DEPTH),
            named: 0,
            surroundings: table(),
            steps: table(),
            generation: 1,
        }
    }

    /// The Lua stack that was last followed.
    #[inline(always)]
    pub fn lua_stack(&self) -> u64 {
        self.stack
    }

    /// To be called when nodes lose their meaning, or addresses of code may have.
    pub fn forget(&mut self) {
        self.stack = 0;
        match self.generation.checked_add(1) {
            Some(next) => self.generation = next,
            None => *self = Self::new(self.natives),
        }
    }

    /// The stack, if each step of it has been seen before.
    #[inline(always)]
    pub fn recall<M: Memory, T: Memory>(
        &mut self,
        site: &Site<M, T>,
        reach: Reach,
    ) -> Option<Node> {
        // In each branch the offsets are constants.
        if site.heap.layout.objects.gc64 {
            self.recall_with(Objects::GC64, site, reach)
        } else {
            self.recall_with(Objects::GC32, site, reach)
        }
    }

    #[inline(always)]
    fn recall_with<M: Memory, T: Memory>(
        &mut self,
        objects: Objects,
        site: &Site<M, T>,
        reach: Reach,
    ) -> Option<Node> {
        let layout = Layout { objects, ..site.heap.layout.clone() };
        self.follow(
            &Site { heap: Heap { layout: &layout, ..site.heap }, ..*site },
            reach,
            &mut GiveUp,
        )
    }

    /// As `recall`, for any stack. `None` when it takes a full walk.
    pub fn locate<M: Machine, T: Memory>(
        &mut self,
        site: &Site<M, T>,
        reach: Reach,
        interner: &mut impl Interner,
        scratch: &mut Frames,
    ) -> Option<Node> {
        self.follow(site, reach, &mut WalkAgain { natives: self.natives, interner, scratch })
    }

    #[inline(always)]
    fn follow<M: Memory, T: Memory>(
        &mut self,
        site: &Site<M, T>,
        reach: Reach,
        on_miss: &mut impl OnMiss<M>,
    ) -> Option<Node> {
        let (layout, global) = (site.heap.layout, site.global);
        let state = Heap { memory: site.trusted, layout };
        let thread =
            state.reference(global + layout.global.current_thread).filter(|&thread| thread != 0)?;
        let address =
            state.cframe_of(thread).filter(|cframe| cframe.wrapping_sub(site.sp) < NEAR)?;
        let cframe = CFrame { heap: site.heap, address, thread, global, vm: site.vm };
        let own = CFrame { heap: state, address, thread, global, vm: site.vm };
        own.has_lua_frames()?.then_some(())?;
        let jit_base = state.reference(global + layout.global.jit_base)?;
        let (base, trace, pc) = match state.activity(global)? {
            Activity::Trace(number) if jit_base != 0 => {
                let trace = state.trace_address(global, number)?;
                (jit_base, Some(number), state.return_address_in_trace(address, trace)?)
            }
            Activity::Interpreting | Activity::C if jit_base == 0 => {
                (state.reference(thread + layout.objects.thread_base)?, None, own.saved_pc()?)
            }
            _ => return None,
        };
        let stack = state.reference(thread + layout.objects.thread_stack)?;
        if std::mem::replace(&mut self.stack, stack) != stack {
            self.levels.clear();
        }
        if reach == Reach::Leaf {
            return self.leaf(&cframe, Top { base, pc, trace }, on_miss);
        }
        if self.climb(site, base).is_none() {
            self.stack = 0;
            return None;
        }

        let outside = self.surroundings(site, &cframe, on_miss)?;
        let first = self.levels.first_mut()?;
        if std::mem::replace(&mut first.below, outside) != outside || self.named == 0 {
            self.named = 1;
        }
        while let Some(&Level { caller_pc, .. }) = self.levels.get(self.named) {
            let is_proof = caller_pc != 0 && caller_pc & 1 == 0;
            let function = if is_proof {
                0
            } else {
                word(callee(site.heap, self.levels[self.named - 1].base)?)
            };
            self.levels[self.named].below =
                self.step(&cframe, self.named - 1, (function, caller_pc & !1), None, on_miss)?;
            self.named += 1;
        }
        // While a C function runs, the saved place is left over from some other.
        let leaf = self.levels.len() - 1;
        let function = if trace.is_none() { word(callee(site.heap, base)?) } else { 0 };
        self.step(&cframe, leaf, (function, pc), trace, on_miss)
    }

    /// Brings `levels` up to the frame at `top`.
    #[inline(always)]
    fn climb<M: Memory, T: Memory>(&mut self, site: &Site<M, T>, top: u64) -> Option<()> {
        let (heap, objects) = (site.heap, &site.heap.layout.objects);
        let mut kept = &self.levels[..];
        while let [lower @ .., last] = kept
            && last.base > top
        {
            kept = lower;
        }
        let in_use = &self.witnesses[..kept.last().map_or(0, |last| last.witnesses as usize)];
        let sound = in_use.iter().take_while(|witness| holds(site.trusted, witness)).count();

        let floor = self.stack + objects.frame_slots * SLOT;
        let mut base = top;
        self.new_levels.clear();
        loop {
            while let [lower @ .., last] = kept
                && (last.base > base || last.witnesses as usize > sound)
            {
                kept = lower;
            }
            if kept.last().is_some_and(|last| last.base == base) {
                break;
            }
            if base <= floor || kept.len() + self.new_levels.len() >= MAX_DEPTH {
                return None;
            }
            match link::follow(heap, base, link::at(heap, base)?)? {
                Caller::Lua(Cursor { base: below, pc }) => {
                    let pc = match pc {
                        Pc::Certain(pc) => pc,
                        Pc::Doubtful(pc) => pc | 1,
                    };
                    self.new_levels.push((base, pc));
                    base = below;
                }
                Caller::C(below) => {
                    self.new_levels.push((base, 0));
                    (kept, self.resumes_at) = (&[], if below == floor { 0 } else { below });
                    break;
                }
            }
        }
        self.witnesses.truncate(kept.last().map_or(0, |level| level.witnesses as usize));
        self.named = self.named.min(kept.len());
        self.levels.truncate(kept.len());
        // These words have just been read through the check.
        let heap = Heap { memory: site.trusted, layout: heap.layout };
        for &(base, caller_pc) in self.new_levels.iter().rev() {
            link::each_word(heap, base, |address, word| self.witnesses.push((address, word)))?;
            let witnesses = self.witnesses.len() as u32;
            self.levels.push(Level { base, caller_pc, below: 0, witnesses });
        }
        Some(())
    }

    #[inline(always)]
    fn surroundings<M: Memory, T: Memory>(
        &mut self,
        site: &Site<M, T>,
        cframe: &CFrame<M>,
        on_miss: &mut impl OnMiss<M>,
    ) -> Option<Node> {
        let known = &mut self.surroundings[hash(cframe.address ^ cframe.thread, SURROUNDINGS_BITS)];
        let key = (cframe.address, self.resumes_at, self.generation);
        if (known.cframe, known.resumes_at, known.generation) != key
            || !all_hold(site.trusted, &known.witnesses)
        {
            (known.cframe, known.resumes_at) = (0, self.resumes_at);
            known.node = on_miss.surroundings(cframe, known)?;
            (known.cframe, known.resumes_at, known.generation) = key;
        }
        Some(known.node)
    }

    /// The stack whose leaf is the frame at a level.
    #[inline(always)]
    fn step<M>(
        &mut self,
        cframe: &CFrame<M>,
        index: usize,
        (function, pc): (u64, u64),
        trace: Option<u32>,
        on_miss: &mut impl OnMiss<M>,
    ) -> Option<Node> {
        let (Level { caller_pc, below, .. }, generation) = (self.levels[index], self.generation);
        let step = Step { caller_pc, function, pc, below, generation, node: 0 };
        step.take(&mut self.steps, || on_miss.step(cframe, &self.levels[..=index], pc, trace))
    }
}

impl Step {
    /// Where it leads, which `find` tells the first time.
    #[inline(always)]
    fn take(self, steps: &mut Steps, find: impl FnOnce() -> Option<Node>) -> Option<Node> {
        let Self { caller_pc, function, pc, below, generation, .. } = self;
        let mixed = u64::from(below) ^ caller_pc << 7 ^ function << 17 ^ pc << 24;
        let known = &mut steps[hash(mixed, STEP_BITS)];
        if (known.pc, known.below, known.caller_pc, known.function, known.generation)
            != (pc, below, caller_pc, function, generation)
        {
            *known = Self { node: find()?, ..self };
        }
        Some(known.node)
    }
}
