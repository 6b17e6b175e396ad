//! Where a signal's frame goes on another stack. Signal-safe.

#[cfg(target_arch = "aarch64")]
use super::aarch64::signal_frame::{ALIGNMENT, RED_ZONE, SignalFrame};
#[cfg(target_arch = "x86_64")]
use super::x86_64::signal_frame::{ALIGNMENT, RED_ZONE, SignalFrame};

impl SignalFrame {
    /// Where a frame would end on the stack that was interrupted.
    pub fn end_in_place(self) -> usize {
        self.interrupted_stack().wrapping_sub(RED_ZONE)
    }

    /// Where this frame, which ends at `end`, would start if it were moved below `limit`.
    pub fn start_below(self, end: usize, limit: usize) -> usize {
        (limit & !(ALIGNMENT - 1)).wrapping_sub(end - self.start())
    }
}
