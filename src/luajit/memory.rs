//! The one way in which a VM is read.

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
