//! How records are laid out in a ring.
//!
//! A record starts with a header: a [`Tag`] in the low byte, then a byte of flags, then a 48-bit
//! value.

pub const SLOT_BITS: u32 = 11;
pub const SLOTS: usize = 1 << SLOT_BITS;

/// The words that follow the header are in brackets. A text is its length and then its bytes.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Tag {
    /// Value: how many frames stay, from the root.
    Keep,
    /// The current stack becomes the next node. Node 0 is the empty stack.
    Bind,
    /// Flags: 1 to forget every node. Value: the node that becomes the current stack.
    Use,
    /// Flags: a role. Value: a slot, and above it a line.
    Push,
    /// Value, as in the next four: a slot, and above it the defining line. [ordinal and
    /// above it digest, name, chunk]
    Lua,
    /// Above the slot: the builtin's number. [name]
    Builtin,
    /// Flags: 1 if the file holds a LuaJIT. [file, bias, address, its function's start, the
    /// interpreter's start and end, its name in Lua]
    Native,
    /// Flags: its `Lines`. Above the slot: its number. [defining line, starting line, chunk]
    Trace,
    /// Flags: the marker.
    Marker,
    /// Flags: a VM state. Value: a VM's id or 0, and above it the intervals that it ends. [time, CPU
    /// time, the collector's step]
    Sample,
    /// The current stack is what the host's backtracer gave for the next sample.
    Backtrace,
    /// Flags: 1 if sampled. Value: the size. [address]
    Alloc,
    /// Flags: 1 if the new block is sampled, 2 if the old was. Value: the size. [address, old
    /// address, old size]
    Realloc,
    /// Flags: 1 if sampled, 2 if the current stack is its own. Value: the size. [address]
    Free,
    /// [size]
    OutOfMemory,
    /// Flags: the white, 4 if sweeping, 8 if paused. Value: the heap's size. [time, estimate]
    Gc,
    /// [mean bytes between samples]
    Interval,
    /// The samples that follow are this thread's. Flags: 1 for a perf timer. Value: its id. [name,
    /// in two words]
    Thread,
    /// Those of the events that follow. [the labels, packed]
    Labels,
    /// Flags: 1 if blocked, 2 if open. Value, as in the next two: a VM's id or 0. [start, end, when it
    /// began, weight]
    Wait,
    /// [start, end, 0, 0]
    Run,
    /// One that was asked for. [start, end, 0, weight]
    Pause,
    /// Flags: a heap. Value: the size. [id, interval, time]
    NativeBlock,
}

#[inline(always)]
pub fn header(tag: Tag, flags: u8, value: u64) -> u64 {
    tag as u64 | u64::from(flags) << 8 | value << 16
}
