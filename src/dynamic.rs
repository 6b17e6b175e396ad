//! The dynamic section of an object that is loaded, in this process or another.

use std::ops::Range;

use goblin::elf::dynamic::{
    DT_GNU_HASH, DT_HASH, DT_NULL, DT_STRSZ, DT_STRTAB, DT_SYMTAB, DT_VERDEF, DT_VERNEED, DT_VERSYM,
};

#[derive(Clone, Copy)]
pub struct DynamicSection<'a> {
    pub bytes: &'a [u8],
    pub bias: u64,
}

impl DynamicSection<'_> {
    pub fn value(self, tag: u64) -> Option<u64> {
        let entries = self.bytes.as_chunks::<8>().0.as_chunks::<2>().0;
        let entries = entries.iter().map(|entry| entry.map(u64::from_le_bytes));
        entries.take_while(|it| it[0] != DT_NULL).find(|it| it[0] == tag).map(|it| it[1])
    }

    /// The loader relocates some entries, and not others. Those of an old kernel's vDSO are negative.
    pub fn address(self, tag: u64) -> Option<u64> {
        self.value(tag)
            .map(|at| if (at as i64) < self.bias as i64 { self.bias.wrapping_add(at) } else { at })
    }

    pub fn symbols(self) -> Option<Range<u64>> {
        /// Nothing gives the size of the symbols, but every linker puts one of these right after them.
        const NEIGHBOURS: [u64; 6] =
            [DT_STRTAB, DT_HASH, DT_GNU_HASH, DT_VERSYM, DT_VERDEF, DT_VERNEED];
        let start = self.address(DT_SYMTAB)?;
        let others = NEIGHBOURS.into_iter().filter_map(|tag| self.address(tag));
        Some(start..others.filter(|&at| at > start).min()?)
    }

    pub fn names(self) -> Option<Range<u64>> {
        let start = self.address(DT_STRTAB)?;
        Some(start..start.checked_add(self.value(DT_STRSZ)?)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_relocated_once() {
        const LOADED: u64 = 0x7f00_0000_0000;
        const HIGH: u64 = 0xffff_ffff_ff70_0000;
        for (written, linked_at) in [(0x200, 0), (LOADED + 0x200, 0), (HIGH + 0x200, HIGH)] {
            let entries = [DT_STRTAB, written, DT_NULL, 0, DT_SYMTAB, 1].map(u64::to_le_bytes);
            let section = DynamicSection {
                bytes: entries.as_flattened(),
                bias: LOADED.wrapping_sub(linked_at),
            };
            assert_eq!(
                [DT_STRTAB, DT_SYMTAB].map(|it| section.address(it)),
                [Some(LOADED + 0x200), None]
            );
        }
    }
}
