//! A C caller's buffer and callbacks. Its writer runs on a writer's thread, and its `on_stop` on
//! the thread that stops the run.

use std::ffi::{c_int, c_void};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nix::errno::Errno;

use crate::pipeline::sinks::{Destination, Failure};

pub type WriteCallback = unsafe extern "C" fn(*mut *const c_void, usize, *mut c_void) -> usize;
pub type OnStop = unsafe extern "C" fn(*mut c_void, *mut u8) -> c_int;

/// By the time that exit handlers run, a buffer on `main`'s stack is gone.
static IS_EXITING: AtomicBool = AtomicBool::new(false);

pub struct Caller {
    pub writer: WriteCallback,
    pub on_stop: OnStop,
    /// The writer may put another in its place, and null ends the stream.
    pub buffer: *mut u8,
    pub capacity: usize,
    pub context: *mut c_void,
}

// SAFETY: the header tells callers that their buffer and context are used on another thread.
unsafe impl Send for Caller {}

/// Empty once the run has stopped, so that a writer's thread that has fallen behind cannot use
/// what `on_stop` has freed.
#[derive(Clone)]
pub struct CallerSink(Arc<Mutex<Option<Caller>>>);

impl CallerSink {
    /// # Safety
    /// The callbacks must be sound with this buffer and context, until `finish` or `abandon`.
    pub unsafe fn new(caller: Caller) -> Self {
        static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
        extern "C" fn on_exit() {
            IS_EXITING.store(true, SeqCst);
        }
        if !IS_REGISTERED.swap(true, SeqCst) {
            // SAFETY: the handler only sets a flag. It runs before the one that ends the
            // recordings, which was registered earlier.
            unsafe { libc::atexit(on_exit) };
        }
        Self(Arc::new(Mutex::new(Some(caller))))
    }

    fn lock(&self) -> MutexGuard<'_, Option<Caller>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for a call of the writer that is under way, and allows no other.
    pub fn abandon(&self) -> Option<Caller> {
        self.lock().take()
    }

    /// Calls `on_stop`, and says whether it succeeded.
    pub fn finish(&self) -> bool {
        // SAFETY: whoever made the sink vouched for the call.
        self.abandon()
            .is_none_or(|caller| unsafe { (caller.on_stop)(caller.context, caller.buffer) } == 0)
    }
}

impl Caller {
    /// Gives the writer as much of `rest` as fits, and returns what is left.
    fn write<'a>(&mut self, rest: &'a [u8]) -> Result<&'a [u8], Failure> {
        let (piece, rest) = rest.split_at(rest.len().min(self.capacity));
        let mut data = self.buffer.cast_const().cast();
        Errno::clear();
        // SAFETY: the piece fits the buffer, which is not null since no write follows a failure.
        let written = unsafe {
            self.buffer.copy_from_nonoverlapping(piece.as_ptr(), piece.len());
            (self.writer)(&mut data, piece.len(), self.context)
        };
        self.buffer = data.cast_mut().cast();
        match Errno::last_raw() {
            _ if written >= piece.len() && !data.is_null() => Ok(rest),
            0 => {
                Err(Failure { message: "the writer has ended the stream".into(), errno: libc::EIO })
            }
            errno => Err(Failure::bare(&std::io::Error::from_raw_os_error(errno))),
        }
    }
}

impl Destination for CallerSink {
    fn open(&mut self) -> Result<PathBuf, Failure> {
        Ok(PathBuf::new())
    }

    fn write(&mut self, mut chunk: &[u8]) -> Result<(), Failure> {
        while !chunk.is_empty() {
            let mut caller = self.lock();
            let Some(caller) = caller.as_mut().filter(|_| !IS_EXITING.load(SeqCst)) else {
                return Err(Failure { message: "the process is exiting".into(), errno: libc::EIO });
            };
            chunk = caller.write(chunk)?;
        }
        Ok(())
    }

    fn close(&mut self) -> Result<(), Failure> {
        Ok(())
    }

    fn uses_host_descriptors(&self) -> bool {
        true
    }
}
