//! The memory of another process, and the VMs in it.

use std::fs;
use std::io::{ErrorKind, IoSlice, IoSliceMut};
use std::ops::Range;

use anyhow::Result;
use ljprof_core::event::VmId;
use ljprof_core::luajit::Memory;
use ljprof_core::luajit::census::Place;
use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::unistd::Pid;

use super::copied::find_vms;
use super::stopped::explain_refusal;
use crate::control::process::Process;

#[derive(Debug)]
pub struct NoVm;

impl std::fmt::Display for NoVm {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("it has no VM of LuaJIT 2.1")
    }
}

impl std::error::Error for NoVm {}

/// By the id of one of its threads.
pub struct Remote(Pid);

impl Remote {
    pub fn of(thread: u32) -> Self {
        Self(Pid::from_raw(thread as i32))
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Option<()> {
        let target = RemoteIoVec { base: address as usize, len: bytes.len() };
        (process_vm_writev(self.0, &[IoSlice::new(bytes)], &[target]) == Ok(bytes.len()))
            .then_some(())
    }

    fn copy(&self, address: u64, into: &mut [u8]) -> nix::Result<usize> {
        let source = RemoteIoVec { base: address as usize, len: into.len() };
        process_vm_readv(self.0, &mut [IoSliceMut::new(into)], &[source])
    }
}

impl Memory for Remote {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        (self.copy(address, into) == Ok(into.len())).then_some(())
    }
}

pub struct Search {
    pub memory: Remote,
    left_out: Vec<Range<u64>>,
}

impl Search {
    pub fn new(process: &Process) -> Result<Self> {
        let thread = process.live_thread();
        let memory = Remote::of(thread);
        let maps = match fs::read(format!("/proc/{thread}/smaps")) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                return Err(explain_refusal(process));
            }
            _ if memory.copy(0, &mut [0]) == Err(Errno::EPERM) => {
                return Err(explain_refusal(process));
            }
            maps => maps?,
        };
        Ok(Self { memory, left_out: undumped_regions(&String::from_utf8_lossy(&maps)) })
    }

    /// Where an allocator's blocks can be just now.
    pub fn regions(&self) -> Vec<Range<u64>> {
        let maps = fs::read(format!("/proc/{}/maps", self.memory.0)).unwrap_or_default();
        String::from_utf8_lossy(&maps)
            .lines()
            .filter_map(region)
            .filter(|it| !self.left_out.contains(it))
            .collect()
    }

    /// It can take long, and needs no stop.
    pub fn vms(&self) -> Vec<(VmId, Place)> {
        find_vms(&self.memory, self.regions().into_iter())
    }
}

/// Tarantool keeps its tuples out of core files, which also shows that no VM is among them.
fn undumped_regions(smaps: &str) -> Vec<Range<u64>> {
    let (mut regions, mut current) = (Vec::new(), None);
    for line in smaps.lines() {
        match line.strip_prefix("VmFlags:") {
            Some(flags) => regions.extend(current.take().filter(|_| flags.contains(" dd"))),
            None => current = region(line).or(current),
        }
    }
    regions
}

fn region(line: &str) -> Option<Range<u64>> {
    let [span, "rw-p", _, _, "0", ..] = line.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    let (start, end) = span.split_once('-')?;
    Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
}
