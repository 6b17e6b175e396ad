//! The numbers and primitive encodings that the encoder and the decoder share.

use crate::event::{Arrival, Freezing, Marker, Role, Timer};
use crate::latency::{PauseCause, StallKind, WaitKind};

/// What is wrong with some bytes, in words for the user.
pub type Damage = &'static str;

/// An event's byte in the column of kinds.
pub mod kind {
    pub const ALLOC: u8 = 0;
    pub const FREE: u8 = 1;
    pub const REALLOC: u8 = 2;
    // Each later kind has one length-prefixed record, so a reader can skip those it does not know.
    pub const SWITCH_VM: u8 = 3;
    pub const TEXT: u8 = 4;
    pub const FORGET_TEXTS: u8 = 5;
    pub const RENUMBER: u8 = 6;
    pub const LUA_FUNCTION: u8 = 7;
    pub const BUILTIN: u8 = 8;
    pub const NATIVE_FUNCTION: u8 = 9;
    pub const TRACE: u8 = 10;
    pub const MARKER: u8 = 11;
    pub const STACK: u8 = 12;
    pub const CLOCK: u8 = 13;
    pub const THREAD: u8 = 14;
    pub const VM_STARTED: u8 = 15;
    pub const VM_CLOSED: u8 = 16;
    pub const SAMPLE: u8 = 17;
    pub const CARRIED: u8 = 18;
    pub const OUT_OF_MEMORY: u8 = 19;
    pub const MARKED: u8 = 20;
    pub const SWEPT: u8 = 21;
    pub const HEAP: u8 = 22;
    pub const TRACE_ABORTED: u8 = 23;
    pub const DROPPED: u8 = 24;
    pub const USAGE: u8 = 25;
    pub const COMPLETE: u8 = 26;
    pub const CONTINUED: u8 = 27;
    pub const UNSAMPLED: u8 = 28;
    pub const COMPILER: u8 = 29;
    pub const BARRIER: u8 = 30;
    pub const BUDGETED_BLOCK: u8 = 32;
    pub const SPENDING: u8 = 33;
    pub const CHUNK_LOADED: u8 = 34;
    pub const LABELS: u8 = 35;
    pub const WAIT: u8 = 36;
    pub const STALL: u8 = 37;
    pub const PAUSE: u8 = 38;
    pub const LOOP_WATCHED: u8 = 39;
    pub const GAP: u8 = 40;
    pub const OBJECTS: u8 = 41;
    pub const ORIGIN: u8 = 42;
    pub const OBJECTS_END: u8 = 43;
    pub const HEAP_WATCHED: u8 = 44;
    pub const NATIVE_BLOCK: u8 = 45;
    pub const NATIVE_FREE: u8 = 46;
    pub const RESIDENT: u8 = 47;
}

// A value is written as its place in one of these tables, so they only ever grow at the end.
/// `Folded` is `Truncated` with a flag, as in version 1. Any other marker reads as `Unknown`.
pub const MARKERS: [Marker; 8] = [
    Marker::Collector,
    Marker::Compiler,
    Marker::TraceExit,
    Marker::Host,
    Marker::Profiler,
    Marker::Truncated,
    Marker::Unknown,
    Marker::StackGrowth,
];
pub const ROLES: [Role; 4] = [Role::Plain, Role::Compiled, Role::CFunction, Role::Plumbing];
pub const ARRIVALS: [Arrival; 3] = [Arrival::Allocated, Arrival::Carried, Arrival::Retained];
pub const TIMERS: [Timer; 2] = [Timer::Perf, Timer::Posix];
pub const FREEZINGS: [Freezing; 3] = [Freezing::Cloned, Freezing::Stopped, Freezing::CoreFile];
pub const WAITS: [WaitKind; 2] = [WaitKind::Suspended, WaitKind::Blocked];
pub const STALLS: [StallKind; 4] =
    [StallKind::Cpu, StallKind::Blocked, StallKind::Gc, StallKind::Unseen];
pub const PAUSES: [PauseCause; 2] = [PauseCause::Requested, PauseCause::Automatic];

/// A value missing from its table gets a number that readers refuse.
pub fn place_in<T: PartialEq>(table: &[T], value: &T) -> u64 {
    table.iter().position(|entry| entry == value).unwrap_or(table.len()) as u64
}

/// The columns of a chunk of events. Like values lie together, which is what makes them compress.
#[derive(Default)]
pub struct Columns<T> {
    pub kinds: T,
    pub stacks: T,
    pub sizes: T,
    pub allocated: T,
    pub freed: T,
    pub records: T,
}

impl<T> Columns<T> {
    pub const COUNT: usize = 6;

    pub fn each(&self) -> [&T; 6] {
        [&self.kinds, &self.stacks, &self.sizes, &self.allocated, &self.freed, &self.records]
    }

    pub fn each_mut(&mut self) -> [&mut T; 6] {
        let Self { kinds, stacks, sizes, allocated, freed, records } = self;
        [kinds, stacks, sizes, allocated, freed, records]
    }
}

/// The step between two values, zigzagged so that a short one either way is a small number.
#[inline]
pub fn delta(from: u64, to: u64) -> u64 {
    let step = to.wrapping_sub(from) as i64;
    ((step << 1) ^ (step >> 63)) as u64
}

#[inline]
pub fn apply_delta(from: u64, delta: u64) -> u64 {
    from.wrapping_add((delta >> 1) ^ (delta & 1).wrapping_neg())
}

/// Bytes still to be decoded.
#[derive(Clone, Copy, Default)]
pub struct Input<'a>(pub &'a [u8]);

const ENDS_TOO_SOON: Damage = "a value runs past the end of its data";

impl<'a> Input<'a> {
    #[inline]
    pub fn byte(&mut self) -> Option<u8> {
        let (&first, rest) = self.0.split_first()?;
        self.0 = rest;
        Some(first)
    }

    #[inline]
    pub fn number(&mut self) -> Result<u64, Damage> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte().ok_or(ENDS_TOO_SOON)?;
            if shift == 63 && byte > 1 {
                break;
            }
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err("a number has more than 64 bits")
    }

    #[inline]
    pub fn number32(&mut self) -> Result<u32, Damage> {
        u32::try_from(self.number()?).map_err(|_| "a number has more than 32 bits")
    }

    pub fn flag(&mut self) -> Result<bool, Damage> {
        self.one_of(&[false, true])
    }

    pub fn one_of<T: Copy>(&mut self, table: &[T]) -> Result<T, Damage> {
        table.get(self.number32()? as usize).copied().ok_or("a field has an unknown value")
    }

    pub fn take(&mut self, length: usize) -> Result<&'a [u8], Damage> {
        self.0.split_off(..length).ok_or(ENDS_TOO_SOON)
    }

    pub fn bytes(&mut self) -> Result<&'a [u8], Damage> {
        let length = self.number32()?;
        self.take(length as usize)
    }
}
