//! How a layer finds its part of the session from a hook, which C calls with no context.

use std::sync::atomic::{AtomicPtr, Ordering::Acquire, Ordering::Release};

/// Only the session publishes one. An earlier part is never freed: a thread may still hold it,
/// and in a forked child it may be half-changed.
pub struct Current<T>(AtomicPtr<T>);

impl<T: Sync> Current<T> {
    pub const fn none() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    /// `None` while ljprof is off. Signal-safe.
    #[inline(always)]
    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: it is null, or came from a static reference.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    pub fn publish(&self, part: &'static T) {
        self.0.store(std::ptr::from_ref(part).cast_mut(), Release);
    }
}
