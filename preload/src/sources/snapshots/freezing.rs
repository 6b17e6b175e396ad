//! Freezes the process until its heaps add up. Runs on a thread of ours.

use std::io::{self, Write};
use std::os::fd::RawFd;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use ljprof_core::event::{Freezing, Meta, Snapshot};
use ljprof_core::luajit::Memory;
use ljprof_core::luajit::census::{Image, Place};
use ljprof_core::snapshot::{Heaps, Origins};

use crate::pipeline::{self, Pipeline};
use crate::registry::vms;
use crate::sys::errno::describe;
use crate::sys::frozen_copy::FrozenCopy;
use crate::sys::pages::PageTable;
use crate::sys::{clock, failure};

pub const ATTEMPTS: u32 = 16;
/// Each copy can come to take as much memory as the host.
const MOST_AT_ONCE: u32 = 2;
const PATIENCE_NANOS: u64 = 30 * clock::SECOND;

/// The copy's exit codes. Any other but 0 is an `errno`.
const UNSETTLED: u8 = 250;
const NO_VM: u8 = 251;

/// Nothing is ever unmapped in a copy, so one question about each page is enough.
pub struct Frozen(PageTable<{ 1 << 20 }>);

impl Frozen {
    pub fn new() -> Self {
        Self(PageTable::new())
    }
}

impl Memory for Frozen {
    #[inline(always)]
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        self.0.read(address, into)
    }
}

impl Image for Frozen {}

/// One of the snapshots that may be under way.
pub struct Turn(pub &'static Pipeline);

impl Turn {
    pub fn wait_for() -> Result<Self, String> {
        let pipeline = pipeline::current().ok_or("ljprof is off in this process")?;
        let take = || {
            pipeline
                .snapshots
                .fetch_update(SeqCst, SeqCst, |it| (it < MOST_AT_ONCE).then_some(it + 1))
                .is_ok()
        };
        wait_until(take)
            .then(|| Self(pipeline))
            .ok_or_else(|| "earlier snapshots are still being written".into())
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.0.snapshots.fetch_sub(1, SeqCst);
    }
}

/// For a host that is about to end. A copy that takes longer finishes alone.
pub fn wait_for_all() {
    pipeline::current().inspect(|pipeline| _ = wait_until(|| pipeline.snapshots.load(SeqCst) == 0));
}

/// A thread of ours that has found no memory never goes on.
pub fn wait_until(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = clock::now() + PATIENCE_NANOS;
    while !condition() {
        if clock::now() > deadline || failure::is_out_of_memory() {
            return false;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    true
}

/// `open` runs in the copy, once that has something to write, and may use the descriptor `kept`.
pub fn take<W: Write>(
    has_strings: bool,
    kept: RawFd,
    open: impl Fn() -> io::Result<W>,
) -> Result<(), String> {
    take_in(&Turn::wait_for()?, (ATTEMPTS, has_strings), Some(kept), open, || {}).map(drop)
}

/// As `take`, and gives the pause. `is_frozen` runs as soon as there is a first copy.
pub fn take_in<W: Write>(
    turn: &Turn,
    (most_attempts, has_strings): (u32, bool),
    kept: Option<RawFd>,
    open: impl Fn() -> io::Result<W>,
    is_frozen: impl FnOnce(),
) -> Result<u64, String> {
    let (mut paused, mut is_frozen) = (0, Some(is_frozen));
    for attempts in 1..=most_attempts {
        let (origins, meta) = (turn.0.origins().unwrap_or_default(), pipeline::describe_process());
        let copy = FrozenCopy::start(kept, |pause_nanos| {
            let snapshot = Snapshot {
                method: Freezing::Cloned,
                pause_nanos: paused + pause_nanos,
                attempts,
                has_strings,
            };
            write(
                &Meta { snapshot: Some(snapshot), ..meta },
                &origins,
                attempts == most_attempts,
                &open,
            )
        });
        let copy =
            copy.map_err(|error| format!("the process cannot be cloned: {}", describe(&error)))?;
        paused += copy.pause_nanos;
        is_frozen.take().into_iter().for_each(|tell| tell());
        match copy.wait() {
            Some(0) => return Ok(paused),
            Some(UNSETTLED) => std::thread::sleep(Duration::from_millis(attempts.into())),
            Some(NO_VM) => return Err("no VM is open".into()),
            Some(errno) => {
                return Err(format!(
                    "it cannot be written: {}",
                    describe(&io::Error::from_raw_os_error(errno.into()))
                ));
            }
            None => {
                return Err(
                    "the copy that walks the heap has failed, perhaps for want of memory".into()
                );
            }
        }
    }
    Err("its objects do not add up to the collector's count".into())
}

/// In the copy.
fn write<W: Write>(
    meta: &Meta,
    origins: &Origins,
    is_last: bool,
    open: impl Fn() -> io::Result<W>,
) -> u8 {
    let image = Frozen::new();
    let place =
        |vm: &vms::Vm| Some((vm.id, Place::of_global(&image, vm.global, vm.build.layout.objects)?));
    // SAFETY: the copy has no other thread.
    let vms: Vec<_> = unsafe { vms::all() }.filter_map(place).collect();
    if vms.is_empty() {
        return NO_VM;
    }
    let Some(heaps) = Heaps::take(&image, &vms, is_last) else { return UNSETTLED };
    let written = open().and_then(|mut out| heaps.write(&mut out, &image, meta, origins));
    written.map_or_else(|error| error.raw_os_error().unwrap_or(libc::EIO) as u8, |()| 0)
}
