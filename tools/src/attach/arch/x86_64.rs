use addr2line::gimli::Vendor;
use ljprof_core::luajit::Memory;
use nix::sys::ptrace;
use nix::unistd::Pid;

use crate::sys;

/// In the C library: `syscall; ret`, and the return from a signal handler.
pub const SYSTEM_CALL: &[u8] = b"\x0f\x05\xc3";
pub const SIGNAL_RETURN: &[u8] = b"\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05";

/// `AUDIT_ARCH_X86_64`
pub const SECCOMP_NAME: u32 = 0xc000_003e;

/// The numbers that unwind tables have for the stack pointer, the frame pointer and the return address.
pub const UNWOUND: [u16; 3] = [7, 6, 16];

pub const VENDOR: Vendor = Vendor::Default;

/// Those of the library's system calls that not every machine has.
pub const OWN_CALLS: [(&str, i64); 2] =
    [("poll", libc::SYS_poll), ("readlink", libc::SYS_readlink)];

/// Those that it makes only with musl.
pub const MUSL_CALLS: [(&str, i64); 2] = [("open", libc::SYS_open), ("stat", libc::SYS_stat)];

/// Calls r12 with the four words on the stack, and keeps `errno`, whose address r14 gives. It then
/// sends itself SIGURG, with the result in rbx. If nobody sees that, it goes back to the frame at r13.
pub const CALLER: [&[u8]; 14] = [
    b"\x41\xff\xd6",           // call r14
    b"\x49\x89\xc7",           // mov r15, rax
    b"\x8b\x28",               // mov ebp, [rax]
    b"\x5f\x5e\x5a\x59",       // pop rdi, rsi, rdx and rcx
    b"\x41\xff\xd4",           // call r12
    b"\x41\x89\x2f",           // mov [r15], ebp
    b"\x48\x89\xc3",           // mov rbx, rax
    b"\xb8\xba\0\0\0\x0f\x05", // gettid
    b"\x89\xc7",               // mov edi, eax
    b"\xbe\x17\0\0\0",         // mov esi, SIGURG
    b"\xb8\xc8\0\0\0\x0f\x05", // tkill
    b"\x4c\x89\xec",           // mov rsp, r13
    b"\xb8\x0f\0\0\0",         // mov eax, the number of rt_sigreturn
    b"\x0f\x05",               // syscall
];

/// Where in `CALLER` the signal arrives.
pub const CALL_END: u64 = 42;

const NT_X86_XSTATE: u32 = 0x202;
const RED_ZONE: u64 = 128;
const DIRECTION_FLAG: u64 = 1 << 10;
const NO_CALL: u64 = u64::MAX;
const CARRY_ON: u64 = libc::SYS_restart_syscall as u64;

/// What the kernel leaves as the result of a call that it means to start again.
const RESTARTS: std::ops::RangeInclusive<i64> = -516..=-512;

#[derive(Clone, Copy)]
pub struct Registers {
    all: libc::user_regs_struct,
    /// The call that the thread had made, where the kernel now shows only that it carries one on.
    carried_on: Option<u64>,
}

impl Registers {
    fn new(all: libc::user_regs_struct) -> Self {
        Self { all, carried_on: None }
    }

    /// With what an earlier stop of the same thread tells of its call.
    pub fn after(self, earlier: &Self) -> Self {
        let place = |it: &Self| [it.all.rip, it.all.rsp, it.all.rdi, it.all.rsi, it.all.rdx];
        let call = earlier.carried_on.or(earlier.wait().map(|(call, _)| call as u64));
        let is_same = self.all.orig_rax == CARRY_ON && place(&self) == place(earlier);
        Self { carried_on: call.filter(|&call| is_same && call != CARRY_ON), ..self }
    }

    pub fn of(thread: u32) -> nix::Result<Self> {
        ptrace::getregs(Pid::from_raw(thread as i32)).map(Self::new)
    }

    pub fn give_to(self, thread: u32) -> nix::Result<()> {
        ptrace::setregs(Pid::from_raw(thread as i32), self.all)
    }

    pub fn pc(&self) -> u64 {
        self.all.rip
    }

    pub fn sp(&self) -> u64 {
        self.all.rsp
    }

    pub fn fp(&self) -> u64 {
        self.all.rbp
    }

    /// The return address, if a register can hold it.
    pub fn link(&self) -> Option<u64> {
        None
    }

    /// The system call in which it was waiting, and that call's second argument.
    pub fn wait(&self) -> Option<(i64, u64)> {
        let (call, result) =
            (self.carried_on.unwrap_or(self.all.orig_rax) as i64, self.all.rax as i64);
        (call >= 0 && (result == -i64::from(libc::EINTR) || RESTARTS.contains(&result)))
            .then_some((call, self.all.rsi))
    }

    /// `code` is `SYSTEM_CALL`, and returns into the frame.
    pub fn for_system_call(
        self,
        [code, _signal_return]: [u64; 2],
        frame: u64,
        number: i64,
        [rdi, rsi, rdx, r10, r8, r9]: [u64; 6],
    ) -> Self {
        Self::new(libc::user_regs_struct {
            rip: code,
            rsp: frame,
            rax: number as u64,
            orig_rax: NO_CALL,
            rdi,
            rsi,
            rdx,
            r10,
            r8,
            r9,
            ..self.all
        })
    }

    pub fn system_call_result(&self) -> i64 {
        self.all.rax as i64
    }

    /// `code` is `CALLER`.
    pub fn for_call(self, code: u64, frame: u64, stack: u64, [function, errno]: [u64; 2]) -> Self {
        let eflags = self.all.eflags & !DIRECTION_FLAG;
        Self::new(libc::user_regs_struct {
            rip: code,
            rsp: stack,
            r12: function,
            r13: frame + 8,
            r14: errno,
            orig_rax: NO_CALL,
            eflags,
            ..self.all
        })
    }

    pub fn call_result(&self) -> u64 {
        self.all.rbx
    }

    /// What the kernel would put on the stack for a signal, and where. A return into it puts back
    /// all of these, whether or not we are still there.
    pub fn signal_frame(
        &self,
        memory: &impl Memory,
        vectors: &[u8],
        mask: u64,
        signal_return: u64,
    ) -> Option<(u64, Vec<u8>)> {
        const FLAGS: u64 = 7;
        /// The kernel refuses these for an alternate stack, and so leaves that as it is.
        const NO_STACK: [u64; 3] = [0, 0xff, 0];
        const CONTEXT_BYTES: usize = 320;
        let (mut r, vectors) = (self.all, as_in_frame(vectors));
        if self.wait().is_some() && RESTARTS.contains(&(r.rax as i64)) {
            // That return makes the kernel forget a call that it is carrying on, so it is made anew.
            let code = memory.array(r.rip - 7).filter(|_| r.orig_rax == CARRY_ON);
            let call = if let Some([0xb8, low, high, 0, 0]) = code {
                u16::from_le_bytes([low, high]).into()
            } else {
                self.carried_on.unwrap_or(r.orig_rax)
            };
            (r.rax, r.rip) = (call, r.rip - 2);
        }
        let vectors_at = r.rsp.wrapping_sub(RED_ZONE + vectors.len() as u64) & !63;
        let words = [
            &[signal_return, FLAGS, 0][..],
            &NO_STACK,
            &[r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rdi, r.rsi, r.rbp, r.rbx],
            &[
                r.rdx,
                r.rax,
                r.rcx,
                r.rsp,
                r.rip,
                r.eflags,
                r.cs | r.ss << 48,
                0,
                0,
                0,
                0,
                vectors_at,
            ],
            &[0; 8],
            &[mask],
        ];
        let mut bytes: Vec<u8> =
            words.concat().iter().flat_map(|word| word.to_le_bytes()).collect();
        bytes.resize(CONTEXT_BYTES, 0);
        bytes.extend(vectors);
        Some((vectors_at.wrapping_sub(CONTEXT_BYTES as u64), bytes))
    }
}

/// A return address without its signature.
pub fn unsigned(address: u64) -> u64 {
    address
}

/// What the caller's frame would be, in the order of `UNWOUND`, for each size of the interpreter's.
pub fn above_interpreter(memory: &impl Memory, frame: u64) -> impl Iterator<Item = [u64; 3]> {
    [80, 96].into_iter().filter_map(move |size| {
        Some([frame + size, memory.u64(frame + size - 16)?, memory.u64(frame + size - 8)?])
    })
}

/// Sets a thread's vector and floating-point registers, or with no `new` gives them.
pub fn vectors(thread: u32, new: Option<&[u8]>) -> nix::Result<Vec<u8>> {
    sys::tracee_registers(thread, NT_X86_XSTATE, new)
}

/// Without its two marks, the kernel would restore only the oldest registers.
fn as_in_frame(vectors: &[u8]) -> Vec<u8> {
    const MARKS: [u32; 2] = [0x4650_5853, 0x4650_5845];
    const DESCRIPTION: usize = 464;
    const IN_USE: usize = 512;
    // A thread has room for AMX's tiles only once it has used them.
    const TILES: u64 = 1 << 18;
    const BEFORE_TILES: usize = 2816;
    let word = |at: usize| {
        vectors.get(at..).and_then(|it| it.first_chunk()).map_or(0, |&it| u64::from_le_bytes(it))
    };
    let lacks_tiles = word(DESCRIPTION) & TILES != 0 && word(IN_USE) & TILES == 0;
    let (size, features) = if lacks_tiles {
        (BEFORE_TILES, word(DESCRIPTION) & !TILES)
    } else {
        (vectors.len(), word(DESCRIPTION))
    };
    let mut bytes = [&vectors[..size], &MARKS[1].to_le_bytes()].concat();
    let description =
        [MARKS[0], size as u32 + 4, features as u32, (features >> 32) as u32, size as u32];
    bytes.splice(DESCRIPTION..DESCRIPTION + 20, description.into_iter().flat_map(u32::to_le_bytes));
    bytes
}
