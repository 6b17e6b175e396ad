use iced_x86::Register::{R14, R15, RBP, RBX};
use iced_x86::{Decoder, FlowControl, Mnemonic};

use crate::sys::patch::Patcher;

/// `lj_vm_cpcall` has no public symbol, but `lua_cpcall` calls it, and it opens by saving
/// registers as only the interpreter does.
pub fn find_protected_call(patcher: &Patcher, lua_cpcall: u64) -> Option<u64> {
    let instructions = |entry| Decoder::with_ip(64, patcher.code_at(entry), entry, 0).into_iter();
    let calls = instructions(lua_cpcall).take(48).filter(|i| {
        matches!(i.flow_control(), FlowControl::Call | FlowControl::UnconditionalBranch)
    });
    calls.map(|call| call.near_branch_target()).find(|&target| {
        let pushes = instructions(target).filter(|i| i.mnemonic() != Mnemonic::Endbr64);
        pushes.take(4).map(|push| push.op0_register()).eq([RBP, RBX, R15, R14])
    })
}
