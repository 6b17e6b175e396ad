//! Walks a thread's stack, native and Lua frames in the order of their calls.
//!
//! The walk follows the C stack. Each time that it comes to LuaJIT's machine code, the C frame
//! there names a coroutine, whose Lua frames come next. So it never trusts the VM's own note of
//! the running coroutine, which is stale after a host switches fibers.

pub mod cache;
mod cframe;
mod segment;
mod top;

use arrayvec::ArrayVec;

use self::cframe::CFrame;
use super::Memory;
use super::heap::Trace;
use super::layout::Layout;
use crate::event::{Marker, VmState};

/// A deeper stack keeps its leaf end, under `[truncated]`.
pub const MAX_DEPTH: usize = 4096;

/// Leaf first. The spare room is for markers.
pub type Frames = ArrayVec<RawFrame, { MAX_DEPTH + 2 }>;

/// A VM, as the [`Machine`] numbers it.
pub type VmSlot = u16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RawFrame {
    Lua(LuaFrame),
    Builtin {
        vm: VmSlot,
        number: u8,
    },
    /// A `lua_CFunction`, by its entry point.
    C {
        address: u64,
    },
    /// An address within the running or calling instruction.
    Native {
        address: u64,
    },
    Trace {
        vm: VmSlot,
        number: u32,
        has_lines: bool,
        proto: u64,
        start: u64,
    },
    Marker(Marker),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LuaFrame {
    pub vm: VmSlot,
    pub compiled: bool,
    pub called_by_c: bool,
    pub proto: u64,
    /// Just past the running instruction; 0 when that is not known.
    pub pc: u64,
    /// An odd number, for a frame that a trace inlines.
    pub base: u64,
}

impl RawFrame {
    /// Whether the two would be shown alike. A frame's base only helps to find its name.
    #[inline]
    pub fn looks_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Lua(one), Self::Lua(other)) => *one == LuaFrame { base: one.base, ..*other },
            _ => self == other,
        }
    }
}

impl LuaFrame {
    pub fn is_inlined(&self) -> bool {
        self.base & 1 != 0
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    pub pc: u64,
    pub sp: u64,
    pub fp: u64,
}

/// Where a walk starts.
#[derive(Clone, Copy, Debug)]
pub enum Start {
    /// At any instruction. The interpreter keeps its frame in `vm_base` and its place in `vm_pc`.
    Interrupted { registers: Registers, vm_base: u64, vm_pc: u64 },
    /// In a call from the VM or its API, before which the VM has saved its place.
    /// `cframe` is that of the coroutine that the VM believes to be running, or 0.
    Called { registers: Registers, cframe: u64 },
}

pub enum Code {
    Interpreter,
    Native,
    /// The profiler's own, which is unwound and not shown.
    Profiler,
    /// In no loaded object: a trace, or another compiler's work.
    Generated,
}

pub enum Step {
    Caller(Registers),
    Root,
    Lost,
}

/// The process around the VMs.
pub trait Machine: Memory {
    /// Every LuaJIT in the process.
    fn layouts(&self) -> impl Iterator<Item = &Layout>;
    fn vm(&self, global: u64, layout: &Layout) -> Option<VmSlot>;
    /// Warns that the reads to come are guesses.
    fn expect_wild_pointers(&self);
    fn code(&self, address: u64) -> Code;
    /// Unwinds one native frame, in which `address` is the instruction to look up.
    fn step(&self, registers: Registers, address: u64) -> Step;
    /// The trace whose machine code holds `address`.
    fn trace_at(&self, vm: VmSlot, address: u64) -> Option<u32>;
    /// The frames that `trace` runs at `address`, leaf first, down to the one at its base.
    fn inlined(
        &self,
        vm: VmSlot,
        trace: &Trace,
        address: u64,
    ) -> Option<impl Iterator<Item = RawFrame>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// The innermost VM on the stack.
    pub vm: Option<VmSlot>,
    pub state: VmState,
}

/// Why a run of native frames ended short of the root.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stop {
    Interpreter,
    Generated,
    Lost,
}

struct Walker<'a, M> {
    machine: &'a M,
    frames: &'a mut Frames,
    natives: bool,
    is_truncated: bool,
    /// For each coroutine that goes on below a C frame, the base at which it does.
    suspended: ArrayVec<(u64, u64), 16>,
    /// If wanted, the words that the walk depends on, each with its address.
    witnesses: Option<&'a mut Vec<(u64, u64)>>,
    /// How many of them come before the callers of the last C frame.
    needed_witnesses: usize,
}

/// Fills `frames`. Native frames are left out unless `natives` is set.
pub fn walk(machine: &impl Machine, start: Start, natives: bool, frames: &mut Frames) -> Outcome {
    let mut walker = Walker::new(machine, frames, natives);
    let mut outcome = Outcome { vm: None, state: VmState::Host };
    let root = match walker.run(start, true, &mut outcome) {
        Some(()) if outcome.vm.is_some() => return outcome,
        Some(()) => Marker::Host,
        None if walker.is_truncated => Marker::Truncated,
        None => Marker::Unknown,
    };
    frames.push(RawFrame::Marker(root));
    outcome
}

/// Walks what lies beyond a C frame, to the root or not at all. `resumes_at` is the base at which
/// the frame's coroutine goes on, or 0.
#[cold]
fn walk_beyond<M: Machine>(
    cframe: &CFrame<M>,
    resumes_at: u64,
    natives: bool,
    frames: &mut Frames,
    witnesses: &mut Vec<(u64, u64)>,
) -> Option<()> {
    /// So many callers of the outermost C frame are enough to tell that it is still that.
    const LAST_CALLERS: usize = 3;
    witnesses.clear();
    let mut walker = Walker::new(cframe.heap.memory, frames, natives);
    walker.witnesses = Some(witnesses);
    walker.suspended.extend((resumes_at != 0).then_some((cframe.thread, resumes_at)));
    let start = Start::Called { registers: cframe.caller()?, cframe: cframe.previous()? };
    walker.run(start, false, &mut Outcome { vm: Some(cframe.vm), state: VmState::Host })?;
    let needed = if natives { usize::MAX } else { walker.needed_witnesses + LAST_CALLERS };
    witnesses.truncate(needed);
    Some(())
}

impl<'a, M: Machine> Walker<'a, M> {
    fn new(machine: &'a M, frames: &'a mut Frames, natives: bool) -> Self {
        frames.clear();
        Self {
            machine,
            frames,
            natives,
            is_truncated: false,
            suspended: ArrayVec::new(),
            witnesses: None,
            needed_witnesses: 0,
        }
    }

    #[inline(always)]
    fn depend_on(&mut self, address: u64) {
        if let Some(witnesses) = &mut self.witnesses {
            witnesses.extend(self.machine.u64(address).map(|word| (address, word)));
        }
    }

    /// `None` when the root was not reached. `is_running` unless the first address is one to return to.
    fn run(&mut self, start: Start, is_running: bool, outcome: &mut Outcome) -> Option<()> {
        let (mut registers, mut expected) = match start {
            Start::Interrupted { registers, .. } => (registers, 0),
            Start::Called { registers, cframe } => (registers, cframe),
        };
        let first_sp = registers.sp;
        let mut below_protected_call = false;
        loop {
            let is_first = is_running && registers.sp == first_sp;
            let Some(stop) = self.native_run(&mut registers, is_first)? else { return Some(()) };
            let cframe = CFrame::find(self.machine, registers.sp, stop, expected)?;
            let objects = &cframe.heap.layout.objects;
            self.depend_on(cframe.address + objects.cframe_thread);
            if objects.gc64 {
                self.depend_on(cframe.address + objects.cframe_pc);
            }
            if stop == Stop::Lost {
                self.push(RawFrame::Marker(Marker::Unknown))?;
            }
            if !cframe.has_lua_frames()? {
                below_protected_call = true;
                if self.natives {
                    // It shows that the functions above are LuaJIT's own.
                    self.push(RawFrame::Native { address: cframe.heap.layout.interpreter.start })?;
                }
            } else if outcome.vm.is_none() {
                outcome.vm = Some(cframe.vm);
                outcome.state = VmState::Interpreter;
                let arrival = top::Arrival { start, registers, stop, below_protected_call };
                self.top_segment(&cframe, &arrival, &mut outcome.state)?;
            } else {
                self.saved_segment(&cframe)?;
            }
            self.needed_witnesses = self.witnesses.as_ref().map_or(0, |witnesses| witnesses.len());
            expected = cframe.previous()?;
            registers = cframe.caller()?;
        }
    }

    /// Unwinds as far as the next code that is not ordinary; the inner `None` is the root.
    fn native_run(&mut self, registers: &mut Registers, is_first: bool) -> Option<Option<Stop>> {
        let mut address = registers.pc.wrapping_sub(u64::from(!is_first));
        for _ in 0..MAX_DEPTH {
            self.depend_on(registers.sp.wrapping_sub(8));
            match self.machine.code(address) {
                Code::Interpreter => return Some(Some(Stop::Interpreter)),
                Code::Generated => return Some(Some(Stop::Generated)),
                Code::Native if self.natives => self.push(RawFrame::Native { address })?,
                Code::Native | Code::Profiler => {}
            }
            match self.machine.step(*registers, address) {
                Step::Caller(caller) => *registers = caller,
                Step::Root => return Some(None),
                Step::Lost => return Some(Some(Stop::Lost)),
            }
            address = registers.pc.wrapping_sub(1);
        }
        None
    }

    #[inline(always)]
    fn push(&mut self, frame: RawFrame) -> Option<()> {
        self.is_truncated |= self.frames.len() >= MAX_DEPTH;
        (!self.is_truncated).then(|| self.frames.push(frame))
    }
}
