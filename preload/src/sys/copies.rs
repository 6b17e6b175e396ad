//! Reads memory by having the kernel copy it, for a thread of ours, which can take no fault.

use std::io::IoSliceMut;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::gettid;

use super::arch::SMALLEST_PAGE as PAGE;

const PAGES: usize = 251;
const NO_PAGE: u64 = u64::MAX;

pub struct Copies {
    numbers: [u64; PAGES],
    bytes: Vec<u8>,
}

impl Copies {
    pub fn new() -> Self {
        Self { numbers: [NO_PAGE; PAGES], bytes: vec![0; PAGES * PAGE] }
    }

    pub fn forget(&mut self) {
        self.numbers.fill(NO_PAGE);
    }

    pub fn read(&mut self, mut address: u64, mut into: &mut [u8]) -> Option<()> {
        while !into.is_empty() {
            let rest = &self.page(address / PAGE as u64)?[address as usize % PAGE..];
            let piece = into.split_off_mut(..rest.len().min(into.len()))?;
            piece.copy_from_slice(&rest[..piece.len()]);
            address = address.checked_add(piece.len() as u64)?;
        }
        Some(())
    }

    fn page(&mut self, number: u64) -> Option<&[u8]> {
        let index = number as usize % PAGES;
        let copy = &mut self.bytes[index * PAGE..][..PAGE];
        if self.numbers[index] != number {
            let page = RemoteIoVec { base: number as usize * PAGE, len: PAGE };
            // The main thread may have ended, and the process's own id has no memory then.
            process_vm_readv(gettid(), &mut [IoSliceMut::new(copy)], &[page]).ok()?;
            self.numbers[index] = number;
        }
        Some(copy)
    }
}
