//! Whether a program's loader can take the library. It reads little, since every run asks.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use goblin::container::Ctx;
use goblin::elf::{Elf, ProgramHeader, header, program_header};

use crate::arch;
use crate::library::IS_FOR_MUSL;

/// Why a loader fails on the library, or complains of it.
pub enum Misfit {
    Architecture(String),
    OtherLibc,

    /// It lacks this version, such as `GLIBC_2.34`.
    OldGlibc(String),
}

impl Misfit {
    /// Whether another library that fits it is installed.
    pub fn has_library(&self) -> bool {
        matches!(self, Self::OtherLibc) && crate::library::has_other()
    }
}

/// Without a `library`, the version of glibc is not checked.
pub fn misfit(program: &Path, library: Option<&Path>) -> Option<Misfit> {
    const HEADERS_BYTES: usize = 16 << 10;
    let file = program.is_file().then(|| File::open(program).ok())??;
    let read = |offset, length| {
        let mut bytes = vec![0; HEADERS_BYTES.min(length)];
        let length = file.read_at(&mut bytes, offset).ok()?;
        bytes.truncate(length);
        Some(bytes)
    };
    let elf = Elf::parse_header(&read(0, HEADERS_BYTES)?).ok()?;
    let context = Ctx::new(elf.container().ok()?, elf.endianness().ok()?);
    if elf.e_machine != arch::PROCESSOR.elf_machine || !context.is_big() {
        let bits = if context.is_big() { 64 } else { 32 };
        let machine = header::machine_to_str(elf.e_machine);
        return Some(Misfit::Architecture(format!("{machine}, {bits}-bit")));
    }
    let table = read(elf.e_phoff, HEADERS_BYTES)?;
    let segments = ProgramHeader::parse(&table, 0, elf.e_phnum.into(), context).ok()?;
    let name = segments.iter().find(|segment| segment.p_type == program_header::PT_INTERP)?;
    let name = read(name.p_offset, name.p_filesz as usize)?;
    let loader = Path::new(OsStr::from_bytes(name.split(|&byte| byte == 0).next()?));
    if loader.file_name()?.as_bytes().starts_with(b"ld-musl") != IS_FOR_MUSL {
        return Some(Misfit::OtherLibc);
    }
    missing_version(&own_glibc(loader)?, library?).map(Misfit::OldGlibc)
}

/// The C library beside a loader that is not the system's.
fn own_glibc(loader: &Path) -> Option<PathBuf> {
    let loader = loader.canonicalize().ok()?;
    let is_systems = Path::new(arch::PROCESSOR.loader).canonicalize().is_ok_and(|it| it == loader);
    (!is_systems).then(|| loader.with_file_name("libc.so.6"))
}

fn missing_version(glibc: &Path, library: &Path) -> Option<String> {
    let (glibc, library) = (fs::read(glibc).ok()?, fs::read(library).ok()?);
    let (glibc, library) = (Elf::parse(&glibc).ok()?, Elf::parse(&library).ok()?);
    let mut defined = BTreeSet::new();
    for version in glibc.verdef.as_ref()? {
        defined.extend(version.iter().filter_map(|name| glibc.dynstrtab.get_at(name.vda_name)));
    }
    let mut needs = library.verneed.as_ref()?.iter();
    let needed = needs.find(|need| library.dynstrtab.get_at(need.vn_file) == Some("libc.so.6"))?;
    let names = needed.iter().filter_map(|version| library.dynstrtab.get_at(version.vna_name));
    let number = |name: &&str| Vec::from_iter(name.split('.').map(|part| part.parse::<u32>().ok()));
    names.filter(|name| !defined.contains(name)).max_by_key(number).map(String::from)
}
