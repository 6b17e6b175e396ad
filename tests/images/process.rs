//! A made-up process with one VM: its lasting objects, and its native code.

use std::ops::Range;

use ljprof_core::luajit::Memory;
use ljprof_core::luajit::heap::Trace;
use ljprof_core::luajit::layout::{Global, Layout, Strings, kind};
use ljprof_core::luajit::walk::{
    self, Code, Frames, LuaFrame, Machine, NativeFrame, Outcome, RawFrame, Start, Step, VmSlot,
};

use crate::image::Image;
use crate::program::*;

pub const VM: VmSlot = 7;
pub const INTERPRETER: Range<u64> = 0x40_0000..0x41_0000;
pub const NATIVE: Range<u64> = 0x50_0000..0x60_0000;
/// Native code that cannot be unwound.
pub const NO_UNWIND_TABLE: u64 = 0x5f_0000;
/// Native code in the object that holds the interpreter.
pub const IN_LUAJIT: u64 = 0x5e_0000;
pub const PROFILER: u64 = 0x60_0000;
/// The size of every native frame, with its return address.
pub const NATIVE_FRAME: u64 = 32;
/// The bytes of C stack that every trace takes.
pub const SPILLS: u64 = 48;
/// The one function whose trace has lines. It inlines `INLINED` at line 2.
pub const WITH_LINES: u64 = 0;
const INLINED: u64 = 2;

const CALL: u64 = 66;
const TNEW: u64 = 52;
const TGETS: u64 = 57;

pub struct Process {
    pub image: Image,
    pub layout: Layout,
    /// Whether threads take turns in the VM.
    pub is_shared: bool,
}

/// The slot that a line's call is in. Some lines share one, so that only their links differ.
pub fn call_slot(line: u64) -> u64 {
    2 + line / 3
}

pub fn c_function(number: u64) -> u64 {
    NATIVE.start + 0x1000 + number * 0x100
}

/// Each Lua function has one trace.
pub fn machine_code(function: u64) -> Range<u64> {
    0x70_0000 + function * 0x100..0x70_0100 + function * 0x100
}

impl Process {
    pub fn new(gc64: bool) -> Self {
        let image = Image::new(gc64);
        let layout = Layout {
            objects: image.objects,
            strings: Strings { header: 24, length: 20 },
            global: Global {
                collector: 16,
                vmstate: 184,
                current_thread: 368,
                jit_base: 376,
                c_state: 1,
                traces: Some(1024),
            },
            cframe_previous: 32,
            cframe_size: 80,
            interpreter: INTERPRETER,
        };
        let mut process = Self { image, layout, is_shared: false };
        let (objects, global) = (process.layout.objects, process.global());
        for thread in (0..COROUTINES).map(|number| process.thread(number)).collect::<Vec<_>>() {
            process.image.put_kind(thread, kind::THREAD);
            process.image.put_reference(thread + objects.thread_global, global);
        }
        let (lua, c) = ((0..LUA_FUNCTIONS).map(Function::Lua), (0..C_FUNCTIONS).map(Function::C));
        for function in lua.chain(c).chain([PCALL, RESUME, SORT, FFI_CALL]) {
            process.define(function);
        }
        process
    }

    pub fn global(&self) -> u64 {
        self.image.origin() + 0x1000
    }

    pub fn thread(&self, coroutine: usize) -> u64 {
        self.image.origin() + 0x2000 + coroutine as u64 * 0x100
    }

    pub fn proto(&self, function: u64) -> u64 {
        self.image.origin() + 0x3000 + function * 0x100
    }

    /// Just past the one instruction of a line. Line 0 is the function's header.
    pub fn pc(&self, function: u64, line: u64) -> u64 {
        self.proto(function) + self.layout.objects.proto_size + 4 * (line + 1)
    }

    pub fn object(&self, function: Function) -> u64 {
        let index = match function {
            Function::Lua(number) => number,
            Function::C(number) => LUA_FUNCTIONS + number,
            Function::Builtin(number) => number.into(),
        };
        self.image.origin() + 0x1_0000 + index * 0x40
    }

    fn define(&mut self, function: Function) {
        let (objects, object) = (self.layout.objects, self.object(function));
        self.image.put_kind(object, kind::FUNCTION);
        match function {
            Function::Builtin(number) => {
                self.image.put(object + objects.kind + 1, 1, number.into())
            }
            Function::C(number) => {
                self.image.put(object + objects.kind + 1, 1, 1);
                self.image.put(object + objects.function_pointer, 8, c_function(number));
            }
            Function::Lua(number) => {
                let (proto, code) = (self.proto(number), self.pc(number, 0) - 4);
                self.image.put_reference(object + objects.function_code, code);
                self.image.put_kind(proto, kind::PROTO);
                self.image.put(proto + objects.proto_instructions, 4, LINES + 1);
                for line in 1..=LINES {
                    let op = match line {
                        ..METAMETHOD_LINE => CALL,
                        METAMETHOD_LINE => TGETS,
                        _ => TNEW,
                    };
                    self.image.put(code + 4 * line, 4, op | call_slot(line) << 8);
                }
                self.compile(number);
            }
        }
    }

    fn compile(&mut self, function: u64) {
        let (objects, number, code) = (self.layout.objects, function + 1, machine_code(function));
        let (traces, trace) =
            (self.global() + 0x800, self.image.origin() + 0x4000 + number * 0x100);
        let (global, proto, start) = (self.global(), self.proto(function), self.pc(function, 0));
        let image = &mut self.image;
        image.put(global + self.layout.global.traces.unwrap(), 8, traces);
        image.put_reference(traces + number * objects.reference, trace);
        image.put_kind(trace, kind::TRACE);
        image.put_reference(trace + objects.trace_proto, proto);
        image.put_reference(trace + objects.trace_proto + objects.reference, start);
        image.put(trace + objects.trace_code - 4, 4, code.end - code.start);
        image.put(trace + objects.trace_code, 8, code.start);
        image.put(trace + objects.trace_code + 14, 2, SPILLS);
        image.put(trace + objects.trace_code + 16, 2, number);
    }

    /// What the trace of `WITH_LINES` runs, leaf first.
    pub fn inlined_frames(&self) -> [LuaFrame; 2] {
        [(INLINED, 1), (WITH_LINES, 2)].map(|(function, line)| {
            let (proto, pc) = (self.proto(function), self.pc(function, line));
            LuaFrame { vm: VM, compiled: true, called_by_c: false, proto, pc, base: 1 }
        })
    }

    pub fn set_vmstate(&mut self, state: u32) {
        self.image.put(self.global() + self.layout.global.vmstate, 4, state.into());
    }

    pub fn walk(&self, start: Start, natives: bool) -> (Vec<RawFrame>, Outcome) {
        let mut frames = Frames::new();
        let outcome = walk::walk(self, start, natives, &mut frames);
        (frames.to_vec(), outcome)
    }
}

impl Memory for Process {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        self.image.read(address, into)
    }
}

impl Machine for Process {
    fn layouts(&self) -> impl Iterator<Item = &Layout> {
        std::iter::once(&self.layout)
    }

    fn vm(&self, global: u64, _: &Layout) -> Option<VmSlot> {
        (global == self.global()).then_some(VM)
    }

    fn is_shared(&self, _: VmSlot) -> bool {
        self.is_shared
    }

    fn are_in_one_object(&self, addresses: [u64; 2]) -> bool {
        addresses.iter().all(|address| INTERPRETER.contains(address) || *address == IN_LUAJIT)
    }

    fn expect_wild_pointers(&self) {}

    fn code(&self, address: u64) -> Code {
        match address {
            _ if INTERPRETER.contains(&address) => Code::Interpreter,
            _ if NATIVE.contains(&address) => Code::Native,
            PROFILER => Code::Profiler,
            _ => Code::Generated,
        }
    }

    fn step(&self, memory: &impl Memory, frame: &mut NativeFrame) -> Step {
        let sp = frame.registers.sp + NATIVE_FRAME;
        match memory.u64(sp - 8).filter(|_| frame.address() != NO_UNWIND_TABLE) {
            None => Step::Lost,
            Some(0) => Step::Root,
            Some(pc) => {
                frame.return_to(pc);
                frame.registers.sp = sp;
                Step::Caller
            }
        }
    }

    fn own_stack(&self) -> u64 {
        0
    }

    fn trace_at(&self, _: VmSlot, address: u64) -> Option<u32> {
        (0..LUA_FUNCTIONS).find(|&f| machine_code(f).contains(&address)).map(|f| f as u32 + 1)
    }

    fn inlined(&self, _: VmSlot, trace: &Trace, _: u64) -> Option<impl Iterator<Item = RawFrame>> {
        let frames = self.inlined_frames().into_iter().map(RawFrame::Lua);
        (trace.proto == self.proto(WITH_LINES)).then_some(frames)
    }
}
