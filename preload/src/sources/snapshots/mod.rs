//! Snapshots of the heap, which a frozen copy of the process walks and writes.

mod files;
mod freezing;
mod names;
mod spare_room;

pub use self::files::{after_refusal, note_heap_size, to_file, wait_for_freezing};
pub use self::freezing::{take, wait_for_all};
pub use self::names::{Unnamed, find_names};
pub use self::spare_room::set_aside;
