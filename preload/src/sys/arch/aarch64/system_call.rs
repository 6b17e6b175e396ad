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
            "svc 0",
            in("x8") number,
            inlateout("x0") a => result,
            in("x1") b,
            in("x2") c,
            in("x3") d,
            in("x4") e,
            in("x5") f,
            options(nostack),
        );
    }
    result
}

/// The code that a signal handler returns to: `mov x8, SYS_rt_sigreturn; svc 0`.
pub const SIGNAL_RETURN: [u8; 8] = [0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4];
