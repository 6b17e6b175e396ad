//! The way into the kernel, for when the C library's is not to be had.

/// Gives the kernel's own result, which for an error is its number, negated.
///
/// # Safety
/// As for that call.
#[inline]
pub unsafe fn system_call(number: i64, [a, b, c, d, e, f]: [usize; 6]) -> i64 {
    let result;
    // SAFETY: the caller vouches for the call, and the kernel changes no other register.
    unsafe {
        std::arch::asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") a,
            in("rsi") b,
            in("rdx") c,
            in("r10") d,
            in("r8") e,
            in("r9") f,
            out("rcx") _,
            out("r11") _,
            options(nostack),
        );
    }
    result
}

/// The code that a signal handler returns to: `mov rax, SYS_rt_sigreturn; syscall`.
pub const SIGNAL_RETURN: [u8; 9] = [0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05];
