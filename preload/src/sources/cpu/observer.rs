//! Lets a layer above see each tick as it comes, within the signal handler.

use ljprof_core::event::{VmId, VmState};
use ljprof_core::luajit::walk::RawFrame;
use once_cell::sync::OnceCell;

use crate::registry::context::InHandler;

pub trait TickObserver: Sync {
    /// Gives how many of its own intervals end within a tick of `nanos`, which its record carries.
    fn count(&self, handler: InHandler, vm: Option<VmId>, state: VmState, nanos: u64) -> u16;
    /// For a tick that has ended one, it may give native frames of its own, leaf first. `pc` is
    /// where the signal came.
    fn backtrace(
        &self,
        handler: InHandler,
        state: VmState,
        pc: u64,
        take: &mut dyn FnMut(&[RawFrame]),
    );
}

pub(super) static OBSERVER: OnceCell<&'static dyn TickObserver> = OnceCell::new();

/// There is one at most, for good.
pub fn observe_ticks(observer: &'static dyn TickObserver) {
    OBSERVER.get_or_init(|| observer);
}
