//! How `ljprof attach` starts the library, once it has had a process load it.

/// In the library's path, it tells the constructor to wait for the steps below.
pub const MARK: &str = "/././";

/// `usize entry(step, const u64 *words, count)`. It gives [`DONE`], [`AGAIN`], or the address of
/// a reason that ends with a NUL. Any step may be repeated.
pub const ENTRY: &str = "ljprof_attach";

pub const DONE: u64 = 0;
/// The moment is wrong.
pub const AGAIN: u64 = 1;

/// Finds LuaJIT, and readies its patches.
pub const PREPARE: u64 = 0;
/// Makes them. Every other thread must be stopped, and the words are where.
pub const COMMIT: u64 = 1;
/// Takes in the calling thread, and the VMs whose main threads the words are.
pub const ADOPT: u64 = 2;
/// Has those VMs drop their traces. No other thread may be running them.
pub const FLUSH: u64 = 3;
