//! What a profile refuses to grow past. A few kilobytes of compressed events can ask for more.

use crate::format::limits;

#[derive(Clone, Copy)]
pub struct Limits {
    pub functions: usize,
    /// In one table of one file.
    pub stacks: usize,
    /// The profile's stacks, past which a new one is folded.
    pub whole_stacks: usize,
    /// What [`FACTS`] lists, together.
    pub facts: usize,
    /// The text that one file's events name, counted at each use, since each use hashes it.
    pub text_bytes: usize,
    /// What it takes to follow the live blocks and the stacks of one process's open VMs.
    pub heap_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            functions: limits::FUNCTIONS,
            stacks: limits::STACKS,
            whole_stacks: 1_000_000,
            facts: 1 << 22,
            text_bytes: 4 << 30,
            heap_bytes: 4 << 30,
        }
    }
}

pub const FUNCTIONS: &str = "4,194,304 distinct functions";
pub const STACKS: &str = "16,777,216 distinct stacks";
pub const FACTS: &str =
    "4,194,304 VMs, threads, relative chunks, stalls, sets of labels and kinds of wait and abort";
pub const TEXT_BYTES: &str = "4 GiB of names";
pub const HEAP_BYTES: &str = "4 GiB to follow the live blocks; --vm, --focus or --to follows fewer";
