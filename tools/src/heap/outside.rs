//! Takes a snapshot of a process that has no library of ours, by stopping it and reading its memory.

use std::fs;
use std::io::{ErrorKind, IoSliceMut};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail, ensure};
use ljprof_core::event::{Freezing, Meta, Snapshot, Text};
use ljprof_core::luajit::Memory;
use ljprof_core::luajit::census::Census;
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
    let maps = String::from_utf8_lossy(&maps);
    let (others, mut regions) = (undumped_regions(&maps), heap_regions(&maps));
    regions.retain(|it| !others.contains(it));
    let mut stopped = Duration::ZERO;
    for attempts in 1..=ATTEMPTS {
        // The search can take long, and needs no stop.
        let vms = find_vms(&remote, regions.iter().cloned());
        ensure!(!vms.is_empty(), NoVm);
        let (mut image, is_last) = (Copied::new(&remote), attempts == ATTEMPTS);
        let heap_bytes: u64 =
            vms.iter().filter_map(|&(_, place)| Census::size(&image, place)).sum();
        // Copying is ten times as quick as walking. So where the heaps are much of the memory, all
        // of that is copied, once for room and once in the stop, and it is walked afterwards.
        let is_whole = attempts <= 2
            && regions.iter().map(|it| it.end - it.start).sum::<u64>() / 4 < heap_bytes;
        image.refresh(if is_whole { &regions } else { &[] });
        let (meta, began) = (describe(process), Instant::now());
        let (image, heaps) = while_stopped(process, || match is_whole {
            true => {
                let now = fs::read(format!("/proc/{thread}/maps")).unwrap_or_default();
                let mut now = heap_regions(&String::from_utf8_lossy(&now));
                now.retain(|it| !others.contains(it));
                image.refresh(&now);
                (image, None)
            }
            false => {
                let heaps = Heaps::take(&image, &vms, is_last);
                (image, heaps)
            }
        })?;
        let pause = began.elapsed();
        stopped += pause;
        image.is_sealed.set(true);
        let heaps = if is_whole { Heaps::take(&image, &vms, is_last) } else { heaps };
        if let Some(heaps) = heaps {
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
        std::thread::sleep(pause);
    }
    bail!("its objects did not add up to the collector's count, in {ATTEMPTS} attempts")
}

/// Where an allocator's blocks can be.
fn heap_regions(maps: &str) -> Vec<Range<u64>> {
    maps.lines().filter_map(region).collect()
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
