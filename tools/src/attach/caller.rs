//! Has a stopped thread make calls for us, on a stack of their own.
//!
//! Before anything else changes, a signal frame on the thread's stack holds all of its state, and
//! whatever it is given to do ends by returning into that. So it needs no help from us to get back.

use anyhow::{Context, Result, bail, ensure};
use libc::{SIGBUS, SIGPROF, SIGSEGV, SIGURG};
use ljprof_core::luajit::Memory;
use ljprof_core::notes::CODE_IS_SEALED;
use nix::errno::Errno;

use super::arch::{self, Registers};
use super::objects::Libc;
use super::tracee::{Stop, Tracee};
use crate::heap::Remote;
use crate::sys;

const ENDED: &str = "it has ended";

/// The room begins with the code, goes on with the data, and ends with the stack.
const CODE_BYTES: u64 = 64 << 10;
const DATA_BYTES: u64 = 1 << 20;
const ROOM_BYTES: u64 = 4 << 20;

const fn bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

pub struct Caller<'a> {
    tracee: &'a Tracee,
    libc: &'a Libc,
    pub memory: Remote,
    registers: Registers,
    vectors: Vec<u8>,
    mask: u64,
    frame: u64,
    room: u64,
    used: u64,
    /// Whether it has been let go, and has not stopped again.
    is_away: bool,
}

impl<'a> Caller<'a> {
    /// `None` if its stack has no room for the frame.
    pub fn new(tracee: &'a Tracee, registers: Registers, libc: &'a Libc) -> Result<Option<Self>> {
        let (vectors, mask) = (arch::vectors(tracee.id, None)?, sys::tracee_mask(tracee.id, None)?);
        let memory = Remote::of(tracee.id);
        let (frame, bytes) = (registers.signal_frame(&memory, &vectors, mask, libc.signal_return))
            .context("its vector registers are too large")?;
        ensure!(libc.is_in(&memory), "it has begun another program");
        if memory.write(frame, &bytes).is_none() {
            return Ok(None);
        }
        let mut caller = Self {
            tracee,
            libc,
            memory,
            registers,
            vectors,
            mask,
            frame,
            room: 0,
            used: 0,
            is_away: false,
        };
        let (access, kind) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        caller.room = caller
            .system_call(libc::SYS_mmap, [0, ROOM_BYTES, access as u64, kind as u64, u64::MAX, 0])
            .context("it gets no memory")?;
        caller.memory.write(caller.room, &arch::CALLER.concat()).context(ENDED)?;
        let access = (libc::PROT_READ | libc::PROT_EXEC) as u64;
        caller
            .system_call(libc::SYS_mprotect, [caller.room, CODE_BYTES, access, 0, 0, 0])
            .context(CODE_IS_SEALED)?;
        Ok(Some(caller))
    }

    /// Gives the address of a copy, which a NUL follows.
    pub fn put(&mut self, bytes: &[u8]) -> Result<u64> {
        let address = self.room + CODE_BYTES + self.used;
        self.used += (bytes.len() as u64 + 1).next_multiple_of(8);
        ensure!(self.used <= DATA_BYTES, "it has too many threads or VMs");
        self.memory.write(address, bytes).map(|()| address).context(ENDED)
    }

    pub fn text(&self, address: u64) -> Vec<u8> {
        (address..)
            .map_while(|at| self.memory.u8(at).filter(|&byte| byte != 0))
            .take(1024)
            .collect()
    }

    fn start(&mut self, registers: Registers, to_call: bool) -> Result<()> {
        registers.give_to(self.tracee.id)?;
        // The library asks about these three, and is to find them as the host has them.
        let own =
            sys::tracee_mask(self.tracee.id, None)? & (bit(SIGPROF) | bit(SIGSEGV) | bit(SIGBUS));
        sys::tracee_mask(
            self.tracee.id,
            Some(own | !(bit(SIGPROF) | bit(SIGSEGV) | bit(SIGBUS) | bit(SIGURG))),
        )?;
        self.is_away = true;
        Ok(sys::resume_tracee(self.tracee.id, to_call, 0)?)
    }

    pub fn system_call(&mut self, number: i64, arguments: [u64; 6]) -> Result<u64> {
        let (code, frame) = ([self.libc.system_call, self.libc.signal_return], self.frame);
        self.start(self.registers.for_system_call(code, frame, number, arguments), true)?;
        // It stops as the call begins, and as it ends. A handler's own calls are elsewhere.
        let mut stops = 0;
        let end = self.tracee.wait_for(true, |stop, at| {
            stops += u32::from(stop == Stop::SystemCall && at.sp() == frame);
            stops == 2
        })?;
        self.is_away = false;
        match end.context(ENDED)?.system_call_result() {
            error @ -4095..0 => bail!(Errno::from_raw(-error as i32)),
            result => Ok(result as u64),
        }
    }

    pub fn call(&mut self, function: u64, arguments: [u64; 3]) -> Result<u64> {
        let (code, stack) = (self.room, self.room + ROOM_BYTES - 64);
        self.memory.write(stack, arguments.map(u64::to_le_bytes).as_flattened()).context(ENDED)?;
        self.start(
            self.registers.for_call(code, self.frame, stack, [function, self.libc.errno]),
            false,
        )?;
        let end = self.tracee.wait_for(false, |stop, at| {
            stop == Stop::Signal(SIGURG) && at.pc() == code + arch::CALL_END
        })?;
        self.is_away = false;
        Ok(end.context(ENDED)?.call_result())
    }

    fn put_back(&mut self) -> Result<()> {
        if self.room != 0 {
            self.system_call(libc::SYS_munmap, [self.room, ROOM_BYTES, 0, 0, 0, 0])?;
        }
        // Only from such a stop does the kernel start an interrupted call again, as it would have.
        self.tracee.interrupt()?;
        sys::resume_tracee(self.tracee.id, false, 0)?;
        self.tracee.wait_for_interrupt()?;
        // The library keeps SIGPROF open on a thread that it samples.
        let profiling = sys::tracee_mask(self.tracee.id, None)? & bit(SIGPROF);
        sys::tracee_mask(self.tracee.id, Some(self.mask & (profiling | !bit(SIGPROF))))?;
        arch::vectors(self.tracee.id, Some(&self.vectors))?;
        Ok(self.registers.give_to(self.tracee.id)?)
    }
}

impl Drop for Caller<'_> {
    fn drop(&mut self) {
        // One that is away comes back by itself.
        if !self.is_away {
            let _ = self.put_back();
        }
    }
}
