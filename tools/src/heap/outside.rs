//! Takes a snapshot of a process that has no library of ours, by stopping it and reading its memory.

use std::fs;
use std::io::{ErrorKind, IoSliceMut};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail, ensure};
use ljprof_core::event::{Freezing, Meta, Snapshot, Text};
use ljprof_core::luajit::Memory;
use ljprof_core::snapshot::{Heaps, Origins};
use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

use super::copied::{Copied, find_vms, unix_nanos};
use super::stopped::{explain_refusal, while_stopped};
use crate::control::process::{self, Process};

/// Each stops the host anew.
const ATTEMPTS: u32 = 5;

#[derive(Debug)]
pub struct NoVm;

impl std::fmt::Display for NoVm {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("it has no VM of LuaJIT 2.1")
    }
}

impl std::error::Error for NoVm {}

/// By the id of one of its threads.
struct Remote(Pid);

impl Remote {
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

pub fn snapshot(process: &Process, has_strings: bool) -> Result<Vec<u8>> {
    // A main thread that has ended has no memory.
    let thread =
        process.threads().into_iter().find(|&it| !process::has_ended(it)).unwrap_or(process.pid);
    let remote = Remote(Pid::from_raw(thread as i32));
    let maps = match fs::read(format!("/proc/{thread}/smaps")) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            return Err(explain_refusal(process));
        }
        _ if remote.copy(0, &mut [0]) == Err(Errno::EPERM) => return Err(explain_refusal(process)),
        maps => maps?,
    };
    let regions = heap_regions(&String::from_utf8_lossy(&maps));
    let mut stopped = Duration::ZERO;
    for attempts in 1..=ATTEMPTS {
        // The search can take long, and needs no stop.
        let vms = find_vms(&remote, regions.iter().cloned());
        ensure!(!vms.is_empty(), NoVm);
        let (began, meta) = (Instant::now(), describe(process));
        let (image, heaps) = while_stopped(process, || {
            let image = Copied::new(&remote);
            let heaps = Heaps::take(&image, &vms, attempts == ATTEMPTS);
            (image, heaps)
        })?;
        stopped += began.elapsed();
        if let Some(heaps) = heaps {
            image.is_sealed.set(true);
            let snapshot = Snapshot {
                method: Freezing::Stopped,
                pause_nanos: stopped.as_nanos() as u64,
                attempts,
                has_strings,
            };
            let mut file = Vec::new();
            heaps.write(
                &mut file,
                &image,
                &Meta { snapshot: Some(snapshot), ..meta },
                &Origins::default(),
            )?;
            return Ok(file);
        }
        // It gets as long to catch up as it has lost.
        std::thread::sleep(began.elapsed());
    }
    bail!("its objects did not add up to the collector's count, in {ATTEMPTS} attempts")
}

/// Where an allocator's blocks can be. Tarantool keeps its tuples out of core files, and so of these.
fn heap_regions(smaps: &str) -> Vec<Range<u64>> {
    let (mut regions, mut current) = (Vec::new(), None);
    for line in smaps.lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        match words[..] {
            ["VmFlags:", ..] => regions.extend(current.take().filter(|_| !words.contains(&"dd"))),
            [span, "rw-p", _, _, "0", ..] => {
                let bounds = span
                    .split_once('-')
                    .map(|(start, end)| [start, end].map(|it| u64::from_str_radix(it, 16)));
                current =
                    if let Some([Ok(start), Ok(end)]) = bounds { Some(start..end) } else { None };
            }
            _ => {}
        }
    }
    regions
}

fn describe(process: &Process) -> Meta {
    let link = |name| {
        Text::from(fs::read_link(process.file(name)).unwrap_or_default().as_os_str().as_bytes())
    };
    let arguments = fs::read(process.file("cmdline")).unwrap_or_default();
    Meta {
        pid: process.pid,
        executable: link("exe"),
        arguments: arguments
            .split(|&byte| byte == 0)
            .filter(|it| !it.is_empty())
            .map(Text::from)
            .collect(),
        directory: link("cwd"),
        host_name: nix::unistd::gethostname().unwrap_or_default().as_bytes().into(),
        started_unix_nanos: unix_nanos(SystemTime::now()),
        ..Meta::default()
    }
}
