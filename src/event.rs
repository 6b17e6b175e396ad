//! The event model: what a recording is made of, whichever file format carries it.
//!
//! Text is kept as bytes, because chunk and function names need not be UTF-8.

use std::sync::Arc;

use crate::budget::{Budget, Cost, Rates};
use crate::jit;
use crate::labels::{Label, Labels};
use crate::latency::{Pause, Stall, Wait};

/// Text from the host. Cheap to clone: a chunk name can be a whole source file.
pub type Text = Arc<[u8]>;

/// What is known of a recording when it starts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Meta {
    pub pid: u32,
    pub executable: Text,
    pub arguments: Vec<Text>,
    /// The first working directory. Relative chunk names resolve against it, but for a `ChunkLoad`.
    pub directory: Text,
    pub host_name: Text,
    pub started_unix_nanos: u64,
    /// The rate asked for, or `None` when CPU time is not recorded.
    pub cpu_hz: Option<u32>,
    /// `None` when memory is not recorded.
    pub memory: Option<Interval>,
    /// The same for the heaps outside Lua's.
    pub native: Option<Interval>,
    /// With one, the two above are only the densest that it may use, and each block is a
    /// `BudgetedBlock`.
    pub budget: Option<Budget>,
    pub waits: bool,
    /// Whether the collector's pauses are recorded, and the stalls of an event loop that is known.
    pub pauses: bool,
    /// It is a snapshot of the heap, and no recording.
    pub snapshot: Option<Snapshot>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum HeapKind {
    #[default]
    Lua,
    Malloc,
    /// Tarantool's, with its indexes.
    Tuples,
}

impl HeapKind {
    /// Every kind, such that `ALL[kind as usize] == kind`.
    pub const ALL: [Self; 3] = [Self::Lua, Self::Malloc, Self::Tuples];

    pub fn name(self) -> &'static str {
        match self {
            Self::Lua => "lua",
            Self::Malloc => "malloc",
            Self::Tuples => "tuples",
        }
    }
}

/// Which allocations a recording holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Interval {
    All,
    /// The mean number of bytes between sampled allocations; never zero.
    Mean(u64),
}

impl Interval {
    /// The chance that an allocation of `size` bytes is recorded. It stands for `1 / chance`
    /// allocations like it.
    pub fn chance(self, size: u64) -> f64 {
        match self {
            Self::All => 1.0,
            Self::Mean(bytes) => -libm::expm1(-(size as f64) / bytes as f64),
        }
    }

    #[inline]
    pub fn doubled(self, times: u8) -> Self {
        match self {
            Self::All => Self::All,
            Self::Mean(bytes) => Self::Mean(bytes.saturating_mul(1 << times.min(63))),
        }
    }

    /// The inverse of `bytes`.
    pub fn of_bytes(bytes: u64) -> Self {
        if bytes == 0 { Self::All } else { Self::Mean(bytes) }
    }

    /// 0 for all.
    pub fn bytes(self) -> u64 {
        match self {
            Self::All => 0,
            Self::Mean(bytes) => bytes,
        }
    }
}

/// Counts from 0, in order of definition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FunctionId(pub u32);

/// Counts from 1, in order of definition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StackId(pub u32);

impl StackId {
    pub const EMPTY: Self = Self(0);
}

/// Tells the VMs of one process apart. Counts from 1, and is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct VmId(pub u32);

/// An executable or a shared library.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Object {
    pub path: Text,
    pub build_id: Text,
    /// What the loader added to the file's addresses.
    pub bias: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    Lua {
        /// Empty for a function with no name.
        name: Text,
        /// As Lua has it: `@path`, `=label`, or the source itself.
        chunk: Text,
        /// The line that defines it; 0 for a main chunk or stripped code.
        line: u32,
        marks: Marks,
    },
    Builtin {
        /// Such as `string.gsub`.
        name: Text,
        /// The VM's own number for it; 0 for a builtin written in Lua.
        number: u32,
    },
    Native {
        /// Mangled; empty when no symbol covers the address.
        name: Text,
        object: Arc<Object>,
        /// Where the function starts, as an address in the object's file.
        offset: u64,
        /// What Lua calls a `lua_CFunction` that has no symbol, such as `cjson.decode`; or empty.
        lua_name: Text,
    },
    /// Compiled code. Its frame follows the Lua frames that it runs.
    Trace {
        number: u32,
        /// The chunk and defining line of the function in which the trace starts.
        chunk: Text,
        defined_line: u32,
        start_line: u32,
        /// Whether the frames before it show what it inlines, and their running lines. If not, as
        /// for a trace compiled before we could watch, all of it is charged to where it starts.
        lines: jit::Lines,
    },
    Marker(Marker),
    /// Those of an event, as the leaf of its stack. A profile takes it off, or makes it the root.
    Labels(Labels),
    /// The root under which a profile has the stacks with one label. No file holds this.
    Group(Label),
    /// One step on a path of references, below the path `within`. No file holds this.
    Holder {
        step: Text,
        within: Text,
    },
}

/// What tells a Lua function from others of its name, chunk name and line. It is the same in every
/// run of the same code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Marks {
    /// Its place among those of its own chunk, from 1; 0 if it is the only one, or the outermost.
    pub ordinal: u32,
    /// Of its chunk's name and code; 0 for a file, and where that is not known.
    pub digest: u32,
    /// Set by a report that has a namesake of it in another chunk. No file holds this.
    pub shows_digest: bool,
}

/// A trace that starts in a builtin written in Lua has `=`, that builtin's name and this as its chunk.
pub const BUILTIN_CHUNK_END: &str = " [builtin]";

impl Function {
    /// How much text it names, which is what hashing it costs.
    pub fn text_bytes(&self) -> usize {
        match self {
            Self::Lua { name, chunk, .. } => name.len() + chunk.len(),
            Self::Builtin { name: text, .. } | Self::Trace { chunk: text, .. } => text.len(),
            Self::Native { name, object, lua_name, .. } => {
                name.len() + lua_name.len() + object.path.len() + object.build_id.len()
            }
            Self::Marker(_) => 0,
            Self::Labels(labels) => labels.iter().map(|it| it.key.len() + it.value.len()).sum(),
            Self::Group(label) => label.key.len() + label.value.len(),
            Self::Holder { step, within } => step.len() + within.len(),
        }
    }
}

/// A frame that stands for something other than a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Marker {
    /// `[GC]`. What it allocates or frees belongs to no line, so it is then the whole stack.
    Collector,
    /// `[JIT compiler]`. The same holds for its memory.
    Compiler,
    /// `[trace exit]`
    TraceExit,
    /// `[host]`: no Lua code is on the thread's stack.
    Host,
    /// `[profiler]`: ljprof's own work on the host's thread.
    Profiler,
    /// `[truncated]`: the root of a stack too deep to keep whole.
    Truncated,
    /// `[unknown]`: frames that could not be walked.
    Unknown,
    /// `[stack growth]`: the VM enlarges the running coroutine's stack.
    StackGrowth,
    /// `[folded]`: stands for the outer frames of a stack, when there are too many distinct ones.
    Folded,
    /// `[idle]`: the root under which a profile sets apart the waits that hold up nothing.
    Idle,
}

impl Marker {
    /// Every marker, such that `ALL[marker as usize] == marker`.
    pub const ALL: [Self; 10] = [
        Self::Collector,
        Self::Compiler,
        Self::TraceExit,
        Self::Host,
        Self::Profiler,
        Self::Truncated,
        Self::Unknown,
        Self::StackGrowth,
        Self::Folded,
        Self::Idle,
    ];

    pub fn text(self) -> &'static str {
        match self {
            Self::Collector => "[GC]",
            Self::Compiler => "[JIT compiler]",
            Self::TraceExit => "[trace exit]",
            Self::Host => "[host]",
            Self::Profiler => "[profiler]",
            Self::Truncated => "[truncated]",
            Self::Unknown => "[unknown]",
            Self::StackGrowth => "[stack growth]",
            Self::Folded => "[folded]",
            Self::Idle => "[idle]",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub function: FunctionId,
    /// The running line of a Lua function, or the distance in bytes from the start of a native
    /// one. 0 when it is not known.
    pub position: u32,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Plain,
    /// A Lua function that runs as compiled code.
    Compiled,
    /// A native function that Lua called as a `lua_CFunction`.
    CFunction,
    /// A native function that is part of LuaJIT's or ljprof's own machinery.
    Plumbing,
}

/// What a thread was doing. The first ten are Tarantool's, in its order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum VmState {
    /// The interpreter, between two functions.
    Interpreter,
    /// The interpreter, running a Lua function.
    LuaFunction,
    /// The assembler path of a builtin.
    FastFunction,
    /// A C function, be it a builtin or the host's.
    CFunction,
    Collector,
    TraceExit,
    Recording,
    Optimizing,
    Assembling,
    Trace,
    /// No Lua code is on the stack.
    Host,
    /// ljprof's own work, on a stack that it could not walk. No file holds this: there such a sample
    /// is `Host`, with `[profiler]` as its leaf.
    Profiler,
}

impl VmState {
    /// Every state that a file can hold, such that `ALL[state as usize] == state`.
    pub const ALL: [Self; 11] = [
        Self::Interpreter,
        Self::LuaFunction,
        Self::FastFunction,
        Self::CFunction,
        Self::Collector,
        Self::TraceExit,
        Self::Recording,
        Self::Optimizing,
        Self::Assembling,
        Self::Trace,
        Self::Host,
    ];
}

/// What drives a thread's samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timer {
    /// A `perf_event_open` task clock, which keeps the rate asked for.
    Perf,
    /// A `timer_create` CPU clock, which fires no faster than the kernel's tick.
    Posix,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub address: u64,
    pub size: u64,
}

/// How a block comes to be in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    Allocated,
    Carried,
    /// Carried, having survived a completed collection.
    Retained,
}

/// Where the host was when it loaded a chunk whose name is a relative path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChunkLoad {
    pub chunk: Text,
    pub directory: Text,
}

/// Events are in order within one VM's memory and within one thread's samples, but not across them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// Defines the next `FunctionId`.
    Function(Box<Function>),
    /// Defines the next `StackId`: `parent`, with `frame` called from it.
    Stack {
        parent: StackId,
        frame: Frame,
    },
    /// Both numberings start again, which bounds the recorder's tables. Live blocks keep their stacks.
    Renumber,
    /// The time of the events that follow, since the start of the recording. It can step back.
    Clock {
        nanos: u64,
    },
    Thread {
        id: u32,
        name: Text,
        timer: Timer,
    },
    /// `late` when the VM is older than the recording, so that its earlier blocks are unknown.
    VmStarted {
        vm: VmId,
        version: Text,
        late: bool,
    },
    /// A file has none if all such loads were in its `Meta::directory`.
    ChunkLoaded(ChunkLoad),
    /// Comes before `lua_close` frees anything; the VM's blocks count as live at its end.
    VmClosed {
        vm: VmId,
    },
    /// `nanos` is the CPU time that the sample stands for.
    Sample {
        thread: u32,
        vm: Option<VmId>,
        state: VmState,
        stack: StackId,
        nanos: u64,
    },
    /// It takes the place of a live block at the same address, whose free must have been dropped.
    Alloc {
        vm: VmId,
        stack: StackId,
        block: Block,
    },
    /// Only under `Interval::All`; when sampling, each half is a `Free` or an `Alloc`.
    Realloc {
        vm: VmId,
        stack: StackId,
        old: Block,
        new: Block,
    },
    /// The block may be older than the recording. When sampling, `stack` is empty.
    Free {
        vm: VmId,
        stack: StackId,
        block: Block,
    },
    /// A block that an earlier file of the same recording saw allocated. It is live, but is not
    /// one of this file's allocations. `retained` when it has survived a completed collection.
    Carried {
        vm: VmId,
        stack: StackId,
        block: Block,
        retained: bool,
    },
    /// An `Alloc` or a `Carried` that was sampled at the file's interval, doubled so many times.
    BudgetedBlock {
        vm: VmId,
        stack: StackId,
        block: Block,
        doublings: u8,
        arrival: Arrival,
    },
    /// This heap outside Lua's is watched, so a file with none of its blocks has had none.
    HeapWatched(HeapKind),
    /// As `BudgetedBlock`, outside Lua's heap, at the time of the clock. No two blocks of a process
    /// have one `id`.
    NativeBlock {
        heap: HeapKind,
        id: u64,
        size: u64,
        stack: StackId,
        doublings: u8,
        is_carried: bool,
    },
    NativeFree {
        heap: HeapKind,
        id: u64,
    },
    /// The process's resident size, whenever it is seen to have changed.
    Resident {
        bytes: u64,
    },
    /// The rates from now on, and the cost since the last such event.
    Spending {
        rates: Rates,
        cost: Cost,
    },
    /// The recording has seen this VM from its start, in earlier files. So although it is `late`
    /// in this one, none of its blocks is unknown.
    Continued {
        vm: VmId,
    },
    /// The allocator refused. Never sampled.
    OutOfMemory {
        vm: VmId,
        stack: StackId,
        size: u64,
    },
    /// A collection finished marking: it judges the blocks allocated so far, and no later one.
    Marked {
        vm: VmId,
    },
    /// That collection finished sweeping: the judged blocks that are still live have survived it.
    Swept {
        vm: VmId,
    },
    /// The heap's size as the collector counts it.
    Heap {
        vm: VmId,
        bytes: u64,
    },
    /// The JIT compiler gave up `count` times at the leaf of `stack`, on a trace begun at the leaf of `start`.
    TraceAborted {
        vm: VmId,
        start: StackId,
        stack: StackId,
        reason: Text,
        count: u32,
    },
    /// The JIT compiler left the code at the leaf of `stack` to the interpreter, `count` times. With
    /// an empty `stack`, it is the code at `start`.
    Barrier {
        vm: VmId,
        barrier: jit::Barrier,
        start: StackId,
        stack: StackId,
        count: u32,
    },
    /// A JIT compiler's totals so far. `is_earlier` if they all date from before the file.
    Compiler {
        vm: VmId,
        is_earlier: bool,
        status: Box<(jit::Counts, jit::Settings)>,
    },
    /// A thread that runs Lua has used this much CPU time since the last such event, with no tick.
    Unsampled {
        thread: u32,
        name: Text,
        nanos: u64,
    },
    /// It ends at the time of the clock, as do the next two.
    Wait {
        thread: u32,
        vm: VmId,
        stack: StackId,
        wait: Wait,
    },
    /// One fiber or request has kept its thread's event loop, mostly in `stack`.
    Stall {
        thread: u32,
        vm: Option<VmId>,
        stack: StackId,
        stall: Stall,
    },
    Pause {
        vm: VmId,
        stack: StackId,
        pause: Pause,
    },
    /// The host's event loop is watched, so a file with no stall has had none.
    LoopWatched,
    /// A sentence on what cannot be recorded on this host.
    Gap(Text),
    Snapshot(Box<SnapshotPart>),
    /// Events lost since the last such event.
    Dropped {
        samples: u64,
        memory_events: u64,
    },
    /// CPU time since the start of the recording: the whole process's, and within it that of
    /// ljprof's own threads.
    Usage {
        process_nanos: u64,
        profiler_nanos: u64,
    },
    /// Nothing is missing up to here. More can follow, when the host starts another VM; a file
    /// whose last event is any other ended early.
    Complete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Snapshot {
    pub method: Freezing,
    /// For how long the host could not run, over all attempts.
    pub pause_nanos: u64,
    pub attempts: u32,
    pub has_strings: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freezing {
    Cloned,
    Stopped,
    CoreFile,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SnapshotPart {
    /// Some of the next VM's objects, as `format::objects` writes them.
    Objects(Vec<u8>),
    /// A sampled block of the object with this number was made in `stack`, and stands for `bytes`.
    Origin { object: u32, stack: StackId, bytes: u64 },
    /// Follows a VM's objects. `counted` is its collector's figure for all of them.
    End { vm: VmId, counted: u64 },
}
