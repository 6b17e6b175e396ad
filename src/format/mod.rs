//! ljprof's own file format, which docs/format.md describes byte by byte.

mod blocks;
mod chunk;
mod decoder;
mod encoder;
mod ending;
mod meta;
pub mod objects;
mod reader;
#[cfg(test)]
mod tests;
mod wire;

pub use encoder::Encoder;
pub use ending::Ending;
pub use reader::CaptureReader;

/// The high bit and the newline catch transfers that treat the file as text.
pub const MAGIC: [u8; 8] = *b"\x89LJPROF\n";

/// Goes up only for a change that an older reader cannot skip.
pub const VERSION: u32 = 2;

/// How much a writer gathers before it seals a chunk.
pub const CHUNK_BYTES: usize = 8 << 20;

/// What a reader refuses, so that a small file cannot claim unbounded memory or time.
pub mod limits {
    /// One chunk, compressed or not.
    pub const CHUNK_BYTES: usize = 64 << 20;
    /// One text. The encoder cuts a longer one.
    pub const TEXT_BYTES: usize = 1 << 20;
    /// The table of texts. The encoder starts it again before it gets there.
    pub const TEXTS: usize = 1 << 16;
    pub const TEXT_TABLE_BYTES: usize = 16 << 20;
    /// The encoder leaves out the rest of a longer command line.
    pub const ARGUMENTS: usize = 4096;
    /// Functions between two `Event::Renumber`.
    pub const FUNCTIONS: usize = 1 << 22;
    /// Stacks between two `Event::Renumber`.
    pub const STACKS: usize = 1 << 24;
    /// Frames in one stack.
    pub const DEPTH: u16 = 16_384;
    /// One block of memory: all that LuaJIT can address.
    pub const BLOCK_BYTES: u64 = 1 << 47;
    /// Of the memory interval, under a budget.
    pub const DOUBLINGS: u8 = 63;
}
