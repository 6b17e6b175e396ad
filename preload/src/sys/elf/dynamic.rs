//! What a loaded object imports and exports, from its dynamic section in memory.

use std::ffi::CStr;
use std::ops::Range;

use goblin::elf::dynamic::{
    DT_JMPREL, DT_PLTRELSZ, DT_RELA, DT_RELASZ, DT_SONAME, DT_STRTAB, DT_SYMTAB,
};
use libc::{Elf64_Phdr, Elf64_Sym, dl_phdr_info};
use ljprof_core::dynamic::DynamicSection;

use crate::sys::arch;

pub struct Dynamic<'a> {
    bias: u64,
    headers: &'a [Elf64_Phdr],
    section: DynamicSection<'a>,
}

impl<'a> Dynamic<'a> {
    /// # Safety
    /// The object must stay loaded for as long as `info` is borrowed.
    pub unsafe fn of(info: &'a dl_phdr_info) -> Option<Self> {
        // SAFETY: the loader's headers are valid, and it has mapped the section that one names.
        unsafe {
            let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let section = headers.iter().find(|it| it.p_type == libc::PT_DYNAMIC)?;
            let start = info.dlpi_addr.wrapping_add(section.p_vaddr);
            let bytes = std::slice::from_raw_parts(start as _, section.p_memsz as usize);
            let bias = info.dlpi_addr;
            Some(Self { bias, headers, section: DynamicSection { bytes, bias } })
        }
    }

    pub fn code(&self) -> Range<u64> {
        let code = self
            .headers
            .iter()
            .filter(|it| it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_X != 0);
        let spans = code.map(|it| self.bias + it.p_vaddr..self.bias + it.p_vaddr + it.p_filesz);
        spans.reduce(|low, high| low.start..high.end).unwrap_or_default()
    }

    pub fn soname(&self) -> Option<&'a CStr> {
        let address = self.section.address(DT_STRTAB)? + self.section.value(DT_SONAME)?;
        let holds_it = |it: &Elf64_Phdr| {
            it.p_type == libc::PT_LOAD
                && address.wrapping_sub(self.bias).wrapping_sub(it.p_vaddr) < it.p_memsz
        };
        // SAFETY: it is a name within the object.
        self.headers.iter().any(holds_it).then(|| unsafe { CStr::from_ptr(address as _) })
    }

    /// Gives one of the object's own numbers its name and its symbol.
    fn symbols(&self) -> Option<impl Fn(u64) -> (&'a CStr, &'a Elf64_Sym)> {
        let (symbols, names) = (self.section.address(DT_SYMTAB)?, self.section.address(DT_STRTAB)?);
        // SAFETY: the loader reads the same.
        Some(move |number| unsafe {
            let symbol = &*(symbols as *const Elf64_Sym).add(number as usize);
            (CStr::from_ptr((names + u64::from(symbol.st_name)) as _), symbol)
        })
    }

    pub fn exports(&self) -> Option<impl Iterator<Item = (&'a CStr, u64)>> {
        let (Range { start, end }, bias) = (self.section.symbols()?, self.bias);
        let all = (1..(end - start) / size_of::<Elf64_Sym>() as u64).map(self.symbols()?);
        Some(
            all.filter(|it| it.1.st_shndx != 0)
                .map(move |(name, symbol)| (name, bias + symbol.st_value)),
        )
    }

    /// Each with the address of the slot that it is called through.
    pub fn imports(&self) -> Option<impl Iterator<Item = (&'a CStr, u64)>> {
        let table = |(start, size)| {
            let (start, size) = (self.section.address(start)?, self.section.value(size)?);
            // SAFETY: the loader has read the same.
            Some(unsafe {
                std::slice::from_raw_parts(start as *const [u64; 3], size as usize / 24)
            })
        };
        let tables = [(DT_JMPREL, DT_PLTRELSZ), (DT_RELA, DT_RELASZ)].map(table);
        let (symbol, bias) = (self.symbols()?, self.bias);
        let slots = tables
            .into_iter()
            .flatten()
            .flatten()
            .filter(|it| arch::SLOT_RELOCATIONS.contains(&(it[1] as u32)));
        Some(slots.map(move |&[offset, info, _]| (symbol(info >> 32).0, bias + offset)))
    }
}
