//! Carries raw records from a host's thread to the collector, through a ring of 64-bit words.
//!
//! A record starts with a header: a [`Tag`] in the low byte, then a byte of flags, then a 48-bit
//! value. Each stream has a current stack, which `Keep` and `Push` edit and which events refer to.
//! A function is described once, into a numbered slot, while it is sure to be alive.

mod describe;
mod natives;
mod reader;
mod ring;
mod writer;

use std::io;

pub use self::natives::Natives;
pub use self::reader::{Reader, Record, Sample};
pub use self::writer::Writer;

const SLOT_BITS: u32 = 11;
const SLOTS: usize = 1 << SLOT_BITS;

/// The words that follow the header are in brackets. A text is its length and then its bytes.
#[derive(Clone, Copy)]
#[repr(u8)]
enum Tag {
    /// The rest of the ring's lap is unused.
    Skip,
    /// Value: how many frames stay, from the root.
    Keep,
    /// The current stack becomes the next node. Node 0 is the empty stack.
    Bind,
    /// Flags: 1 to forget every node. Value: the node that becomes the current stack.
    Use,
    /// Flags: a role. Value: a slot, and above it a line.
    Push,
    /// Value, as in the next four: a slot, and above it the defining line. [name, chunk]
    Lua,
    /// Above the slot: the builtin's number. [name]
    Builtin,
    /// [file, bias, address]
    Native,
    /// Flags: 1 if it has lines. Above the slot: its number. [defining line, starting line, chunk]
    Trace,
    /// Flags: the marker.
    Marker,
    /// Flags: a VM state. Value: a VM's id or 0, and above it sysprof's intervals. [time, CPU time]
    Sample,
    /// The current stack is what sysprof's backtracer gave for the next sample.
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
    Collector,
    /// [mean bytes between samples]
    Interval,
}

/// Which halves of a reallocation are sampled.
#[derive(Clone, Copy)]
pub struct Sampled {
    pub old: bool,
    pub new: bool,
}

pub fn new(bytes: usize) -> io::Result<(Writer, Reader)> {
    let (producer, consumer) = ring::new(bytes)?;
    Ok((Writer::new(producer), Reader::new(consumer)))
}
