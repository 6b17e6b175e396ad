//! Takes a snapshot of a process that has no library of ours, by stopping it and reading its memory.

use std::fs;

use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail, ensure};
use ljprof_core::event::{Freezing, Meta, Snapshot, Text};

use ljprof_core::luajit::census::Census;
use ljprof_core::snapshot::{Heaps, Origins};

use super::copied::{Copied, unix_nanos};
use super::remote::{NoVm, Search};
use super::stopped::while_stopped;
use crate::control::process::Process;

/// Each stops the host anew. One that does nothing but allocate often needs another.
const ATTEMPTS: u32 = 16;

pub fn snapshot(process: &Process, has_strings: bool) -> Result<Vec<u8>> {
    let search = Search::new(process)?;
    let mut stopped = Duration::ZERO;
    for attempts in 1..=ATTEMPTS {
        let (vms, regions) = (search.vms(), search.regions());
        ensure!(!vms.is_empty(), NoVm);
        let (mut image, is_last) = (Copied::new(&search.memory), attempts == ATTEMPTS);
        let heap_bytes: u64 =
            vms.iter().filter_map(|&(_, place)| Census::size(&image, place)).sum();
        // Copying is ten times as quick as walking. So where the heaps are much of the memory, all
        // of that is copied, once for room and once in the stop, and it is walked afterwards.
        let is_whole = attempts < ATTEMPTS - 1
            && regions.iter().map(|it| it.end - it.start).sum::<u64>() / 4 < heap_bytes;
        image.refresh(if is_whole { &regions } else { &[] });
        let (meta, began) = (describe(process), Instant::now());
        let (image, heaps) = while_stopped(process, || match is_whole {
            true => {
                image.refresh(&search.regions());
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
        std::thread::sleep(pause + Duration::from_millis(2) * attempts);
    }
    bail!("its objects did not add up to the collector's count, in {ATTEMPTS} attempts")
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
