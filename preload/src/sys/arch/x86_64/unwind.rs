//! Unwinds native frames. Signal-safe.

use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{FrameAddress, MustNotAllocateDuringUnwind, Unwinder as _};
use ljprof_core::luajit::Memory;
use ljprof_core::luajit::walk::Registers;

pub type Unwinder = UnwinderX86_64<&'static [u8], MustNotAllocateDuringUnwind>;
pub type UnwindCache = CacheX86_64<MustNotAllocateDuringUnwind>;

/// The caller's registers, or `None` at the root.
pub fn unwind_frame(
    unwinder: &Unwinder,
    frame: FrameAddress,
    registers: Registers,
    cache: &mut UnwindCache,
    memory: &impl Memory,
) -> Result<Option<Registers>, framehop::Error> {
    let mut next = UnwindRegsX86_64::new(registers.pc, registers.sp, registers.fp);
    let pc = unwinder.unwind_frame(frame, &mut next, cache, &mut |at| memory.u64(at).ok_or(()))?;
    Ok(pc.filter(|&pc| pc != 0).map(|pc| Registers { pc, sp: next.sp(), fp: next.bp() }))
}
