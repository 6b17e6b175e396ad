//! The file formats of Tarantool's `misc.memprof` and `misc.sysprof`, which docs/format.md
//! describes.
//!
//! The parser is a row of steps, each of which can be used alone:
//!
//! ```text
//! ByteReader -> Symbols -> MemoryEvents -> heap_delta -> report
//!                       -> CpuStacks
//!                       -> DumpReader, a Source for the profile model
//! ```

mod bytes;
mod cpu_stacks;
mod cpu_stream;
mod encode;
mod heap_delta;
mod memory_events;
mod memory_stream;
mod reader;
pub mod report;
mod symbols;
#[cfg(test)]
mod tests;
mod wire;

pub use bytes::ByteReader;
pub use cpu_stacks::{CpuStacks, EventFolder};
pub use encode::{MemprofEncoder, SysprofEncoder, SysprofMode};
pub use heap_delta::{HeapDelta, Held, heap_delta};
pub use memory_events::{MemoryEvents, Overridden, Row};
pub use reader::{ASSUMED_HZ, DumpReader};
pub use symbols::{Location, LuaSymbol, Symbols};
pub use wire::state_number;

/// Whether a file that begins with `byte` can be Tarantool's. None of our captures does.
pub fn can_begin_file(byte: u8) -> bool {
    byte == wire::SYMBOLS_HEADER[0]
}
