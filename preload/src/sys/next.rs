//! The functions that our own exports stand in front of.

use std::ffi::CStr;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

static ARE_WE_IN_FRONT: AtomicBool = AtomicBool::new(false);

/// Whether the host's calls come to our exports, and we share its signals.
pub fn are_we_in_front() -> bool {
    ARE_WE_IN_FRONT.load(Relaxed)
}

pub fn note_that_we_are_in_front() {
    ARE_WE_IN_FRONT.store(true, Relaxed);
}

/// The next definition of a symbol, whose type is the function pointer `F`.
pub struct Next<F> {
    name: &'static CStr,
    version: Option<&'static CStr>,
    address: AtomicUsize,
    signature: PhantomData<F>,
}

impl<F: Copy> Next<F> {
    /// # Safety
    /// `F` must be the type of the C function of that name.
    pub const unsafe fn new(name: &'static CStr) -> Self {
        Self { name, version: None, address: AtomicUsize::new(0), signature: PhantomData }
    }

    /// Of a function that has several versions, some C libraries would give us the oldest.
    pub const fn of_version(mut self, version: &'static CStr) -> Self {
        self.version = Some(version);
        self
    }

    /// # Safety
    /// The code at `address` must do what the function does.
    pub unsafe fn move_to(&self, address: u64) {
        self.address.store(address as usize, Relaxed);
    }

    /// Signal-safe from its second call on.
    pub fn get(&self) -> Option<F> {
        let mut address = self.address.load(Relaxed);
        if address == 0 {
            let name = self.name.as_ptr();
            // SAFETY: the name and the version end with a NUL.
            address = unsafe {
                match self.version {
                    #[cfg(target_env = "gnu")]
                    Some(version) => libc::dlvsym(libc::RTLD_NEXT, name, version.as_ptr()),
                    _ => libc::dlsym(libc::RTLD_NEXT, name),
                }
            } as usize;
            if address == 0 {
                // SAFETY: it only clears the error, which is not the host's.
                unsafe { libc::dlerror() };
            }
            self.address.store(address, Relaxed);
        }
        // SAFETY: whoever made this vouched for the type.
        (address != 0).then(|| unsafe { std::mem::transmute_copy(&address) })
    }
}
