//! The functions that our own exports stand in front of.

use std::ffi::CStr;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The next definition of a symbol, whose type is the function pointer `F`.
pub struct Next<F> {
    name: &'static CStr,
    address: AtomicUsize,
    signature: PhantomData<F>,
}

impl<F: Copy> Next<F> {
    /// # Safety
    /// `F` must be the type of the C function of that name.
    pub const unsafe fn new(name: &'static CStr) -> Self {
        Self { name, address: AtomicUsize::new(0), signature: PhantomData }
    }

    /// Signal-safe from its second call on.
    pub fn get(&self) -> Option<F> {
        let mut address = self.address.load(Relaxed);
        if address == 0 {
            // SAFETY: the name ends with a NUL.
            address = unsafe { libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr()) } as usize;
            self.address.store(address, Relaxed);
        }
        // SAFETY: whoever made this vouched for the type.
        (address != 0).then(|| unsafe { std::mem::transmute_copy(&address) })
    }
}
