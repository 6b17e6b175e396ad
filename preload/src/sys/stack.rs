//! Stacks of our own, since a host's fiber may have almost none to spare.

use std::ffi::c_void;
use std::io;

use memmap2::{MmapMut, MmapOptions};

use super::{arch, failure};

pub struct Stack(MmapMut);

impl Stack {
    pub fn new(bytes: usize) -> io::Result<Self> {
        Self::map(bytes).inspect_err(|_| failure::run_out_of_memory())
    }

    fn map(bytes: usize) -> io::Result<Self> {
        let mut map = MmapOptions::new().len(arch::page_size() + bytes).stack().map_anon()?;
        // SAFETY: the guard page is ours, and nothing reads it.
        if unsafe { libc::mprotect(map.as_mut_ptr().cast(), arch::page_size(), libc::PROT_NONE) }
            != 0
        {
            return Err(io::Error::last_os_error());
        }
        Ok(Self(map))
    }

    pub fn bottom(&self) -> *mut c_void {
        self.0.as_ptr().wrapping_add(arch::page_size()).cast_mut().cast()
    }

    pub fn size(&self) -> usize {
        self.0.len() - arch::page_size()
    }

    /// # Safety
    /// Nothing else may be running on this stack, and `work` must not unwind.
    #[inline(always)]
    pub unsafe fn run<F: FnOnce()>(&self, work: F) {
        extern "C" fn call<F: FnOnce()>(work: &mut Option<F>) {
            if let Some(work) = work.take() {
                work();
            }
        }
        let mut work = Some(work);
        let top = self.bottom().wrapping_byte_add(self.size());
        // SAFETY: `call` gets the argument that it expects, on a stack that the caller says is free.
        unsafe { arch::call_on_stack((&raw mut work).cast(), call::<F> as *const c_void, top) }
    }
}

/// An address just above the stack that the calling thread was started on. Signal-safe.
pub fn of_thread() -> u64 {
    // SAFETY: these have no preconditions.
    unsafe {
        let is_main = libc::syscall(libc::SYS_gettid) == i64::from(libc::getpid());
        if is_main { libc::getauxval(libc::AT_RANDOM) } else { libc::pthread_self() as _ }
    }
}
