//! Whether a stopped thread may load a library and start threads: it must hold no lock of the C
//! library's, the loader's or an allocator's. Its callers tell as much as its own place does.

use addr2line::gimli::{
    self, BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, Register, RegisterRule,
    UnwindContext, UnwindSection,
};
use ljprof_core::luajit::Memory;
use ljprof_core::luajit::arch::{NativeFrame, caller_by_code, passes_result_on};
use ljprof_core::luajit::census::{self, Call};
use ljprof_core::luajit::walk;

use super::arch::{self, Registers, UNWOUND};
use super::objects::{Object, Role};

const MOST_FRAMES: usize = 512;

pub fn is_safe(objects: &[Object], memory: &impl Memory, registers: &Registers) -> bool {
    let frames = frames(objects, memory, registers);
    // The C library's locks wait in this way, and glibc's conditions in another.
    let is_lock = |&(call, how): &(i64, u64)| {
        call == libc::SYS_futex && how as i32 & 0x7f == libc::FUTEX_WAIT && !frames.is_in_wait
    };
    judge(&frames.roles, registers.wait().filter(|it| !is_lock(it)).is_some())
}

/// `frames` are innermost first.
fn judge(frames: &[Role], is_waiting: bool) -> bool {
    let calls =
        if is_waiting { frames.iter().take_while(|&&it| it == Role::Libc).count() } else { 0 };
    let frames = &frames[calls..];
    // It begins each thread, and has otherwise called back: from `qsort`, `fork` or `exit`.
    let is_called_back = frames.iter().rev().skip(3).any(|&it| it == Role::Libc)
        || frames.iter().filter(|&&it| it == Role::Libc).count() > 2;
    let is_in_own_code = match frames.first() {
        None | Some(Role::Program) => true,
        Some(Role::Ours | Role::ProgramWithAllocator) => is_waiting,
        Some(Role::Libc | Role::Locking) => false,
    };
    is_in_own_code && !is_called_back && !frames.contains(&Role::Locking)
}

struct Frames {
    roles: Vec<Role>,
    /// Whether the innermost are within one of musl's waits for another thread.
    is_in_wait: bool,
}

/// As far as the unwind tables lead. A signal handler can have interrupted anything.
fn frames(objects: &[Object], memory: &impl Memory, registers: &Registers) -> Frames {
    let (mut roles, mut frame, mut context) =
        (Vec::new(), [registers.sp(), registers.fp(), registers.pc()], UnwindContext::new());
    let mut is_in_wait = false;
    let object_at = |pc: u64| objects.iter().find(|it| it.code.contains(&pc));
    while roles.len() < MOST_FRAMES {
        let Some(object) = object_at(frame[2]) else {
            // Compiled Lua has no tables, and runs below a frame of the interpreter's.
            let call = calls_above(memory, frame[0]).first().copied();
            let callers =
                call.into_iter().flat_map(|call| arch::above_interpreter(memory, call.frame));
            let Some(above) = { callers }.find(|it| object_at(it[2]).is_some()) else { break };
            roles.push(Role::Program);
            frame = above;
            continue;
        };
        // A return address can be the start of the next function.
        let pc = frame[2] - u64::from(!roles.is_empty());
        roles.push(object.role);
        is_in_wait |= object.waits_at(pc) && roles.iter().all(|&it| it == Role::Libc);
        let link = registers.link().filter(|_| roles.len() == 1);
        let above = match object.is_musl() {
            true => caller_in_musl(memory, (frame, link), roles.len() == 1),
            false => caller(object, memory, &mut context, (frame, link), pc),
        };
        match above {
            Some(Some(above)) => frame = above,
            Some(None) => return Frames { roles: vec![Role::Locking], is_in_wait: false },
            None => break,
        }
    }
    // Only one frame of musl's begins a thread. Any other above the program's has called it back.
    let is_musl = objects.iter().any(Object::is_musl);
    let callers = roles.iter().rev().skip(1).rev().skip_while(|&&it| it == Role::Libc);
    if is_musl && { callers }.any(|&it| it == Role::Libc) {
        roles = vec![Role::Locking];
    }
    Frames { roles, is_in_wait }
}

/// As `caller`, by following the code. A frame that cannot be followed may be holding anything.
fn caller_in_musl(
    memory: &impl Memory,
    ([sp, fp, pc], link): ([u64; 3], Option<u64>),
    is_running: bool,
) -> Option<Option<[u64; 3]>> {
    let mut code = [0; arch::SIGNAL_RETURN.len()];
    if memory.read(pc, &mut code).is_none() || code == arch::SIGNAL_RETURN {
        return Some(None);
    }
    let mut frame = NativeFrame::new(walk::Registers { pc, sp, fp }, is_running);
    frame.set(NativeFrame::RETURN, link);
    match caller_by_code(memory, &frame) {
        Some(above) => Some(Some([above.registers.sp, above.registers.fp, above.registers.pc])),
        // It gives the result of `main`, or of a thread, to a function that ends it.
        None if !is_running && passes_result_on(memory, pc) => None,
        None => Some(None),
    }
}

pub fn calls_above(memory: &impl Memory, sp: u64) -> Vec<Call> {
    const PIECE: u64 = 4096;
    const DEPTH: u64 = 64 << 10;
    let (start, mut stack) = (sp & !7, Vec::new());
    for end in (start / PIECE + 1..=(start + DEPTH) / PIECE).map(|piece| piece * PIECE) {
        let mut piece = vec![0; (end - start) as usize - stack.len()];
        let Some(()) = memory.read(start + stack.len() as u64, &mut piece) else { break };
        stack.extend(piece);
    }
    census::calls_on(memory, start, &stack)
}

/// It is `None` inside for the frame of a signal.
fn caller(
    object: &Object,
    memory: &impl Memory,
    context: &mut UnwindContext<usize>,
    (frame, link): ([u64; 3], Option<u64>),
    pc: u64,
) -> Option<Option<[u64; 3]>> {
    let (index_at, start, bytes) = object.unwinding.as_ref()?;
    let from = |address: u64| bytes.get(address.checked_sub(*start)? as usize..);
    let bases = BaseAddresses::default().set_eh_frame_hdr(*index_at);
    let index = EhFrameHdr::new(from(*index_at)?, LittleEndian).parse(&bases, 8).ok()?;
    let entries_at = index.eh_frame_ptr().direct().ok()?;
    let (mut entries, bases) =
        (EhFrame::new(from(entries_at)?, LittleEndian), bases.set_eh_frame(entries_at));
    entries.set_vendor(arch::VENDOR);
    let entry = index
        .table()?
        .fde_for_address(&entries, &bases, pc, gimli::EhFrame::cie_from_offset)
        .ok()?;
    if entry.is_signal_trampoline() {
        return Some(None);
    }
    let row = entry.unwind_info_for_address(&entries, &bases, context, pc).ok()?;
    let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() else { return None };
    let sp = frame[UNWOUND.iter().position(|&it| it == register.0)?].wrapping_add_signed(offset);
    let saved = |number: u16| match row.register(Register(number))? {
        RegisterRule::Offset(at) => memory.u64(sp.wrapping_add_signed(at)),
        _ => None,
    };
    Some(Some([
        sp,
        saved(UNWOUND[1]).unwrap_or(frame[1]),
        arch::unsigned(saved(UNWOUND[2]).or(link)?),
    ]))
}

#[cfg(test)]
mod tests {
    use super::Role::{Libc, Locking, Program, ProgramWithAllocator};
    use super::*;

    #[test]
    fn only_the_programs_own_code_and_its_waits_are_safe() {
        let from_main = |frames: &[Role]| [frames, &[Program, Libc, Libc, Program]].concat();
        assert!(judge(&from_main(&[]), false) && judge(&[], false));
        assert!(judge(&from_main(&[Libc, Libc]), true) && !judge(&from_main(&[Libc]), false));
        assert!(
            !judge(&from_main(&[Libc, Locking]), true)
                && !judge(&from_main(&[Program, Locking]), false)
        );
        assert!(!judge(&from_main(&[Program, Libc]), false));
        assert!(!judge(&[Program, Libc, Libc, Libc, Program], false));
        assert!(
            !judge(&[ProgramWithAllocator], false) && judge(&[Libc, ProgramWithAllocator], true)
        );
    }
}
