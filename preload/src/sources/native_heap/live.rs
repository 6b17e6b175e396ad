//! The sampled blocks that have not been freed, behind a filter that clears most frees in one load.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use crate::sys::arch::FILTER_SHIFT;
use crate::sys::{local, process};

const SHARDS: usize = 64;
const CELL_SHIFT: u32 = FILTER_SHIFT - 3;

/// A bit for each cell of addresses that has a block. Patches hold its address, so a forked child
/// keeps it, and clears each of its parent's bits at the first free that it stops.
pub static FILTER: [AtomicU8; 1 << 20] = [const { AtomicU8::new(0) }; _];

/// By cell and address, each block's id.
type Shard = BTreeMap<(usize, u64), u64>;

/// The lock of a shard guards its bytes of the filter too.
pub struct Live(Vec<Mutex<Shard>>);

impl Default for Live {
    fn default() -> Self {
        Self((0..SHARDS).map(|_| Mutex::default()).collect())
    }
}

#[inline(always)]
fn cell(address: u64) -> usize {
    (address >> CELL_SHIFT) as usize % (8 * FILTER.len())
}

#[inline(always)]
pub fn may_hold(address: u64) -> bool {
    FILTER[cell(address) / 8].load(Relaxed) & 1 << (cell(address) % 8) != 0
}

impl Live {
    /// Gives the id of a block that had this address, and whose free has gone unseen.
    pub fn insert(&self, address: u64, id: u64) -> Option<u64> {
        self.change(cell(address), |shard| shard.insert((cell(address), address), id))
    }

    pub fn remove(&self, address: u64) -> Option<u64> {
        self.change(cell(address), |shard| shard.remove(&(cell(address), address)))
    }

    /// As in a forked child, the bits are left to clear themselves.
    pub fn clear(&self) {
        self.0.iter().for_each(|shard| drop(shard.lock().map(|mut it| std::mem::take(&mut *it))));
    }

    /// It does nothing where the lock might never come: in a signal handler that has interrupted
    /// it, or in a child that no fork handler has run in.
    fn change(&self, cell: usize, change: impl FnOnce(&mut Shard) -> Option<u64>) -> Option<u64> {
        let set_inside = |value| local::with(|local| local.native.is_in_table.swap(value, Relaxed));
        (!set_inside(true)).then_some(())?;
        // Threads' arenas are aligned alike, so the low bits alone would crowd one shard.
        let shard = &self.0[(cell / 8).wrapping_mul(0x9e37_79b9) / 0x10000 % SHARDS];
        let held =
            shard.try_lock().ok().or_else(|| process::is_current().then(|| shard.lock().ok())?);
        let id = held.and_then(|mut shard| {
            let id = change(&mut shard);
            let is_used = shard.range((cell, 0)..=(cell, u64::MAX)).next().is_some();
            let (byte, bit) = (&FILTER[cell / 8], cell % 8);
            byte.store(byte.load(Relaxed) & !(1 << bit) | u8::from(is_used) << bit, Relaxed);
            id
        });
        set_inside(false);
        id
    }
}
