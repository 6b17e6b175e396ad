//! Lays a program's calls out on its Lua and C stacks as LuaJIT does, and notes the true frames.
//! As in a real VM, what earlier calls left there stays until it is overwritten.

use ljprof_core::luajit::heap::SLOT;
use ljprof_core::luajit::layout::kind;
use ljprof_core::luajit::walk::{LuaFrame, RawFrame, Registers, Start};

use crate::process::*;
use crate::program::*;

const LUA_STACK_BYTES: u64 = 1 << 20;

/// The low bits of a link that is no address in bytecode.
const FROM_C: u64 = 1;
const CONTINUATION: u64 = 2;
const VARARG: u64 = 3;
const FROM_PROTECTED_C: u64 = 5;
const FROM_PCALL: u64 = 6;
/// In place of a continuation's address.
const CALLBACK: u64 = 1;

/// A program at one moment.
#[derive(Default)]
pub struct Stack {
    /// Root first, with native frames.
    frames: Vec<RawFrame>,
    /// Those of the innermost native frame, trace or C frame.
    pub registers: Registers,
    /// The innermost C frame, and its coroutine.
    pub cframe: u64,
    pub thread: u64,
    /// The base of each call.
    pub bases: Vec<u64>,
}

impl Stack {
    /// Leaf first.
    pub fn truth(&self, natives: bool) -> Vec<RawFrame> {
        let is_shown = |frame: &RawFrame| natives || !matches!(frame, RawFrame::Native { .. });
        self.frames.iter().rev().copied().filter(is_shown).collect()
    }

    /// Calls the code that goes on at `pc`, whose frame has `size` bytes.
    fn descend(&mut self, process: &mut Process, pc: u64, size: u64) {
        process.image.put(self.registers.sp - 8, 8, self.registers.pc);
        self.registers = Registers { pc, sp: self.registers.sp - size, fp: 0 };
        process.image.put(self.registers.sp, 8, 0);
    }

    /// `address` is within the instruction with which it makes its next call.
    pub fn call_native(&mut self, process: &mut Process, address: u64) {
        self.descend(process, address + 1, NATIVE_FRAME);
        self.frames.push(RawFrame::Native { address });
    }

    pub fn call_allocator(&mut self, process: &mut Process) -> Start {
        self.descend(process, PROFILER, NATIVE_FRAME);
        Start::Called { registers: self.registers, cframe: self.cframe }
    }

    fn enter_interpreter(&mut self, process: &mut Process, thread: u64) {
        self.descend(process, INTERPRETER.start + 0x10, process.layout.cframe_size);
        let (objects, cframe) = (process.layout.objects, self.registers.sp);
        let previous = if thread == self.thread { self.cframe } else { 0 };
        let is_resumed = previous == 0 && self.thread != 0;
        let current_thread = process.global() + process.layout.global.current_thread;
        let image = &mut process.image;
        image.put(cframe + objects.cframe_results, 4, 1);
        image.put_reference(cframe + objects.cframe_thread, thread);
        image.put_reference(cframe + objects.cframe_pc, thread);
        image.put(cframe + process.layout.cframe_previous, 8, previous);
        image.put(thread + objects.thread_cframe, 8, cframe | u64::from(is_resumed));
        image.put_reference(current_thread, thread);
        (self.cframe, self.thread) = (cframe, thread);
    }

    fn enter_trace(&mut self, process: &mut Process, function: u64) {
        let Some(RawFrame::Lua(frame)) = self.frames.pop() else { unreachable!() };
        let (number, has_lines) = (function as u32 + 1, function == WITH_LINES);
        let [inlined, at_base] = process.inlined_frames();
        let pc = if has_lines { at_base.pc } else { 0 };
        self.frames.push(RawFrame::Lua(LuaFrame { compiled: true, pc, ..frame }));
        self.frames.extend(has_lines.then_some(RawFrame::Lua(inlined)));
        let (proto, start) = (frame.proto, process.pc(function, 0));
        self.frames.push(RawFrame::Trace { vm: VM, number, has_lines, proto, start });
        process.set_vmstate(number);
        process.image.put_reference(process.global() + process.layout.global.jit_base, frame.base);
        // A trace does not keep the coroutine's own base up to date.
        process.image.put_reference(self.thread + process.layout.objects.thread_base, 0);
        self.descend(process, machine_code(function).start + 0x20, 16 + SPILLS);
    }
}

impl Process {
    /// Stops `program` where each coroutine has saved its place.
    pub fn run(&mut self, program: &Program) -> Stack {
        let objects = self.layout.objects;
        let floors: Vec<_> =
            (0..COROUTINES).map(|c| self.move_stack(c, program.stacks[c])).collect();
        let mut stack = Stack::default();
        stack.registers.sp = 0x7ff0_0000_0000 + (program.fiber << 24);
        stack.call_native(self, NATIVE.start);
        stack.call_native(self, NATIVE.start + 0x100 * (program.host + 1));
        let mut caller = None;
        for &call in &program.calls {
            let same =
                caller.filter(|(caller, _): &(Call, u64)| caller.coroutine == call.coroutine);
            let (base, called_by_c) = self.link(&mut stack, same, call, floors[call.coroutine]);
            self.image.put_reference(stack.thread + objects.thread_base, base);
            stack.bases.push(base);
            match call.function {
                Function::Lua(function) => {
                    let (proto, pc) = (self.proto(function), self.pc(function, call.line));
                    self.image.put_reference(stack.cframe + objects.cframe_pc, pc);
                    let frame = LuaFrame { vm: VM, compiled: false, called_by_c, proto, pc, base };
                    stack.frames.push(RawFrame::Lua(frame));
                }
                Function::Builtin(number) => {
                    stack.frames.push(RawFrame::Builtin { vm: VM, number })
                }
                Function::C(number) => {
                    stack.frames.push(RawFrame::C { vm: VM, address: c_function(number), base });
                    stack.call_native(self, c_function(number) + 8);
                }
            }
            caller = Some((call, base));
        }
        self.image.put_reference(self.global() + self.layout.global.jit_base, 0);
        match program.calls[program.calls.len() - 1].function {
            Function::Lua(function) if program.is_compiled => stack.enter_trace(self, function),
            Function::C(_) => self.set_vmstate(!1),
            _ => self.set_vmstate(!0),
        }
        stack
    }

    /// Frees the coroutine's other stacks, ends its calls from C, and gives its first base.
    fn move_stack(&mut self, coroutine: usize, place: u64) -> u64 {
        let (objects, thread) = (self.layout.objects, self.thread(coroutine));
        let first = self.image.origin() + (coroutine as u64 + 1) * 8 * LUA_STACK_BYTES;
        let stack = first + place * LUA_STACK_BYTES;
        self.image.unmap(first..stack);
        self.image.unmap(stack + LUA_STACK_BYTES..first + 8 * LUA_STACK_BYTES);
        self.image.put_reference(thread + objects.thread_stack, stack);
        self.image.put_reference(thread + objects.thread_stack_end, stack + LUA_STACK_BYTES);
        self.image.put(thread + objects.thread_cframe, 8, 0);
        stack + objects.frame_slots * SLOT
    }

    /// Makes the frame of `call`, above its caller in the same coroutine. Gives its base, and
    /// whether C has called it.
    fn link(
        &mut self,
        stack: &mut Stack,
        caller: Option<(Call, u64)>,
        call: Call,
        floor: u64,
    ) -> (u64, bool) {
        let header = self.layout.objects.frame_slots * SLOT;
        let below = caller.map_or(floor, |(_, base)| base);
        let continuation = |process: &mut Self, address, pc| {
            process.put_frame(below + 4 * SLOT + header, address, pc);
            (4 * SLOT + 2 * header, (4 * SLOT + 2 * header) | CONTINUATION)
        };
        let caller = caller.map(|(caller, _)| (caller.function, caller.line));
        let (distance, link) = match caller {
            Some((FFI_CALL, _)) => continuation(self, CALLBACK, 0),
            Some((Function::Lua(function), METAMETHOD_LINE)) => {
                continuation(self, INTERPRETER.start + 0x80, self.pc(function, METAMETHOD_LINE))
            }
            Some((Function::Lua(function), line @ ..METAMETHOD_LINE)) => {
                (call_slot(line) * SLOT + header, self.pc(function, line))
            }
            Some((PCALL | RESUME, _)) => (header, header | FROM_PCALL),
            Some(_) => (SLOT + header, (SLOT + header) | FROM_C),
            None => (header, header | FROM_PROTECTED_C),
        };
        if matches!(caller, Some((SORT | FFI_CALL, _) | (Function::Lua(_), FINALIZER_LINE..))) {
            stack.call_native(self, NATIVE.start + 0x2000);
        }
        let called_by_c =
            !matches!(caller, Some((Function::Lua(_), ..FINALIZER_LINE) | (PCALL | RESUME, _)));
        if called_by_c {
            stack.enter_interpreter(self, self.thread(call.coroutine));
        }
        let tag = if self.layout.objects.gc64 { !u64::from(kind::FUNCTION) << 47 } else { 0 };
        let (base, function) = (below + distance, self.object(call.function) | tag);
        self.put_frame(base, function, link);
        let (Function::Lua(_), Some(count)) = (call.function, call.varargs) else {
            return (base, called_by_c);
        };
        let distance = count * SLOT + header;
        self.put_frame(base + distance, function, distance | VARARG);
        (base + distance, called_by_c)
    }

    pub fn function_slot(&self, base: u64) -> u64 {
        base - self.layout.objects.frame_slots * SLOT
    }

    pub fn link_slot(&self, base: u64) -> u64 {
        base - self.layout.objects.reference
    }

    fn put_frame(&mut self, base: u64, function: u64, link: u64) {
        self.image.put_reference(self.function_slot(base), function);
        self.image.put_reference(self.link_slot(base), link);
    }
}
