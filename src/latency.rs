//! Spans of time: waits, stalls of an event loop, and pauses for the collector.

/// A shorter run of a fiber or a request is not recorded as a stall.
pub const SHORTEST_STALL_NANOS: u64 = 10_000_000;
/// While waits are recorded, another thread looks this often for those that are blocked.
pub const LOOK_NANOS: u64 = 10_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wait {
    pub kind: WaitKind,
    /// Its length within the file.
    pub nanos: u64,
    /// What it is known to have lasted before that.
    pub earlier_nanos: u64,
    /// How many waits it stands for.
    pub weight: u32,
    /// Whether it goes on past the file's end.
    pub is_open: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum WaitKind {
    /// A fiber or a request has yielded. Both its ends were timed.
    Suspended,
    /// A thread was found in a system call. Each end is known to within [`LOOK_NANOS`].
    Blocked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stall {
    pub kind: StallKind,
    /// Its length within the file.
    pub nanos: u64,
    /// What the samples within it stand for.
    pub cpu_nanos: u64,
    pub is_open: bool,
}

/// What took most of a stall.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StallKind {
    Cpu,
    Blocked,
    Gc,
    /// It was off the CPU and no look found it, so it may only have waited for a core.
    Unseen,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pause {
    pub cause: PauseCause,
    pub nanos: u64,
    /// How many pauses it stands for.
    pub weight: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum PauseCause {
    /// `collectgarbage` or `lua_gc`, whose call was timed.
    Requested,
    /// One step that an allocation brought on, in which two or more samples fell.
    Automatic,
}
