//! What the kernel puts on a stack for a signal: its details, the context with the vector
//! registers, and above those a frame record. Signal-safe.

use std::ffi::c_int;

use libc::{siginfo_t, ucontext_t};

/// The C library adds none to an action.
pub const RESTORER_FLAG: c_int = 0;

/// No function uses anything below its stack pointer.
pub const RED_ZONE: usize = 0;
pub const ALIGNMENT: usize = 16;
const RECORD_BYTES: usize = 16;

pub type Handler = unsafe extern "C-unwind" fn(c_int, *mut siginfo_t, *mut ucontext_t);

#[derive(Clone, Copy)]
pub struct SignalFrame {
    info: *mut siginfo_t,
    context: *mut ucontext_t,
    /// Where a handler returns to.
    restorer: usize,
}

/// Defines a signal handler that gives `$target` a fourth argument: its return address if that is
/// the kernel's, or else 0. Without `SA_SIGINFO` the kernel makes the same frame, but passes no
/// pointers to it.
macro_rules! signal_entry {
    ($name:ident => $target:path) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "ldr x16, [x30]",
                "ldr x17, ={signal_return}",
                "cmp x16, x17",
                "csel x3, x30, xzr, eq",
                "b.ne 2f",
                "mov x1, sp",
                "add x2, sp, {details}",
                "2: b {target}",
                ".cfi_endproc",
                ".ltorg",
                signal_return = const u64::from_le_bytes($crate::sys::arch::SIGNAL_RETURN),
                details = const size_of::<libc::siginfo_t>(),
                target = sym $target,
            )
        }
    };
}

pub(crate) use signal_entry;

impl SignalFrame {
    /// `None` if the handler was called by another handler, and not by the kernel.
    ///
    /// # Safety
    /// These must be the arguments from a `signal_entry`, and the result must not outlast its call.
    pub unsafe fn of(
        info: *mut siginfo_t,
        context: *mut ucontext_t,
        restorer: usize,
    ) -> Option<Self> {
        (restorer != 0).then_some(Self { info, context, restorer })
    }

    pub fn start(self) -> usize {
        self.info as usize
    }

    pub fn interrupted_stack(self) -> usize {
        // SAFETY: the context is the kernel's.
        unsafe { (*self.context).uc_mcontext.sp as usize }
    }

    /// Copies the frame, and goes on as if the kernel had called `handler` with the copy.
    ///
    /// # Safety
    /// `start` must come from `start_below`, on a free stack. No caller may have anything to drop.
    pub unsafe fn move_to(self, start: usize, end: usize, number: c_int, handler: Handler) -> ! {
        let moved = |address: usize| address - self.start() + start;
        let context = moved(self.context as usize) as *mut ucontext_t;
        // SAFETY: the caller vouches for the room, and the frame's one pointer into itself is mended.
        unsafe {
            std::ptr::copy(self.start() as *const u8, start as *mut u8, end - self.start());
            if let Some(pointer) = pointer_to_more(context) {
                pointer.write(moved(pointer.read()));
            }
            std::arch::asm!(
                "mov sp, x3",
                "mov x29, x4",
                "br x16",
                in("x0") number,
                in("x1") start,
                in("x2") context,
                in("x3") start,
                in("x4") moved(end) - RECORD_BYTES,
                in("x16") handler,
                in("x30") self.restorer,
                options(noreturn),
            )
        }
    }
}

/// Records follow the general registers, each with its kind and its size. If long vectors do not
/// fit among them, one points at the rest.
unsafe fn pointer_to_more(context: *mut ucontext_t) -> Option<*mut usize> {
    const MORE: u32 = 0x4558_5401;
    // SAFETY: the kernel has ended them with one of size 0.
    unsafe {
        let mut record = (&raw mut (*context).uc_mcontext.pstate).add(2).cast::<[u32; 2]>();
        while let [kind, size @ (1..)] = record.read() {
            if kind == MORE {
                return Some(record.add(1).cast());
            }
            record = record.byte_add(size as usize);
        }
    }
    None
}
