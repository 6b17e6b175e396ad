//! The functions that our own exports stand in front of.

use std::ffi::{CStr, c_void};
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

pub fn object_of(address: *const c_void) -> Option<libc::Dl_info> {
    // SAFETY: all zeros is a valid `Dl_info`, which the call only fills.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0).then_some(info)
    }
}

pub fn is_ours(address: *const c_void) -> bool {
    let base = |address| object_of(address).map(|it| it.dli_fbase);
    base(address) == base(is_ours as _)
}

/// The definition that ours stands in front of, or null.
pub fn look_up(name: &CStr) -> *mut c_void {
    // SAFETY: the name ends with a NUL.
    let find = |handle| unsafe { libc::dlsym(handle, name.as_ptr()) };
    let next = find(libc::RTLD_NEXT);
    if cfg!(target_env = "gnu") || !next.is_null() {
        return next;
    }
    // musl looks only at later libraries, and after a `dlopen` it is itself an earlier one.
    Some(find(libc::RTLD_DEFAULT)).filter(|&first| !is_ours(first)).unwrap_or(next)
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
            address = match self.version {
                #[cfg(target_env = "gnu")]
                // SAFETY: the name and the version end with a NUL.
                Some(version) => unsafe {
                    libc::dlvsym(libc::RTLD_NEXT, self.name.as_ptr(), version.as_ptr())
                },
                _ => look_up(self.name),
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
