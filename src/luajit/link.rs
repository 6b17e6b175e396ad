//! The link that each Lua frame has to its caller's.

use super::Memory;
use super::bytecode::Instruction;
use super::heap::{Heap, SLOT};

/// The low bits of a frame's link, when they are not those of an address in bytecode.
mod bits {
    pub const C: u64 = 1;
    pub const CONTINUATION: u64 = 2;
    pub const VARARG: u64 = 3;
    pub const PROTECTED_C: u64 = 5;
}

/// In place of a continuation's address, this marks an FFI callback.
const CALLBACK: u64 = 1;

/// A frame, and the place in its function.
#[derive(Clone, Copy)]
pub struct Cursor {
    pub base: u64,
    pub pc: Pc,
}

#[derive(Clone, Copy)]
pub enum Pc {
    /// If the function is Lua's and this is not in it, the frame is false.
    Certain(u64),
    /// If this is not in the function, its line is unknown.
    Doubtful(u64),
}

/// What a frame's link leads to.
pub enum Caller {
    Lua(Cursor),
    /// The coroutine goes on at this base, once the native frames in between have ended.
    C(u64),
}

/// The link of the frame at `base`.
#[inline(always)]
pub fn at<M: Memory>(heap: Heap<M>, base: u64) -> Option<u64> {
    heap.reference(base.checked_sub(heap.layout.objects.reference)?)
}

/// Follows `link` from the frame at `base`.
#[inline(always)]
pub fn follow<M: Memory>(heap: Heap<M>, mut base: u64, mut link: u64) -> Option<Caller> {
    let objects = &heap.layout.objects;
    if link & 7 == bits::VARARG {
        base = base.checked_sub(link & !7)?;
        link = at(heap, base)?;
    }
    if link & 3 == 0 {
        let call = Instruction(heap.memory.u32(link.checked_sub(4)?)?);
        let base = base.checked_sub((u64::from(call.a()) + objects.frame_slots) * SLOT)?;
        return call.is_call().then_some(Caller::Lua(Cursor { base, pc: Pc::Certain(link) }));
    }
    let below = base.checked_sub(link & !7).filter(|&below| below < base)?;
    match link & 7 {
        bits::C | bits::PROTECTED_C => Some(Caller::C(below)),
        bits::CONTINUATION => {
            let extra = base.checked_sub(objects.frame_slots * SLOT)?;
            if heap.frame_function(extra)? == CALLBACK {
                return Some(Caller::C(below));
            }
            Some(Caller::Lua(Cursor { base: below, pc: Pc::Doubtful(at(heap, extra)?) }))
        }
        bits::VARARG => None,
        _ => Some(Caller::Lua(Cursor { base: below, pc: Pc::Certain(0) })),
    }
}

/// Whether the frame at `base` is that of an FFI callback.
pub fn is_callback<M: Memory>(heap: Heap<M>, base: u64) -> Option<bool> {
    let link = at(heap, base)?;
    Some(link & 7 == bits::CONTINUATION && matches!(follow(heap, base, link)?, Caller::C(_)))
}

/// Visits each word of the stack that `follow` depends on for the frame at `base`.
#[inline(always)]
pub fn each_word<M: Memory>(
    heap: Heap<M>,
    mut base: u64,
    mut visit: impl FnMut(u64, u64),
) -> Option<()> {
    let frame_slots = heap.layout.objects.frame_slots;
    let mut link = at(heap, base)?;
    visit(base - SLOT, heap.memory.u64(base - SLOT)?);
    if link & 7 == bits::VARARG {
        base = base.checked_sub(link & !7)?;
        link = at(heap, base)?;
        visit(base - SLOT, heap.memory.u64(base - SLOT)?);
    }
    if link & 7 == bits::CONTINUATION {
        for slot in 0..frame_slots {
            let address = base.checked_sub((frame_slots + 1 + slot) * SLOT)?;
            visit(address, heap.memory.u64(address)?);
        }
    }
    Some(())
}
