//! Shares signals with the host, which finds each as it would without us. Signal-safe.

mod actions;
mod crashes;
mod delivery;
mod gprof;
mod handler;
#[cfg(target_env = "gnu")]
mod jumps;
mod legacy;
mod masks;
mod pending;
mod stacks;
mod table;
mod waits;

pub use self::actions::{claim, take_over, while_ignoring_as_the_host};
pub use self::crashes::release as release_faults;
pub use self::pending::discard_pending_ticks;
pub use self::table::move_original_sigaction;

pub fn resolve_originals() {
    table::resolve_originals();
    gprof::resolve_originals();
    #[cfg(target_env = "gnu")]
    jumps::resolve_originals();
    masks::resolve_originals();
    pending::resolve_originals();
    stacks::resolve_originals();
    waits::resolve_originals();
}
