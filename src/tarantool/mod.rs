//! The file formats of Tarantool's `misc.memprof` and `misc.sysprof`, which docs/tarantool.md
//! describes.

mod encode;
mod wire;

pub use encode::{MemprofEncoder, SysprofEncoder, SysprofMode};
pub use wire::state_number;
