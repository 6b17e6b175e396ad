//! A whole stack: runs of native frames, and between them the Lua frames of each C frame.

use super::ahead;
use super::cframe::{self, CFrame, Stop};
use super::dependency::Dependency;
use super::frame::{Frames, MAX_DEPTH, RawFrame, VmSlot};
use super::machine::{Code, Machine, Start, Step};
use super::top::NativeTop;
use super::walker::Walker;
use crate::event::VmState::{CFunction, FastFunction, LuaFunction};
use crate::event::{Marker, VmState};
use crate::luajit::arch::{self, Emulator, NativeFrame, Registers, interpreter};
use crate::luajit::link;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// The innermost VM on the stack.
    pub vm: Option<VmSlot>,
    pub state: VmState,
    /// The innermost coroutine, or 0.
    pub coroutine: u64,
}

impl Outcome {
    pub const IN_HOST: Self = Self { vm: None, state: VmState::Host, coroutine: 0 };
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
    let (frame, expected) = match start {
        Start::Interrupted(frame) => (frame, None),
        Start::Called { registers, cframe } => (NativeFrame::new(registers, true), Some(cframe)),
        Start::Waiting(frame) => (frame, Some(0)),
    };
    let is_waiting = matches!(start, Start::Waiting(_));
    let request = Request { natives, depth: depth.min(MAX_DEPTH), expected, is_waiting };
    frames.clear();
    let mut walked = request.attempt(machine, frame, true, frames);
    let landing = walked.landing.filter(|_| expected.is_none());
    let landing = landing.and_then(|kept| Some((ahead::land(machine, frame)?, kept)));
    if let Some((emulator, kept)) =
        landing.or_else(|| walked.unsettled.map(|(frame, kept)| (Emulator::new(frame), kept)))
    {
        let settled = ahead::settle(machine, emulator, |ahead, frame| {
            frames.truncate(kept);
            Some(request.attempt(ahead, frame, true, frames)).filter(|it| it.unsettled.is_none())
        });
        let is_switching = settled.is_some()
            && expected.is_none()
            && matches!(machine.code(frame.registers.pc), Code::Interpreter);
        walked = settled.unwrap_or_else(|| {
            frames.clear();
            request.attempt(machine, frame, false, frames)
        });
        // The stack is that of a moment later, and the function on top does not run yet.
        if is_switching && matches!(walked.outcome.state, LuaFunction | FastFunction | CFunction) {
            walked.outcome.state = VmState::Interpreter;
        }
    }
    frames.extend(walked.root.map(RawFrame::Marker));
    walked.outcome
}

/// Fills `frames` with those of a coroutine that has yielded, and so has no C frame.
pub fn walk_yielded(machine: &impl Machine, coroutine: u64, frames: &mut Frames) -> Outcome {
    frames.clear();
    let Some(cframe) = CFrame::of_yielded(machine, coroutine) else { return Outcome::IN_HOST };
    let mut walker = Walker::new(machine, frames, false);
    if walker.yielded_segment(&cframe).is_none() {
        let root = if walker.is_truncated { Marker::Truncated } else { Marker::Unknown };
        frames.push(RawFrame::Marker(root));
    }
    Outcome { vm: Some(cframe.vm), state: CFunction, coroutine }
}

struct Request {
    natives: bool,
    depth: usize,
    /// As `Start::Called` has it; `None` after an interrupt.
    expected: Option<u64>,
    is_waiting: bool,
}

struct Attempt {
    outcome: Outcome,
    root: Option<Marker>,
    /// As the walker has it, if it has failed.
    unsettled: Option<(NativeFrame, usize)>,
    landing: Option<usize>,
}

impl Request {
    /// Adds the frames from `frame` on.
    fn attempt(
        &self,
        machine: &impl Machine,
        frame: NativeFrame,
        is_strict: bool,
        frames: &mut Frames,
    ) -> Attempt {
        let mut walker = Walker::new(machine, frames, self.natives);
        (walker.depth, walker.is_strict) = (self.depth, is_strict);
        walker.is_waiting = self.is_waiting;
        let mut outcome = Outcome::IN_HOST;
        let root = match walker.run(frame, self.expected, &mut outcome) {
            Some(()) if outcome.vm.is_some() => None,
            Some(()) => Some(Marker::Host),
            None if walker.is_truncated && self.depth < MAX_DEPTH => Some(Marker::Folded),
            None if walker.is_truncated => Some(Marker::Truncated),
            None => Some(Marker::Unknown),
        };
        let unsettled = walker.unsettled.filter(|_| root == Some(Marker::Unknown));
        Attempt { outcome, root, unsettled, landing: walker.landing }
    }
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
    frames.clear();
    let mut walker = Walker::new(cframe.heap.memory, frames, natives);
    walker.dependencies = Some(dependencies);
    walker.suspended.extend((resumes_at != 0).then_some((cframe.thread, resumes_at)));
    let mut outcome = Outcome { vm: Some(cframe.vm), ..Outcome::IN_HOST };
    walker.run(cframe.caller()?, Some(cframe.previous()?), &mut outcome)?;
    let needed = if natives { usize::MAX } else { walker.needed_dependencies + LAST_CALLERS };
    dependencies.truncate(needed);
    Some(())
}

impl<M: Machine> Walker<'_, M> {
    /// `None` when the root was not reached.
    fn run(
        &mut self,
        mut frame: NativeFrame,
        called: Option<u64>,
        outcome: &mut Outcome,
    ) -> Option<()> {
        let (machine, mut expected) = (self.machine, called.unwrap_or(0));
        let mut below_protected_call = false;
        loop {
            let Some(stop) = self.native_run(&mut frame)? else { return Some(()) };
            let registers = frame.registers;
            let is_gap = matches!(stop, Stop::Lost | Stop::Detached);
            if is_gap {
                self.unsettled = None;
            } else if frame.is_running && outcome.vm.is_none() {
                self.unsettled = Some((frame, self.frames.len()));
            }
            let likely = CFrame::likely(machine, registers.sp, stop, expected);
            let is_calling = stop == Stop::Interpreter && !frame.is_running;
            if likely.is_none()
                && is_calling
                && let Some(caller) = cframe::caller_of_unlinked(machine, registers)
            {
                self.dependencies.is_none().then_some(())?;
                frame = caller;
                continue;
            }
            // C code calls a few routines that lie within the interpreter, and have no C frame.
            if likely.is_none()
                && (stop == Stop::Interpreter && frame.is_running && !self.is_strict)
                && let Some(caller) = arch::caller_by_code(machine, &frame)
                && matches!(machine.code(caller.address()), Code::Native)
            {
                frame = caller;
                continue;
            }
            let on_this_stack = || CFrame::search(machine, registers.sp, stop, expected);
            let may_be_elsewhere = outcome.vm.is_none() && !self.is_waiting;
            let elsewhere = || may_be_elsewhere.then(|| CFrame::on_own_stack(machine))?;
            let cframe = match stop {
                // A landing rewrites the return address long before the stack pointer.
                Stop::Interpreter if self.landing.is_some() => likely
                    .or_else(|| CFrame::search(machine, registers.sp, Stop::Lost, expected))?,
                Stop::Interpreter => likely.or_else(on_this_stack)?,
                Stop::Generated => likely
                    .or_else(|| CFrame::of_usual_trace(machine, &frame))
                    .or_else(on_this_stack)?,
                Stop::Lost => on_this_stack().or_else(elsewhere)?,
                Stop::Detached => match elsewhere() {
                    Some(cframe) => cframe,
                    None => return Some(()),
                },
            };
            let objects = &cframe.heap.layout.objects;
            self.depend_on(cframe.address + objects.cframe_thread);
            if objects.gc64 {
                self.depend_on(cframe.address + objects.cframe_pc);
            }
            if is_gap {
                self.push(RawFrame::Marker(Marker::Unknown))?;
            }
            if is_calling && awaits_callback(&cframe, registers)? {
                self.dependencies.is_none().then_some(())?;
            } else if !cframe.has_lua_frames()? {
                // In the interpreter, it may be the next frame, behind one that is half made.
                let is_sure = !frame.is_running || cframe.address == registers.sp;
                (is_sure || !self.is_strict).then_some(())?;
                below_protected_call = true;
                if self.natives {
                    // It shows that the functions above are LuaJIT's own.
                    self.push(RawFrame::Native { address: cframe.heap.layout.interpreter.start })?;
                }
            } else if outcome.vm.is_none() {
                let (vm, coroutine) = (Some(cframe.vm), cframe.thread);
                *outcome = Outcome { vm, state: VmState::Interpreter, coroutine };
                let native = NativeTop {
                    frame: &frame,
                    is_interrupt: called.is_none(),
                    stop,
                    below_protected_call,
                };
                self.top_segment(&cframe, &native, &mut outcome.state)?;
            } else if frame.is_running {
                // A signal's handler has called Lua.
                let native = NativeTop {
                    frame: &frame,
                    is_interrupt: true,
                    stop,
                    below_protected_call: false,
                };
                self.is_strict = false;
                self.lua_segment(&cframe, &native)?;
            } else {
                self.saved_segment(&cframe)?;
            }
            self.needed_dependencies =
                self.dependencies.as_ref().map_or(0, |dependencies| dependencies.len());
            expected = cframe.previous()?;
            frame = cframe.caller()?;
        }
    }

    /// Unwinds as far as the next code that is not ordinary; the inner `None` is the root.
    fn native_run(&mut self, frame: &mut NativeFrame) -> Option<Option<Stop>> {
        for _ in 0..MAX_DEPTH {
            let address = frame.address();
            self.depend_on(frame.return_slot());
            match self.machine.code(address) {
                Code::Interpreter => return Some(Some(Stop::Interpreter)),
                Code::Generated => return Some(Some(Stop::Generated)),
                Code::Native if self.natives => self.push(RawFrame::Native { address })?,
                Code::Native | Code::Profiler => {}
            }
            match self.machine.step(self.machine, frame) {
                Step::Caller => {}
                // While it does so, it calls no deeper than this.
                Step::CallerOfThrow => {
                    self.landing =
                        self.landing.or(Some(self.frames.len()).filter(|&depth| depth <= 3))
                }
                // No dependency would prove the other stack readable.
                Step::OtherStack => self.dependencies.is_none().then_some(())?,
                Step::Root => return Some(None),
                Step::Detached => return Some(Some(Stop::Detached)),
                Step::Lost => return Some(Some(Stop::Lost)),
            }
        }
        None
    }
}

/// Whether this is the C frame of an FFI callback whose Lua frame is yet to be pushed.
fn awaits_callback<M: Machine>(cframe: &CFrame<M>, registers: Registers) -> Option<bool> {
    if interpreter::global_of_callback(cframe.heap.memory, registers) != cframe.global {
        return Some(false);
    }
    let base = cframe.heap.reference(cframe.thread + cframe.heap.layout.objects.thread_base)?;
    Some(link::is_callback(cframe.heap, base) != Some(true))
}
