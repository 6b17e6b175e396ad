use addr2line::gimli::Vendor;
use ljprof_core::luajit::Memory;
use ljprof_core::luajit::arch::NativeFrame;
use nix::sys::ptrace;
use nix::unistd::Pid;

use crate::sys;

/// In the C library, `svc 0; ret`, and in the vDSO, the return from a signal handler.
pub const SYSTEM_CALL: &[u8] = b"\x01\x00\x00\xd4\xc0\x03\x5f\xd6";
pub const SIGNAL_RETURN: &[u8] = b"\x68\x11\x80\xd2\x01\x00\x00\xd4";
/// `AUDIT_ARCH_AARCH64`
pub const SECCOMP_NAME: u32 = 0xc000_00b7;
/// The numbers that unwind tables have for the stack pointer, the frame pointer and the return address.
pub const UNWOUND: [u16; 3] = [31, 29, 30];
pub const VENDOR: Vendor = Vendor::AArch64;

/// Those of the library's system calls that not every machine has.
pub const OWN_CALLS: [(&str, i64); 2] =
    [("ppoll", libc::SYS_ppoll), ("readlinkat", libc::SYS_readlinkat)];

/// Those that it makes only with musl.
pub const MUSL_CALLS: [(&str, i64); 0] = [];

const SVC: u32 = 0xd400_0001;

/// Calls x19 with the four words on the stack, and keeps `errno`, whose address x21 gives. It then
/// sends itself SIGURG, with the result in x24. If nobody sees that, it goes back to the frame at x20.
pub const CALLER: [[u8; 4]; 16] = [
    u32::to_le_bytes(0xd63f_02a0), // blr x21
    u32::to_le_bytes(0xaa00_03f6), // mov x22, x0
    u32::to_le_bytes(0xb940_0017), // ldr w23, [x0]
    u32::to_le_bytes(0xa940_07e0), // ldp x0, x1, [sp]
    u32::to_le_bytes(0xa941_0fe2), // ldp x2, x3, [sp, 16]
    u32::to_le_bytes(0xd63f_0260), // blr x19
    u32::to_le_bytes(0xb900_02d7), // str w23, [x22]
    u32::to_le_bytes(0xaa00_03f8), // mov x24, x0
    u32::to_le_bytes(0xd280_1648), // mov x8, the number of gettid
    u32::to_le_bytes(SVC),
    u32::to_le_bytes(0xd280_02e1), // mov x1, SIGURG
    u32::to_le_bytes(0xd280_1048), // mov x8, the number of tkill
    u32::to_le_bytes(SVC),
    u32::to_le_bytes(0x9100_029f), // mov sp, x20
    u32::to_le_bytes(0xd280_1168), // mov x8, the number of rt_sigreturn
    u32::to_le_bytes(SVC),
];
/// Where in `CALLER` the signal arrives.
pub const CALL_END: u64 = 52;

/// The kernel has already taken a thread back to such a call, so only its number tells that the
/// thread was waiting, and not about to make it.
const WAITS: [i64; 21] = [
    libc::SYS_accept,
    libc::SYS_accept4,
    libc::SYS_clock_nanosleep,
    libc::SYS_connect,
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
    libc::SYS_flock,
    libc::SYS_futex,
    libc::SYS_io_uring_enter,
    libc::SYS_nanosleep,
    libc::SYS_ppoll,
    libc::SYS_pselect6,
    libc::SYS_read,
    libc::SYS_readv,
    libc::SYS_recvfrom,
    libc::SYS_recvmsg,
    libc::SYS_restart_syscall,
    libc::SYS_rt_sigsuspend,
    libc::SYS_rt_sigtimedwait,
    libc::SYS_wait4,
    libc::SYS_waitid,
];
/// What kind of branch has led to the next instruction, which would have to be a landing.
const BRANCH_TYPE: u64 = 3 << 10;
const NT_PRFPREG: u32 = 2;
const NT_ARM_SVE: u32 = 0x405;
const FIXED_VECTOR_BYTES: usize = 32 * 16;

#[derive(Clone, Copy)]
pub struct Registers {
    all: libc::user_regs_struct,
    is_in_call: bool,
}

impl Registers {
    pub fn of(thread: u32) -> nix::Result<Self> {
        let thread = Pid::from_raw(thread as i32);
        let all = ptrace::getregs(thread)?;
        let is_call =
            |address: u64| ptrace::read(thread, address as _).is_ok_and(|word| word as u32 == SVC);
        let is_interrupted = all.regs[0] as i64 == -i64::from(libc::EINTR);
        Ok(Self {
            all,
            is_in_call: is_call(all.pc) || is_interrupted && is_call(all.pc.wrapping_sub(4)),
        })
    }

    /// An earlier stop of the same thread tells no more of its call.
    pub fn after(self, _earlier: &Self) -> Self {
        self
    }

    pub fn give_to(self, thread: u32) -> nix::Result<()> {
        ptrace::setregs(Pid::from_raw(thread as i32), self.all)
    }

    pub fn pc(&self) -> u64 {
        self.all.pc
    }

    pub fn sp(&self) -> u64 {
        self.all.sp
    }

    pub fn fp(&self) -> u64 {
        self.all.regs[29]
    }

    /// The return address, if its function has left that in the link register.
    pub fn link(&self) -> Option<u64> {
        Some(self.all.regs[30])
    }

    /// The system call in which it was waiting, and that call's second argument.
    pub fn wait(&self) -> Option<(i64, u64)> {
        let call = self.all.regs[8] as i64;
        (self.is_in_call && WAITS.contains(&call)).then_some((call, self.all.regs[1]))
    }

    /// `code` is `SYSTEM_CALL`, and returns into the frame.
    pub fn for_system_call(
        mut self,
        [code, signal_return]: [u64; 2],
        frame: u64,
        number: i64,
        arguments: [u64; 6],
    ) -> Self {
        self.all.regs[..6].copy_from_slice(&arguments);
        (self.all.regs[8], self.all.regs[30]) = (number as u64, signal_return);
        self.going_to(code, frame)
    }

    pub fn system_call_result(&self) -> i64 {
        self.all.regs[0] as i64
    }

    /// `code` is `CALLER`.
    pub fn for_call(
        mut self,
        code: u64,
        frame: u64,
        stack: u64,
        [function, errno]: [u64; 2],
    ) -> Self {
        self.all.regs[19..22].copy_from_slice(&[function, frame, errno]);
        self.going_to(code, stack)
    }

    fn going_to(mut self, pc: u64, sp: u64) -> Self {
        (self.all.pc, self.all.sp, self.all.pstate) = (pc, sp, self.all.pstate & !BRANCH_TYPE);
        self
    }

    pub fn call_result(&self) -> u64 {
        self.all.regs[24]
    }

    /// What the kernel would put on the stack for a signal, and where. A return into it puts back
    /// all of these, whether or not we are still there.
    pub fn signal_frame(
        &self,
        _: &impl Memory,
        vectors: &[u8],
        mask: u64,
        _signal_return: u64,
    ) -> Option<(u64, Vec<u8>)> {
        /// The kernel refuses these for an alternate stack, and so leaves that as it is.
        const NO_STACK: [u64; 3] = [0, 0xff, 0];
        const RECORDS_BYTES: usize = 4096;
        let (r, records) = (&self.all, as_in_frame(vectors)?);
        let words =
            [&[0; 18][..], &NO_STACK, &[mask], &[0; 17], &r.regs, &[r.sp, r.pc, r.pstate, 0]];
        let mut bytes: Vec<u8> =
            words.concat().iter().flat_map(|word| word.to_le_bytes()).collect();
        let end = bytes.len() + RECORDS_BYTES;
        bytes.extend(Some(records).filter(|it| it.len() + 16 <= RECORDS_BYTES)?);
        bytes.resize(end, 0);
        Some((r.sp.wrapping_sub(bytes.len() as u64) & !15, bytes))
    }
}

/// A return address without its signature.
pub fn unsigned(address: u64) -> u64 {
    NativeFrame::unsigned(address)
}

/// What the caller's frame would be, in the order of `UNWOUND`.
pub fn above_interpreter(memory: &impl Memory, frame: u64) -> impl Iterator<Item = [u64; 3]> {
    let sp = frame + 208;
    memory.u64(sp - 16).zip(memory.u64(sp - 8)).map(|(fp, pc)| [sp, fp, unsigned(pc)]).into_iter()
}

/// Sets a thread's vector registers, or with no `new` gives them. The scalable ones are among
/// them only while they are in use.
pub fn vectors(thread: u32, new: Option<&[u8]>) -> nix::Result<Vec<u8>> {
    let is_scalable = |bytes: &[u8]| bytes.len() > FIXED_VECTOR_BYTES + 16 && bytes[12] & 1 != 0;
    match new {
        Some(new) => sys::tracee_registers(
            thread,
            if is_scalable(new) { NT_ARM_SVE } else { NT_PRFPREG },
            Some(new),
        ),
        None => match sys::tracee_registers(thread, NT_ARM_SVE, None) {
            Ok(bytes) if is_scalable(&bytes) => Ok(bytes),
            _ => sys::tracee_registers(thread, NT_PRFPREG, None),
        },
    }
}

/// Each record has its kind and its size. That of the fixed vectors is always there.
fn as_in_frame(vectors: &[u8]) -> Option<Vec<u8>> {
    let record = |kind: u32, parts: &[&[u8]]| {
        let size = (8 + parts.concat().len()).next_multiple_of(16);
        let mut bytes =
            [&kind.to_le_bytes()[..], &(size as u32).to_le_bytes(), &parts.concat()].concat();
        bytes.resize(size, 0);
        bytes
    };
    let fixed = |status: &[u8], registers: &[u8]| record(0x4650_8001, &[status, registers]);
    if vectors.len() <= FIXED_VECTOR_BYTES + 16 {
        return Some(fixed(
            vectors.get(FIXED_VECTOR_BYTES..)?.get(..8)?,
            &vectors[..FIXED_VECTOR_BYTES],
        ));
    }
    // After a header, which gives their length: 32 vectors, 17 predicates, and the status.
    let length = usize::from(u16::from_le_bytes([vectors[8], vectors[9]]));
    let scalable = vectors.get(16..16 + 32 * length + 17 * length / 8)?;
    let status = vectors.get((16 + scalable.len()).next_multiple_of(16)..)?.get(..8)?;
    let low_parts: Vec<_> =
        scalable.chunks(length).take(32).flat_map(|it| &it[..16]).copied().collect();
    Some(
        [fixed(status, &low_parts), record(0x5356_4501, &[&vectors[8..10], &[0; 6], scalable])]
            .concat(),
    )
}
