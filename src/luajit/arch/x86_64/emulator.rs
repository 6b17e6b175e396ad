//! Works out what the next instructions will do to registers and memory, and changes neither.
//!
//! It knows moves, integer arithmetic and jumps. What any other instruction writes becomes unknown.

use iced_x86::{ConditionCode, Decoder, FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::native_frame::{NativeFrame, RBP, RSP};
use crate::luajit::Memory;
use crate::luajit::arch::flow::Flow;
use crate::luajit::memory::Writes;

const LONGEST_INSTRUCTION: usize = 15;

#[derive(Clone, Copy)]
struct Flags {
    carry: bool,
    zero: bool,
    sign: bool,
    overflow: bool,
}

#[derive(Clone)]
pub struct Emulator {
    pub frame: NativeFrame,
    pub writes: Writes,
    /// What was last popped off the stack.
    popped: Option<u64>,
    flags: Option<Flags>,
    /// Whether to go on past an instruction that copies or fills memory, as if it wrote nothing.
    pub(super) skips_copies: bool,
}

impl Emulator {
    /// The decoder allocates its tables at its first use, which must not be in a signal handler.
    pub fn prepare() {
        let _ = Decoder::new(64, &[], 0);
    }

    pub fn new(frame: NativeFrame) -> Self {
        let flags = frame.flags().map(|flags| {
            let [carry, zero, sign, overflow] = [0, 6, 7, 11].map(|bit| flags >> bit & 1 != 0);
            Flags { carry, zero, sign, overflow }
        });
        Self { frame, writes: Writes::default(), popped: None, flags, skips_copies: false }
    }

    pub fn has_jumped_to_popped(&self, flow: &Flow) -> bool {
        matches!(flow, Flow::ComputedJump) && self.popped == Some(self.frame.registers.pc)
    }

    /// Makes the call that `step` has come to.
    pub fn enter(&mut self, target: u64) -> Option<()> {
        self.push(Some(self.frame.registers.pc))?;
        self.frame.registers.pc = target;
        Some(())
    }

    /// `None` if there is no telling how it goes on.
    pub fn step(&mut self, memory: &impl Memory) -> Option<Flow> {
        let pc = self.frame.registers.pc;
        let bytes: [u8; LONGEST_INSTRUCTION] = memory.array(pc)?;
        let it = &Decoder::with_ip(64, &bytes, pc, 0).decode();
        self.frame.registers.pc = it.next_ip();
        let target = it.near_branch_target();
        let (pc, flow) = match it.flow_control() {
            FlowControl::ConditionalBranch => {
                return Some(Flow::Branch { target, is_taken: self.holds(it.condition_code()) });
            }
            FlowControl::Call => {
                return Some(Flow::Call { target: (target != 0).then_some(target) });
            }
            FlowControl::IndirectCall => return Some(Flow::Call { target: None }),
            FlowControl::Next => (it.next_ip(), self.compute(memory, it).map(|()| Flow::Next)?),
            FlowControl::UnconditionalBranch => (target, Flow::Next),
            FlowControl::IndirectBranch => {
                (self.read(memory, it, 0).unwrap_or(0), Flow::ComputedJump)
            }
            FlowControl::Return => (self.pop(memory)?, Flow::Return),
            _ => return None,
        };
        self.frame.registers.pc = pc;
        self.frame.get(RSP).map(|_| flow)
    }

    pub fn pop(&mut self, memory: &impl Memory) -> Option<u64> {
        let sp = self.frame.get(RSP)?;
        self.frame.set(RSP, sp.checked_add(8));
        self.popped = self.load(memory, sp, 8);
        self.popped
    }

    fn push(&mut self, value: Option<u64>) -> Option<()> {
        let sp = self.frame.get(RSP)?.checked_sub(8)?;
        self.frame.set(RSP, Some(sp));
        self.writes.add(sp, 8, value)
    }

    fn compute(&mut self, memory: &impl Memory, it: &Instruction) -> Option<()> {
        use Mnemonic::*;
        let value = match it.mnemonic() {
            // The last does nothing where there is no shadow stack.
            Nop | Endbr64 | Rdsspq => return Some(()),
            Push => return self.push(self.read(memory, it, 0)),
            Leave => {
                self.frame.set(RSP, self.frame.get(RBP));
                let saved = self.pop(memory);
                self.frame.set(RBP, saved);
                return Some(());
            }
            Pop => self.pop(memory),
            Mov | Movzx => self.read(memory, it, 1),
            Movsx | Movsxd => {
                self.read(memory, it, 1).map(|value| signed(value, size(it, 1)) as u64)
            }
            Sete | Setne => self.holds(it.condition_code()).map(u64::from),
            Movsq if it.has_rep_prefix() && self.register(Register::RCX) == Some(0) => {
                return Some(());
            }
            Lea => self.address(it, 1),
            Not => self.read(memory, it, 0).map(|value| !value),
            Add | Sub | Cmp | Neg | And | Test | Or | Xor | Shl | Shr | Sar => {
                let result = self.arithmetic(memory, it);
                self.flags = result.and_then(|(_, flags)| flags);
                if matches!(it.mnemonic(), Cmp | Test) {
                    return Some(());
                }
                result.map(|(value, _)| value)
            }
            _ if it.is_string_instruction() && self.skips_copies => {
                let changed = [Register::RAX, Register::RCX, Register::RSI, Register::RDI];
                changed.into_iter().filter_map(number).for_each(|it| self.frame.set(it, None));
                return Some(());
            }
            _ if it.is_stack_instruction() || it.is_string_instruction() => return None,
            other => {
                self.flags = self.flags.filter(|_| it.rflags_modified() == 0);
                if matches!(other, Xchg | Xadd) {
                    self.write(it, 1, None)?;
                }
                if it.op_count() == 0 {
                    return Some(());
                }
                None
            }
        };
        self.write(it, 0, value)
    }

    fn arithmetic(&self, memory: &impl Memory, it: &Instruction) -> Option<(u64, Option<Flags>)> {
        use Mnemonic::*;
        let size = size(it, 0);
        let operand = |index| self.read(memory, it, index).map(|value| value & mask(size));
        let is_on_itself =
            it.op0_register() != Register::None && it.op0_register() == it.op1_register();
        let (a, b) = match it.mnemonic() {
            Neg => (0, operand(0)?),
            Xor if is_on_itself => (0, 0),
            _ => (operand(0)?, operand(1)?),
        };
        let (signed_a, signed_b) = (i128::from(signed(a, size)), i128::from(signed(b, size)));
        let count = b & if size == 8 { 63 } else { 31 };
        let (value, carry, exact) = match it.mnemonic() {
            Add => (a.wrapping_add(b), b > mask(size) - a, Some(signed_a + signed_b)),
            Sub | Cmp | Neg => (a.wrapping_sub(b), a < b, Some(signed_a - signed_b)),
            And | Test => (a & b, false, None),
            Or => (a | b, false, None),
            Xor => (a ^ b, false, None),
            Shl => return Some((a << count, None)),
            Shr => return Some((a >> count, None)),
            _ => return Some(((signed_a >> count) as u64, None)),
        };
        let result = signed(value, size);
        let overflow = exact.is_some_and(|exact| exact != result.into());
        Some((value, Some(Flags { carry, zero: result == 0, sign: result < 0, overflow })))
    }

    fn holds(&self, condition: ConditionCode) -> Option<bool> {
        let Flags { carry, zero, sign, overflow } = self.flags?;
        Some(match condition {
            ConditionCode::o => overflow,
            ConditionCode::no => !overflow,
            ConditionCode::b => carry,
            ConditionCode::ae => !carry,
            ConditionCode::e => zero,
            ConditionCode::ne => !zero,
            ConditionCode::be => carry || zero,
            ConditionCode::a => !carry && !zero,
            ConditionCode::s => sign,
            ConditionCode::ns => !sign,
            ConditionCode::l => sign != overflow,
            ConditionCode::ge => sign == overflow,
            ConditionCode::le => zero || sign != overflow,
            ConditionCode::g => !zero && sign == overflow,
            _ => return None,
        })
    }

    fn address(&self, it: &Instruction, operand: u32) -> Option<u64> {
        it.virtual_address(operand, 0, |register, _, _| match register {
            Register::DS | Register::SS | Register::CS | Register::ES => Some(0),
            _ => self.register(register),
        })
    }

    fn register(&self, register: Register) -> Option<u64> {
        Some(self.frame.get(number(register)?)? >> shift(register) & mask(register.size()))
    }

    fn load(&self, memory: &impl Memory, address: u64, size: usize) -> Option<u64> {
        let mut bytes = [0; 8];
        self.writes.read(memory, address, bytes.get_mut(..size)?)?;
        Some(u64::from_le_bytes(bytes))
    }

    fn read(&self, memory: &impl Memory, it: &Instruction, operand: u32) -> Option<u64> {
        match it.op_kind(operand) {
            OpKind::Register => self.register(it.op_register(operand)),
            OpKind::Memory => self.load(memory, self.address(it, operand)?, size(it, operand)),
            _ => it.try_immediate(operand).ok(),
        }
    }

    fn write(&mut self, it: &Instruction, operand: u32, value: Option<u64>) -> Option<()> {
        let (register, size) = (it.op_register(operand), size(it, operand));
        if let Some(number) = number(register) {
            // A write of one or two bytes keeps the rest.
            let kept = match size {
                4.. => Some(0),
                _ => self.frame.get(number).map(|old| old & !(mask(size) << shift(register))),
            };
            let new = value.map(|value| (value & mask(size)) << shift(register));
            self.frame.set(number, kept.zip(new).map(|(kept, new)| kept | new));
        } else if it.op_kind(operand) == OpKind::Memory
            && let Some(address) = self.address(it, operand)
        {
            self.writes.add(address, size, value)?;
        }
        Some(())
    }
}

/// The DWARF number of the general register that this is, or is part of.
fn number(register: Register) -> Option<u16> {
    const NUMBERS: [u16; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
    register.is_gpr().then(|| NUMBERS[register.full_register().number()])
}

fn shift(register: Register) -> u32 {
    if (Register::AH..=Register::BH).contains(&register) { 8 } else { 0 }
}

fn size(it: &Instruction, operand: u32) -> usize {
    match it.op_kind(operand) {
        OpKind::Register => it.op_register(operand).size(),
        _ => it.memory_size().size(),
    }
}

fn mask(size: usize) -> u64 {
    u64::MAX >> unused_bits(size)
}

fn signed(value: u64, size: usize) -> i64 {
    (value << unused_bits(size)) as i64 >> unused_bits(size)
}

fn unused_bits(size: usize) -> usize {
    64 - 8 * size.clamp(1, 8)
}
