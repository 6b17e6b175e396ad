//! The machine code that a running function's site jumps to.
//!
//! It tests its gate. Most calls then run a copy of the instruction that the jump has replaced,
//! and go on in the function. The rest go to a hook.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use super::code::{JUMP_SIZE, before_stub, bytes, constant, move_entry, site_of, stub};
use super::thread::thread_pointer;
use crate::sys::arch::gates::{Detour, FILTER_SHIFT, Gate};

/// It uses only x16 and x17, and can jump to a hook that begins `back` bytes before it.
fn test(gate: Gate, back: usize) -> Vec<u8> {
    let branch = |opcode: u32, words_before: usize| {
        opcode | ((back / 4 + words_before).wrapping_neg() as u32 & 0x7ffff) << 5
    };
    let words: &[&[u32]] = match gate {
        // b.al
        Gate::Always => &[&[branch(0x5400_000e, 0)]],
        Gate::Countdown(word) => &[
            &constant(17, word.wrapping_sub(thread_pointer())),
            // mrs x16, tpidr_el0; add x16, x16, x17; ldr x17, [x16]; subs x17, x17, x0
            &[0xd53b_d050, 0x8b11_0210, 0xf940_0211, 0xeb00_0231],
            // b.ls; str x17, [x16]
            &[branch(0x5400_0009, 8), 0xf900_0211],
        ],
        Gate::Filter { is_second, start, mask } => &[
            &constant(16, mask.into())[..2],
            &constant(17, start),
            // and w16, w16, w0 or w1, lsr FILTER_SHIFT; ldrb w16, [x17, x16]; cbnz w16
            &[
                0x0a40_0210 | u32::from(is_second) << 16 | FILTER_SHIFT << 10,
                0x3870_6a30,
                branch(0x3500_0010, 8),
            ],
        ],
    };
    bytes(words.concat())
}

/// For the function at `entry`, whose bytes are `function`, to be put at the address `start`.
/// The hook gets `context` as a sixth argument.
pub fn detour(
    function: &[u8],
    entry: u64,
    _arity: usize,
    gate: Gate,
    [hook, context]: [u64; 2],
    start: u64,
) -> Option<Detour> {
    let (mut detour, site) = (Detour::default(), entry + site_of(function));
    detour.put(start, &stub(hook, context), entry);
    detour.jumps.push((site, start + detour.code.len() as u64));
    detour.put(start, &before_stub(function), entry);
    detour.put(start, &test(gate, detour.code.len()), entry);
    detour.original = start + detour.code.len() as u64;
    let moved = move_entry(function, entry, detour.original)?;
    let (first, last_jump) = moved.split_at(moved.len() - JUMP_SIZE);
    detour.put(start, first, entry);
    detour.put(
        start,
        last_jump,
        if first.len() as u64 > site - entry { site + JUMP_SIZE as u64 } else { entry },
    );
    Some(detour)
}

/// Replaces the instruction at a site with one store, which other threads see whole or not at all.
///
/// # Safety
/// It must be writable.
pub unsafe fn replace_at_site(site: u64, bytes: [u8; JUMP_SIZE]) {
    // SAFETY: an instruction is aligned.
    unsafe { AtomicU32::from_ptr(site as *mut u32) }.store(u32::from_le_bytes(bytes), SeqCst);
}
