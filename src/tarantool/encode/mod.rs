//! Events to Tarantool's formats. Runs inside the host, on the writer thread; does no I/O.
//!
//! An event that names an undefined stack or function is charged to nobody, and never panics.

mod memprof;
mod stream;
mod sysprof;

pub use memprof::MemprofEncoder;
pub use sysprof::{SysprofEncoder, SysprofMode};
