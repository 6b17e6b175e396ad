//! A whole stack: runs of native frames, and between them the Lua frames of each C frame.

use super::cframe::{CFrame, Stop};
use super::dependency::Dependency;
use super::frame::{Frames, MAX_DEPTH, RawFrame, VmSlot};
use super::machine::{Code, Machine, Start, Step};
use super::top::NativeTop;
use super::walker::Walker;
use crate::event::{Marker, VmState};
use crate::luajit::arch::{self, Registers};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// The innermost VM on the stack.
    pub vm: Option<VmSlot>,
    pub state: VmState,
}

/// Fills `frames`. Native frames are left out unless `natives` is set.
pub fn walk(machine: &impl Machine, start: Start, natives: bool, frames: &mut Frames) -> Outcome {
    walk_to_depth(machine, start, natives, MAX_DEPTH, frames)
}

/// As `walk`. With a `depth` below the greatest, a deeper stack ends in `[folded]`.
pub fn walk_to_depth(
    machine: &impl Machine,
    start: Start,
    natives: bool,
    depth: usize,
    frames: &mut Frames,
) -> Outcome {
    let mut walker = Walker::new(machine, frames, natives);
    walker.depth = depth.min(MAX_DEPTH);
    let mut outcome = Outcome { vm: None, state: VmState::Host };
    let root = match walker.run(start, true, &mut outcome) {
        Some(()) if outcome.vm.is_some() => return outcome,
        Some(()) => Marker::Host,
        None if walker.is_truncated && depth < MAX_DEPTH => Marker::Folded,
        None if walker.is_truncated => Marker::Truncated,
        None => Marker::Unknown,
    };
    frames.push(RawFrame::Marker(root));
    outcome
}

/// Walks what lies beyond a C frame, to the root or not at all. `resumes_at` is the base at which
/// the frame's coroutine goes on, or 0.
#[cold]
pub(super) fn walk_beyond<M: Machine>(
    cframe: &CFrame<M>,
    resumes_at: u64,
    natives: bool,
    frames: &mut Frames,
    dependencies: &mut Vec<Dependency>,
) -> Option<()> {
    /// So many callers of the outermost C frame are enough to tell that it is still that.
    const LAST_CALLERS: usize = 3;
    dependencies.clear();
    let mut walker = Walker::new(cframe.heap.memory, frames, natives);
    walker.dependencies = Some(dependencies);
    walker.suspended.extend((resumes_at != 0).then_some((cframe.thread, resumes_at)));
    let start = Start::Called { registers: cframe.caller()?, cframe: cframe.previous()? };
    walker.run(start, false, &mut Outcome { vm: Some(cframe.vm), state: VmState::Host })?;
    let needed = if natives { usize::MAX } else { walker.needed_dependencies + LAST_CALLERS };
    dependencies.truncate(needed);
    Some(())
}

impl<M: Machine> Walker<'_, M> {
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
                let native = NativeTop { start, registers, stop, below_protected_call };
                self.top_segment(&cframe, &native, &mut outcome.state)?;
            } else {
                self.saved_segment(&cframe)?;
            }
            self.needed_dependencies =
                self.dependencies.as_ref().map_or(0, |dependencies| dependencies.len());
            expected = cframe.previous()?;
            registers = cframe.caller()?;
        }
    }

    /// Unwinds as far as the next code that is not ordinary; the inner `None` is the root.
    fn native_run(&mut self, registers: &mut Registers, is_first: bool) -> Option<Option<Stop>> {
        let mut address = registers.pc.wrapping_sub(u64::from(!is_first));
        for _ in 0..MAX_DEPTH {
            self.depend_on(arch::cframe::return_slot(*registers));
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
}
