//! What the kernel puts on a stack for a signal: a return address, the context, the signal's
//! details, and above those the vector registers. Signal-safe.

use std::ffi::c_int;

use libc::{REG_RSP, siginfo_t, ucontext_t};

/// The C library adds it to every action.
pub const RESTORER_FLAG: c_int = 0x0400_0000;
/// A function may use this much below its stack pointer.
pub const RED_ZONE: usize = 128;
/// Of the vector registers.
pub const ALIGNMENT: usize = 64;

pub type Handler = unsafe extern "C-unwind" fn(c_int, *mut siginfo_t, *mut ucontext_t);

#[derive(Clone, Copy)]
pub struct SignalFrame {
    info: *mut siginfo_t,
    context: *mut ucontext_t,
}

/// Defines a signal handler that gives `$target` its stack pointer as a fourth argument.
macro_rules! signal_entry {
    ($name:ident => $target:path) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "mov rcx, rsp",
                "jmp {target}",
                ".cfi_endproc",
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
    pub unsafe fn of(info: *mut siginfo_t, context: *mut ucontext_t, entry: usize) -> Option<Self> {
        (entry + 8 == context as usize).then_some(Self { info, context })
    }

    pub fn start(self) -> usize {
        self.context as usize - 8
    }

    pub fn interrupted_stack(self) -> usize {
        // SAFETY: the context is the kernel's.
        unsafe { (*self.context).uc_mcontext.gregs[REG_RSP as usize] as usize }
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
            let vectors = (&raw mut (*context).uc_mcontext.gregs).add(1).cast::<*mut u8>();
            if !vectors.read().is_null() {
                vectors.write(moved(vectors.read() as usize) as *mut _);
            }
            std::arch::asm!(
                "mov rsp, {start}",
                "jmp {handler}",
                start = in(reg) start,
                handler = in(reg) handler,
                in("edi") number,
                in("rsi") moved(self.info as usize),
                in("rdx") context,
                options(noreturn),
            )
        }
    }
}
