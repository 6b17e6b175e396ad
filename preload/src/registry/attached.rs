//! What the layers above keep for a thread or a VM, by type. A new source needs no new field here.

use std::any::{Any, TypeId};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Acquire, Ordering::Release};

/// Only its owner's thread uses it, but a signal handler may come at any time.
#[derive(Default)]
pub struct Attached(AtomicPtr<Entry>, std::marker::PhantomData<*const ()>);

struct Entry {
    /// Asking the value would take a call.
    of_type: TypeId,
    value: Box<dyn Any>,
    next: *mut Entry,
}

impl Attached {
    /// Signal-safe.
    #[inline]
    pub fn get<T: Any>(&self) -> Option<&T> {
        // SAFETY: each pointer is null, or a box that is freed only with `self`.
        let entry = |pointer: *mut Entry| unsafe { pointer.as_ref() };
        let mut entries =
            std::iter::successors(entry(self.0.load(Acquire)), |last| entry(last.next));
        let found = entries.find(|entry| entry.of_type == TypeId::of::<T>())?;
        // SAFETY: its value is a `T`.
        Some(unsafe { &*std::ptr::from_ref(&*found.value).cast() })
    }

    /// Gives the value of this type, which `make` makes if there is none.
    #[inline]
    pub fn get_or_make<T: Any>(&self, make: impl FnOnce() -> Box<T>) -> &T {
        self.get().unwrap_or_else(|| self.add(make()))
    }

    /// From now on, `get` gives this value for its type.
    pub fn add<T: Any>(&self, value: Box<T>) -> &T {
        let entry = Box::into_raw(Box::new(Entry {
            of_type: TypeId::of::<T>(),
            value,
            next: self.0.load(Acquire),
        }));
        self.0.store(entry, Release);
        // SAFETY: the entry is freed only with `self`, and its value is a `T`.
        unsafe { &*std::ptr::from_ref(&*(*entry).value).cast() }
    }

    /// Leaks every value: in a forked child, they belong to the parent's session.
    pub fn abandon(&self) {
        self.0.store(null_mut(), Release);
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        let mut next = *self.0.get_mut();
        while !next.is_null() {
            // SAFETY: `add` leaked this box, and no reference to it outlives `self`.
            next = unsafe { Box::from_raw(next) }.next;
        }
    }
}
