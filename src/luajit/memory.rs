//! The one way in which a VM is read.

use arrayvec::ArrayVec;

/// An address space.
pub trait Memory {
    /// Fills `into`, or gives `None` if any of it cannot be read.
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()>;

    #[inline(always)]
    fn array<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    #[inline(always)]
    fn u8(&self, address: u64) -> Option<u8> {
        self.array(address).map(u8::from_le_bytes)
    }

    #[inline(always)]
    fn u16(&self, address: u64) -> Option<u16> {
        self.array(address).map(u16::from_le_bytes)
    }

    #[inline(always)]
    fn u32(&self, address: u64) -> Option<u32> {
        self.array(address).map(u32::from_le_bytes)
    }

    #[inline(always)]
    fn u64(&self, address: u64) -> Option<u64> {
        self.array(address).map(u64::from_le_bytes)
    }
}

/// For pointers that are either sound or null.
pub struct AboveNull<M>(pub M);

impl<M: Memory> Memory for AboveNull<M> {
    #[inline(always)]
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        // No field is this far into its object, or before it, and no system maps these pages.
        (address as i64 >= 4096).then(|| self.0.read(address, into))?
    }
}

/// Writes that have not been made, oldest first: an address, a size and perhaps a value.
#[derive(Default, Clone)]
pub struct Writes(ArrayVec<(u64, usize, Option<u64>), 64>);

impl Writes {
    /// `None` if there are too many.
    pub fn add(&mut self, address: u64, size: usize, value: Option<u64>) -> Option<()> {
        self.0.retain(|write| (write.0, write.1) != (address, size));
        self.0.try_push((address, size, value.filter(|_| size <= 8))).ok()
    }

    /// Reads `memory` as it would be after them.
    #[inline(never)]
    pub fn read(&self, memory: &impl Memory, address: u64, into: &mut [u8]) -> Option<()> {
        memory.read(address, into)?;
        let end = address.checked_add(into.len() as u64)?;
        for &(start, size, value) in &self.0 {
            for at in start.max(address)..start.saturating_add(size as u64).min(end) {
                into[(at - address) as usize] = value?.to_le_bytes()[(at - start) as usize];
            }
        }
        Some(())
    }
}
