use ljprof_core::arch::aarch64::{Branch, Instruction};

use crate::sys::patch::Patcher;

/// `lj_vm_cpcall` has no public symbol, but `lua_cpcall` calls it, and it opens by making room for
/// the interpreter's frame.
pub fn find_protected_call(patcher: &Patcher, lua_cpcall: u64) -> Option<u64> {
    const MAKE_ROOM: Instruction = Instruction(0xd103_43ff);
    let instructions = |entry| Instruction::each(patcher.code_at(entry), entry);
    let mut targets =
        instructions(lua_cpcall).take(48).filter_map(|(address, it)| match it.branch()? {
            Branch::Call(distance) | Branch::Jump(distance) => {
                Some(address.wrapping_add_signed(distance))
            }
            _ => None,
        });
    targets.find(|&target| instructions(target).take(2).any(|it| it.1 == MAKE_ROOM))
}
