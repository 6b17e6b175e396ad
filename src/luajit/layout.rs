//! Where LuaJIT keeps what we read. All figures are offsets in bytes.

use std::ops::Range;

use super::arch::cframe;
use crate::jit::Limit;

/// One build of LuaJIT, as [`super::learn`] finds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub objects: Objects,
    pub strings: Strings,
    pub global: Global,
    pub cframe_previous: u64,
    /// From a C frame's address to its caller's stack pointer.
    pub cframe_size: u64,
    /// The interpreter's machine code.
    pub interpreter: Range<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strings {
    /// Its text follows.
    pub header: u64,
    pub length: u64,
}

/// Fields of `global_State`, which move from one release to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Global {
    pub collector: u64,
    pub vmstate: u64,
    pub current_thread: u64,
    pub jit_base: u64,
    /// The `vmstate` number of C code. The collector's and the compiler's follow it.
    pub c_state: u32,
    /// The pointer to the array of traces; `None` in a build with no JIT.
    pub traces: Option<u64>,
}

impl Global {
    /// The pointer to the allocator, which its data and then the collector follow.
    pub fn allocator(&self) -> u64 {
        self.collector - 16
    }
}

/// What it takes to watch the JIT compiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Compiler {
    /// `jit_State`, from the global state. It begins with the trace that is being recorded.
    pub state: u64,
    /// Within it, the pointer to the recorder's current frame. The bytecode's is three words before.
    pub frame: u64,
    /// Within it, where that points until the trace inlines a call.
    pub first_frame: u64,
    /// The IR's numbers for TNEW and NEWREF.
    pub new_table: u8,
    pub new_key: u8,
    /// The address of the function that takes each step of the recorder.
    pub step: u64,
    pub snapshots: Snapshots,
    pub parameters: Option<Parameters>,
}

/// The size of a trace's snapshots, which also tells where the trace counts them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Snapshots {
    /// Until 2019, and so in the release 2.1.0-beta3.
    Narrow = 8,
    Wide = 12,
}

/// More fields of `jit_State`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameters {
    /// Indexed by `Limit`.
    pub limits: [u64; Limit::ALL.len()],
    /// Where traces share none, it is `code_bytes`.
    pub exit_stubs: u64,
    /// The size of all areas of machine code.
    pub code_bytes: u64,
}

/// Fields that depend on the width of references alone, in every LuaJIT 2.1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Objects {
    pub gc64: bool,
    /// The size of a reference to a collected object.
    pub reference: u64,
    /// The slots below a frame's base that hold its function and its link.
    pub frame_slots: u64,
    pub kind: u64,
    pub thread_global: u64,
    pub thread_base: u64,
    pub thread_stack_end: u64,
    pub thread_stack: u64,
    pub thread_globals: u64,
    pub thread_cframe: u64,
    pub function_environment: u64,
    pub function_code: u64,
    pub function_upvalues: u64,
    pub function_pointer: u64,
    pub upvalue_pointer: u64,
    pub table_metatable: u64,
    pub table_nodes: u64,
    pub table_mask: u64,
    pub proto_size: u64,
    pub proto_instructions: u64,
    pub proto_constants: u64,
    pub proto_constant_count: u64,
    pub proto_chunk: u64,
    pub proto_first_line: u64,
    pub proto_lines: u64,
    pub trace_ir: u64,
    pub trace_proto: u64,
    pub trace_code: u64,
    pub cframe_results: u64,
    pub cframe_thread: u64,
    pub cframe_pc: u64,
    pub collector_estimate: u64,
}

impl Objects {
    pub const GC64: Self = Self {
        gc64: true,
        reference: 8,
        frame_slots: 2,
        kind: 9,
        thread_global: 16,
        thread_base: 32,
        thread_stack_end: 48,
        thread_stack: 56,
        thread_globals: 72,
        thread_cframe: 80,
        function_environment: 16,
        function_code: 32,
        function_upvalues: 40,
        function_pointer: 40,
        upvalue_pointer: 32,
        table_metatable: 32,
        table_nodes: 40,
        table_mask: 52,
        proto_size: 104,
        proto_instructions: 12,
        proto_constants: 32,
        proto_constant_count: 48,
        proto_chunk: 64,
        proto_first_line: 72,
        proto_lines: 80,
        trace_ir: 32,
        trace_proto: 64,
        trace_code: 88,
        cframe_results: cframe::GC64.results,
        cframe_thread: cframe::GC64.thread,
        cframe_pc: cframe::GC64.pc,
        collector_estimate: 80,
    };

    pub const GC32: Self = Self {
        gc64: false,
        reference: 4,
        frame_slots: 1,
        kind: 5,
        thread_global: 8,
        thread_base: 16,
        thread_stack_end: 32,
        thread_stack: 36,
        thread_globals: 44,
        thread_cframe: 48,
        function_environment: 8,
        function_code: 16,
        function_upvalues: 20,
        function_pointer: 24,
        upvalue_pointer: 16,
        table_metatable: 16,
        table_nodes: 20,
        table_mask: 28,
        proto_size: 64,
        proto_instructions: 8,
        proto_constants: 16,
        proto_constant_count: 24,
        proto_chunk: 40,
        proto_first_line: 44,
        proto_lines: 52,
        trace_ir: 16,
        trace_proto: 48,
        trace_code: 64,
        cframe_results: cframe::GC32.results,
        cframe_thread: cframe::GC32.thread,
        cframe_pc: cframe::GC32.pc,
        collector_estimate: 44,
    };
}

/// The type byte of a collected object.
pub mod kind {
    pub const STRING: u8 = 4;
    pub const UPVALUE: u8 = 5;
    pub const THREAD: u8 = 6;
    pub const PROTO: u8 = 7;
    pub const FUNCTION: u8 = 8;
    pub const TRACE: u8 = 9;
    pub const CDATA: u8 = 10;
    pub const TABLE: u8 = 11;
    pub const USERDATA: u8 = 12;
}
