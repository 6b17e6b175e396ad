//! Finds where a running function can be patched: at instructions so long that a jump replaces
//! only one, which no thread can be in the middle of. What the function has done before such an
//! instruction must be possible to undo.

use std::collections::BTreeMap;

use iced_x86::{
    Code, Decoder, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, Register,
};

use super::code::JUMP_SIZE;

const ARGUMENTS: [Register; 3] = [Register::RDI, Register::RSI, Register::RDX];
const PRESERVED: [Register; 6] =
    [Register::RBX, Register::RBP, Register::R12, Register::R13, Register::R14, Register::R15];
const MOST_STEPS: usize = 48;
/// A store is atomic only within one.
pub const CACHE_LINE: u64 = 64;

/// The instructions from a function's entry to its sites, by address.
pub struct Prologue(pub BTreeMap<u64, Step>);

pub struct Step {
    pub instruction: Instruction,
    pub is_site: bool,
    pub before: State,
}

#[derive(Clone, PartialEq)]
pub struct State {
    /// For each register that has a value which the caller gave, the one that it was given in.
    holds: BTreeMap<Register, Register>,
    /// Run from the last, these lead back to the entry. Each has the address at which the function
    /// itself has the same stack.
    pub undo: Vec<(Instruction, u64)>,
}

fn is_write(access: OpAccess) -> bool {
    !matches!(access, OpAccess::None | OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess)
}

fn writes_memory(instruction: &Instruction) -> bool {
    InstructionInfoFactory::new()
        .info(instruction)
        .used_memory()
        .iter()
        .any(|it| is_write(it.access()))
}

/// Where it can go next, but for a call's target.
fn successors(instruction: &Instruction) -> impl Iterator<Item = u64> + use<> {
    let flow = instruction.flow_control();
    let branches =
        matches!(flow, FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch);
    let goes_on = matches!(
        flow,
        FlowControl::Next
            | FlowControl::ConditionalBranch
            | FlowControl::Call
            | FlowControl::IndirectCall
    );
    [branches.then(|| instruction.near_branch_target()), goes_on.then(|| instruction.next_ip())]
        .into_iter()
        .flatten()
}

impl State {
    /// `None` if the instruction cannot be undone.
    fn after(mut self, instruction: &Instruction) -> Option<Self> {
        let (target, place) = (instruction.op0_register(), instruction.next_ip());
        let release =
            |bytes: u64| Instruction::with2(Code::Add_rm64_imm32, Register::RSP, bytes as i32).ok();
        let step = match instruction.code() {
            Code::Push_r64
                if PRESERVED.contains(&target) && self.holds.get(&target) == Some(&target) =>
            {
                self.holds.remove(&target);
                Instruction::with1(Code::Pop_r64, target).ok()?
            }
            Code::Push_r64 => release(8)?,
            Code::Sub_rm64_imm8 | Code::Sub_rm64_imm32 if target == Register::RSP => {
                release(instruction.immediate(1))?
            }
            _ => return self.after_plain(instruction),
        };
        self.undo.push((step, place));
        Some(self)
    }

    fn after_plain(mut self, instruction: &Instruction) -> Option<Self> {
        let is_branch = instruction.is_jcc_short_or_near() || instruction.is_jmp_short_or_near();
        let is_plain = is_branch || instruction.flow_control() == FlowControl::Next;
        (is_plain && !writes_memory(instruction)).then_some(())?;
        let is_copy = matches!(instruction.code(), Code::Mov_r64_rm64 | Code::Mov_rm64_r64);
        let copied = self.holds.get(&instruction.op1_register()).copied().filter(|_| is_copy);
        let mut factory = InstructionInfoFactory::new();
        for used in
            factory.info(instruction).used_registers().iter().filter(|it| is_write(it.access()))
        {
            let register = used.register().full_register();
            (register != Register::RSP).then_some(())?;
            if let Some(lost) = self.holds.remove(&register) {
                let other = self.holds.iter().find(|&(_, &held)| held == lost)?.0;
                let restore = Instruction::with2(Code::Mov_r64_rm64, register, *other).ok()?;
                self.undo.push((restore, instruction.next_ip()));
            }
        }
        self.holds.extend(copied.map(|value| (instruction.op0_register(), value)));
        Some(self)
    }
}

impl Prologue {
    /// `code` is the whole function, which takes `arity` words.
    pub fn find(code: &[u8], entry: u64, arity: usize) -> Option<Self> {
        let from = |address: u64| {
            let rest = code.get(address.wrapping_sub(entry) as usize..).unwrap_or_default();
            Decoder::with_ip(64, rest, address, 0).into_iter()
        };
        // What returns with no store and no call has neither made nor freed anything.
        let is_idle = |address| {
            let mut rest = from(address)
                .skip_while(|it| it.flow_control() == FlowControl::Next && !writes_memory(it));
            rest.next().is_some_and(|it| it.flow_control() == FlowControl::Return)
        };
        let given = ARGUMENTS.into_iter().take(arity).chain(PRESERVED).map(|it| (it, it));
        let mut open = vec![(entry, State { holds: given.collect(), undo: Vec::new() })];
        let mut steps = BTreeMap::<u64, Step>::new();
        while let Some((address, before)) = open.pop() {
            if let Some(known) = steps.get(&address) {
                (known.before == before).then_some(())?;
            } else if !is_idle(address) {
                let instruction = from(address)
                    .next()
                    .filter(|it| !it.is_invalid() && steps.len() < MOST_STEPS)?;
                let is_site = instruction.len() >= JUMP_SIZE
                    && address % CACHE_LINE + JUMP_SIZE as u64 <= CACHE_LINE
                    && instruction.flow_control() != FlowControl::IndirectCall;
                if !is_site {
                    let after = before.clone().after(&instruction)?;
                    open.extend(successors(&instruction).map(|next| (next, after.clone())));
                }
                steps.insert(address, Step { instruction, is_site, before });
            }
        }
        // The rest of the function must not lead back into it, with other values in the registers.
        let is_rest =
            |it: &Instruction| !steps.contains_key(&it.ip()) && it.mnemonic() != Mnemonic::Nop;
        let leads_back = from(entry)
            .filter(is_rest)
            .flat_map(|it| successors(&it))
            .any(|to| to != entry && steps.contains_key(&to));
        (!leads_back && !steps.is_empty()).then_some(Self(steps))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOAD: &[u8] = &[0x48, 0x8b, 0x05, 0, 0, 0, 0];
    const STORE: &[u8] = &[0x48, 0x89, 0x07];
    const RETURN: &[u8] = &[0xc3];

    /// The offset of each site, and how many instructions undo what comes before it.
    fn sites(entry: u64, parts: &[&[u8]]) -> Option<Vec<(u64, usize)>> {
        let steps = Prologue::find(&parts.concat(), entry, 2)?.0;
        let sites = steps.iter().filter(|(_, step)| step.is_site);
        Some(sites.map(|(address, step)| (address - entry, step.before.undo.len())).collect())
    }

    #[test]
    fn pushes_and_swapped_arguments_are_undone() {
        // push rbx; mov rbx, rdi; mov rdi, rsi
        let swap: &[u8] = &[0x53, 0x48, 0x89, 0xfb, 0x48, 0x89, 0xf7];
        assert_eq!(sites(0x1000, &[swap, LOAD, STORE, RETURN]), Some(vec![(7, 2)]));
    }

    #[test]
    fn each_branch_that_does_anything_gets_a_site() {
        // test rdi, rdi; je +11
        let branch: &[u8] = &[0x48, 0x85, 0xff, 0x74, 11];
        assert_eq!(sites(0x1000, &[branch, LOAD, STORE, RETURN, RETURN]), Some(vec![(5, 0)]));
        let both = [branch, LOAD, STORE, RETURN, LOAD, STORE, RETURN];
        assert_eq!(sites(0x1000, &both), Some(vec![(5, 0), (16, 0)]));
    }

    #[test]
    fn a_site_lies_within_one_cache_line() {
        assert_eq!(sites(0x103d, &[LOAD, LOAD, STORE, RETURN]), Some(vec![(7, 0)]));
    }

    #[test]
    fn what_cannot_be_undone_is_refused() {
        let (lose_argument, lose_preserved): (&[u8], &[u8]) = (&[0x31, 0xf6], &[0x31, 0xdb]);
        for first in [STORE, lose_argument, lose_preserved] {
            assert_eq!(sites(0x1000, &[first, LOAD, STORE, RETURN]), None);
        }
        let back_to_the_load: &[u8] = &[0x75, 0xf4];
        assert_eq!(sites(0x1000, &[&[0x53], LOAD, STORE, back_to_the_load, RETURN]), None);
    }
}
