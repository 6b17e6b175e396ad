//! The program and the libraries of another process, from its memory: their files may have been
//! replaced, or lie in a container.

use std::ops::Range;

use anyhow::{Context, Result, bail};
use goblin::container::{Container, Ctx, Endian};

use goblin::elf::program_header::{
    PF_X, PT_DYNAMIC, PT_GNU_EH_FRAME, PT_INTERP, PT_LOAD, ProgramHeader,
};
use goblin::elf::{Elf, Symtab};
use ljprof_core::dynamic::DynamicSection;
use ljprof_core::luajit::Memory;

use super::arch;
use crate::heap::Remote;

/// More than any table of a sound object takes.
const MOST_BYTES: u64 = 256 << 20;

/// What a thread may be holding while it is in an object's code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Program,
    /// It has an allocator of its own within it.
    ProgramWithAllocator,
    Libc,
    /// The loader, an allocator, the unwinder, or the kernel's code that any of them calls.
    Locking,
    Ours,
}

pub struct Object {
    pub name: String,
    pub role: Role,
    pub code: Range<u64>,
    pub bias: u64,
    segments: Vec<ProgramHeader>,
    /// Those of `WANTED` and `WAITS` that it has.
    exports: Exports,
    /// Those of its symbols and their versions.
    names: Vec<u8>,
    /// The address of the index of its unwind tables, and the segment that holds both.
    pub unwinding: Option<(u64, u64, Vec<u8>)>,
}

type Exports = Vec<(&'static str, Range<u64>)>;

const WANTED: [&str; 5] = ["malloc", "dlopen", "dlsym", "dlerror", "__errno_location"];

/// With musl, only the function tells these waits from those for its own locks.
const WAITS: [&str; 3] = ["pthread_cond_timedwait", "pthread_timedjoin_np", "sem_timedwait"];

/// What calls are made with.
pub struct Libc {
    pub is_musl: bool,
    names: Vec<u8>,
    pub system_call: u64,
    pub signal_return: u64,
    pub errno: u64,
    pub dlopen: u64,
    pub dlsym: u64,
    pub dlerror: u64,
}

fn read(memory: &Remote, address: u64, length: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; Some(length).filter(|&it| it <= MOST_BYTES)? as usize];
    memory.read(address, &mut bytes).map(|()| bytes)
}

/// Adds those in `maps` that are not known.
pub fn add_new(known: &mut Vec<Object>, memory: &Remote, maps: &str) {
    for line in maps.lines() {
        let [span, _, "00000000", _, _, path, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            continue;
        };
        let start = span.split('-').next().and_then(|it| u64::from_str_radix(it, 16).ok());
        let name = line
            .trim_end_matches(" (deleted)")
            .rsplit('/')
            .next()
            .filter(|_| path.starts_with('/'))
            .unwrap_or(path);
        let is_new = |start: &u64| {
            !known.iter().any(|it| (it.bias + it.segments[0].p_vaddr..it.code.end).contains(start))
        };
        let new = start
            .filter(is_new)
            .filter(|_| !path.starts_with("/dev/"))
            .and_then(|start| Object::at(memory, start, name));
        known.extend(new);
    }
}

impl Object {
    fn at(memory: &Remote, start: u64, name: &str) -> Option<Self> {
        let header = Elf::parse_header(&read(memory, start, 64)?)
            .ok()
            .filter(|it| it.e_machine == crate::arch::PROCESSOR.elf_machine)?;
        let table =
            read(memory, start.checked_add(header.e_phoff)?, 56 * u64::from(header.e_phnum))?;
        let mut segments = ProgramHeader::parse(&table, 0, header.e_phnum.into(), format()).ok()?;
        segments
            .retain(|it| it.p_vaddr < 1 << 48 && it.p_memsz < 1 << 48 && it.p_filesz <= it.p_memsz);
        segments.sort_by_key(|it| it.p_type != PT_LOAD);
        let bias = start.checked_sub(segments.first()?.p_vaddr)?;
        let code = segments.iter().filter(|it| it.p_type == PT_LOAD && it.p_flags & PF_X != 0);
        let code = code
            .map(|it| bias + it.p_vaddr..bias + it.p_vaddr + it.p_filesz)
            .reduce(|low, high| low.start..high.end)?;
        let mut object = Self {
            name: name.into(),
            role: Role::Program,
            code,
            bias,
            segments,
            exports: Vec::new(),
            names: Vec::new(),
            unwinding: None,
        };
        (object.exports, object.names) = object.find_exports(memory).unwrap_or_default();
        object.unwinding = object.segment(PT_GNU_EH_FRAME).and_then(|index| {
            let holder = object
                .segments
                .iter()
                .find(|it| it.vm_range().contains(&(index.p_vaddr as usize)))?;
            Some((
                bias + index.p_vaddr,
                bias + holder.p_vaddr,
                read(memory, bias + holder.p_vaddr, holder.p_filesz)?,
            ))
        });
        let is_named = |starts: &[&str]| starts.iter().any(|it| name.starts_with(it));
        object.role = match object.export("malloc") {
            _ if object.is_musl()
                || is_named(&["libc.so.6", "libc-2.", "libpthread", "libdl.so", "libdl-2."]) =>
            {
                Role::Libc
            }
            _ if is_named(&["ld-", "libgcc_s", "[vdso]"]) => Role::Locking,
            _ if name.contains("ljprof") && name.ends_with(".so") => Role::Ours,
            Some(_) if object.segment(PT_INTERP).is_some() => Role::ProgramWithAllocator,
            Some(_) => Role::Locking,
            None => Role::Program,
        };
        Some(object)
    }

    /// It is the loader too, and has no unwind tables.
    pub fn is_musl(&self) -> bool {
        self.name.starts_with("ld-musl") || self.name == "libc.so"
    }

    /// Whether the address is in a function of musl's that waits for another thread.
    pub fn waits_at(&self, address: u64) -> bool {
        self.is_musl()
            && self.exports.iter().any(|it| WAITS.contains(&it.0) && it.1.contains(&address))
    }

    fn segment(&self, kind: u32) -> Option<&ProgramHeader> {
        self.segments.iter().find(|it| it.p_type == kind)
    }

    fn export(&self, name: &str) -> Option<u64> {
        self.exports.iter().find(|it| it.0 == name).map(|it| it.1.start)
    }

    fn find_exports(&self, memory: &Remote) -> Option<(Exports, Vec<u8>)> {
        let dynamic = self.segment(PT_DYNAMIC)?;
        let entries = read(memory, self.bias + dynamic.p_vaddr, dynamic.p_memsz)?;
        let section = DynamicSection { bytes: &entries, bias: self.bias };
        let whole = |table: Range<u64>| read(memory, table.start, table.end - table.start);
        let (symbols, names) = (whole(section.symbols()?)?, whole(section.names()?)?);
        let symbols = Symtab::parse(&symbols, 0, symbols.len() / 24, format()).ok()?;
        let exports = symbols.iter().filter(|it| it.st_shndx != 0).filter_map(|symbol| {
            let name = names.get(symbol.st_name..)?.split(|&byte| byte == 0).next()?;
            let name = WANTED.into_iter().chain(WAITS).find(|it| it.as_bytes() == name)?;
            let start = self.bias.wrapping_add(symbol.st_value);
            Some((name, start..start.saturating_add(symbol.st_size)))
        });
        Some((exports.collect(), names))
    }
}

fn format() -> Ctx {
    Ctx::new(Container::Big, Endian::Little)
}

impl Libc {
    pub fn find(objects: &[Object], memory: &Remote) -> Result<Self> {
        let parts = || objects.iter().filter(|it| it.role == Role::Libc);

        if parts().next().is_none() {
            bail!(
                "it is linked statically, or is no {} program, and cannot load a library; `ljprof heap` needs none",
                crate::arch::PROCESSOR.name
            );
        }
        let export = |name| {
            parts()
                .find_map(|it| it.export(name))
                .with_context(|| format!("its C library has no {name}"))
        };
        let code = |bytes| {
            let within = |it: &Object| {
                Some(
                    it.code.start
                        + memchr::memmem::find(
                            &read(memory, it.code.start, it.code.end - it.code.start)?,
                            bytes,
                        )? as u64,
                )
            };
            parts()
                .chain(objects.iter().filter(|it| it.name == "[vdso]"))
                .find_map(within)
                .context("its C library is of an unknown kind")
        };
        Ok(Self {
            is_musl: parts().any(Object::is_musl),
            names: parts().flat_map(|it| it.names.clone()).collect(),
            system_call: code(arch::SYSTEM_CALL)?,
            signal_return: code(arch::SIGNAL_RETURN)?,
            errno: export("__errno_location")?,
            dlopen: export("dlopen")?,
            dlsym: export("dlsym")?,
            dlerror: export("dlerror")?,
        })
    }

    pub fn has_version(&self, version: &str) -> bool {
        self.names.split(|&byte| byte == 0).any(|name| name == version.as_bytes())
    }

    /// It is not, after an `exec`.
    pub fn is_in(&self, memory: &Remote) -> bool {
        read(memory, self.signal_return, arch::SIGNAL_RETURN.len() as u64).as_deref()
            == Some(arch::SIGNAL_RETURN)
    }
}
