//! The walker and the analysis, on images of real heaps in which words have been changed.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use ljprof_core::analysis::Graph;
use ljprof_core::luajit::Memory;
use ljprof_core::luajit::census::{self, Census, Image};

use super::{paused, script};
use crate::harness::{Host, Process};

/// A process's private memory, in order of address.
struct Copy {
    regions: Vec<(u64, Vec<u8>)>,
    /// If it is kept, each word that has been read.
    read: Option<RefCell<BTreeSet<u64>>>,
}

impl Copy {
    fn of(process: &Process) -> Self {
        let memory = File::open(format!("/proc/{}/mem", process.pid())).unwrap();
        let maps = fs::read_to_string(format!("/proc/{}/maps", process.pid())).unwrap();
        let mut regions: Vec<(u64, Vec<u8>)> = Vec::new();
        for line in maps.lines().filter(|line| line.contains(" rw-p ")) {
            let mut bounds = line.split([' ', '-']).map(|it| u64::from_str_radix(it, 16).unwrap());
            let (start, end) = (bounds.next().unwrap(), bounds.next().unwrap());
            let mut bytes = vec![0; (end - start) as usize];
            // The C library has a stack for a moment, as it starts the shell.
            let Ok(()) = memory.read_exact_at(&mut bytes, start) else { continue };
            match regions.last_mut().filter(|(at, before)| at + before.len() as u64 == start) {
                Some((_, before)) => before.extend(bytes),
                None => regions.push((start, bytes)),
            }
        }
        Self { regions, read: Some(RefCell::default()) }
    }

    fn locate(&self, address: u64) -> Option<(usize, usize)> {
        let region = self.regions.partition_point(|it| it.0 <= address).checked_sub(1)?;
        Some((region, (address - self.regions[region].0) as usize))
    }

    fn replace(&mut self, address: u64, word: u64) -> u64 {
        let (old, (region, offset)) = (self.u64(address).unwrap(), self.locate(address).unwrap());
        self.regions[region].1[offset..offset + 8].copy_from_slice(&word.to_le_bytes());
        old
    }
}

impl Memory for Copy {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        let (region, offset) = self.locate(address)?;
        into.copy_from_slice(self.regions[region].1.get(offset..)?.get(..into.len())?);
        if let Some(read) = &self.read {
            read.borrow_mut().extend((address & !7..address + into.len() as u64).step_by(8));
        }
        Some(())
    }
}

impl Image for Copy {}

test_on!([luajit, no_gc64]: no_damage_makes_the_walker_panic_or_hang);
fn no_damage_makes_the_walker_panic_or_hang(host: &Host) {
    let rounds = std::env::var("LJTEST_DAMAGED_IMAGES").map_or(200, |text| text.parse().unwrap());
    let process = script(host, "everything").arg("8").bare().spawn();
    paused(&process, 1);
    let mut image = Copy::of(&process);
    let mut places =
        image.regions.iter().flat_map(|(at, bytes)| census::find_in(&image, *at, bytes));
    let place = places.next().unwrap();
    // Whether it adds up. One that does not is walked all the same.
    let walk = |image: &Copy| {
        let Some(census) = Census::take(image, place) else { return false };
        let mut graph = Graph::default();
        census.tell(image, true, &mut graph, |_, _, _| {});
        assert!(graph.is_whole());
        census.error() == 0
    };
    assert!(walk(&image));
    let words = Vec::from_iter(image.read.take().unwrap().into_inner());

    let (mut random, mut refused) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..rounds {
        let mut undo = Vec::new();
        for _ in 0..1 << random.u8(..6) {
            let [address, other] = [0; 2].map(|_| words[random.usize(..words.len())]);
            let word = match random.u8(..6) {
                0 => image.u64(address).unwrap() ^ 1 << random.u8(..64),
                1 => image.u64(other).unwrap(),
                2 => other,
                3 => random.u64(..),
                4 => u64::MAX - random.u64(..64),
                _ => 0,
            };
            undo.push((address, image.replace(address, word)));
        }
        refused += usize::from(!walk(&image));
        undo.into_iter().rev().for_each(|(address, word)| _ = image.replace(address, word));
    }
    assert!((rounds / 10..rounds).contains(&refused), "{refused} of {rounds} were refused");
}
