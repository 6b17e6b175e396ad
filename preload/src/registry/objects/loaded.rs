//! The loader's list of objects, read from memory. Runs on the host's threads.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use libc::{Elf64_Phdr, dl_phdr_info};
use ljprof_core::luajit::Memory;

use crate::sys::elf::file as elf;
use crate::sys::elf::identity::{ObjectFile, Source};
use crate::sys::elf::unwind::UnwindInfo;
use crate::sys::{arch, guard, process};

pub struct Loaded {
    pub file: &'static ObjectFile,
    /// As the loader has it.
    name: Vec<u8>,
    pub bias: u64,
    pub code: Range<u64>,
    pub is_ours: bool,
    /// Readable only for as long as the object is loaded.
    pub unwind_info: Option<UnwindInfo<'static>>,
}

impl Loaded {
    /// Whether its unwind tables are still there. The kernel lets nobody write to a running program.
    pub fn is_intact(&self, memory: &impl Memory) -> bool {
        self.file.source != Source::Library
            || self.unwind_info.is_none_or(|info| info.is_readable(memory))
    }

    /// Where the function at `address` starts, which even a stripped object tells. Signal-safe.
    pub fn function_start(&self, address: u64, memory: &impl Memory) -> Option<u64> {
        let info = self.unwind_info.filter(|_| self.is_intact(memory))?;
        Some(self.bias + info.function_at(address - self.bias)?.start)
    }

    /// The code of the function that starts at `entry`, in an object that is never unloaded.
    pub fn function_at(&self, entry: u64) -> Option<Range<u64>> {
        let end = self.unwind_info?.function_at(entry - self.bias)?.end;
        Some(entry..self.code.end.min(self.bias + end))
    }

    pub fn is_musl(&self) -> bool {
        self.file.path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"ld-musl"))
    }

    /// Every process under the preload would otherwise pay to search the libraries that we need.
    pub fn may_hold_lua(&self) -> bool {
        const SYSTEM: [&str; 7] = [
            arch::LOADER,
            "libc.so.6",
            "libdl.so.2",
            "libgcc_s.so.1",
            "libm.so.6",
            "libpthread.so.0",
            "librt.so.1",
        ];
        let name = self.file.path.file_name().unwrap_or_default();
        let is_vdso = matches!(self.file.source, Source::Memory(_));

        !self.is_ours && !is_vdso && !self.is_musl() && !SYSTEM.iter().any(|system| name == *system)
    }
}

/// Calls `visit` until it gives false. The loader's lock keeps each object mapped meanwhile.
pub fn each<F: FnMut(&dl_phdr_info) -> bool>(mut visit: F) {
    unsafe extern "C" fn callback<F: FnMut(&dl_phdr_info) -> bool>(
        info: *mut dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid entry, and our own closure.
        let (info, visit) = unsafe { (&*info, &mut *visit.cast::<F>()) };
        c_int::from(guard::contain(|| visit(info)) != Some(true))
    }
    // SAFETY: the closure outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(callback::<F>), (&raw mut visit).cast()) };
}

/// How many objects the loader has added, and how many it has removed.
pub fn counts() -> (u64, u64) {
    let mut counts = (0, 0);
    each(|info| {
        counts = (info.dlpi_adds, info.dlpi_subs);
        false
    });
    counts
}

/// What is loaded now. An object that is in `known` keeps its identity.
pub fn list(known: &[Arc<Loaded>], files: &mut Vec<&'static ObjectFile>) -> Vec<Arc<Loaded>> {
    let mut objects = Vec::with_capacity(known.len() + 1);
    each(|info| {
        // SAFETY: the loader's name and headers are valid during the callback.
        let (name, headers) = unsafe {
            let name = if info.dlpi_name.is_null() { c"" } else { CStr::from_ptr(info.dlpi_name) };
            (name.to_bytes(), std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()))
        };
        let image = Image { bias: info.dlpi_addr, headers };
        let same = known.iter().find(|known| known.bias == image.bias && known.name == name);
        objects.extend(same.cloned().or_else(|| image.describe(name, files).map(Arc::new)));
        true
    });
    objects
}

struct Image<'a> {
    bias: u64,
    headers: &'a [Elf64_Phdr],
}

impl Image<'_> {
    fn segments(&self, kind: u32, flags: u32) -> impl Iterator<Item = Range<u64>> {
        let wanted =
            move |header: &&Elf64_Phdr| header.p_type == kind && header.p_flags & flags == flags;
        self.headers.iter().filter(wanted).map(|header| {
            let start = self.bias.wrapping_add(header.p_vaddr);
            start..start + header.p_filesz
        })
    }

    /// From `address` to the end of its segment.
    fn bytes(&self, address: u64) -> Option<&'static [u8]> {
        let segment = self.segments(libc::PT_LOAD, libc::PF_R).find(|s| s.contains(&address))?;
        // SAFETY: the segment is readable. Only the unwinder keeps the slice, and reads it only
        // while this object's code is on the stack.
        Some(unsafe { std::slice::from_raw_parts(address as _, (segment.end - address) as usize) })
    }

    fn describe(&self, name: &[u8], files: &mut Vec<&'static ObjectFile>) -> Option<Loaded> {
        let code =
            self.segments(libc::PT_LOAD, libc::PF_X).reduce(|low, high| low.start..high.end)?;
        let file = self.file(name, &code);
        let file = files.iter().copied().find(|&known| *known == file).unwrap_or_else(|| {
            files.push(Box::leak(Box::new(file)));
            files[files.len() - 1]
        });
        Some(Loaded {
            file,
            name: name.into(),
            bias: self.bias,
            is_ours: code.contains(&(counts as fn() -> _ as usize as u64)),
            code,
            unwind_info: self.unwind_info(),
        })
    }

    fn file(&self, name: &[u8], code: &Range<u64>) -> ObjectFile {
        let build_id = self.segments(libc::PT_NOTE, 0).find_map(|notes| {
            elf::build_id(self.bytes(notes.start)?.get(..(notes.end - notes.start) as usize)?)
        });
        let name = Path::new(OsStr::from_bytes(name));
        // SAFETY: it only reads the process's auxiliary vector.
        let vdso = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) };
        let (path, source) = if name.as_os_str().is_empty() {
            (process::command_line().0.clone().into(), Source::Executable)
        } else if code.start == vdso {
            (
                name.into(),
                Source::Memory(code.start..code.end.next_multiple_of(arch::page_size() as u64)),
            )
        } else if name.starts_with("/proc/thread-self/fd") {
            // `ljprof attach` has closed that descriptor, and the number may be the host's now.
            ("/libljprof.so".into(), Source::Library)
        } else {
            (std::path::absolute(name).unwrap_or_else(|_| name.into()), Source::Library)
        };
        ObjectFile { path, build_id: build_id.unwrap_or_default().into(), source }
    }

    fn unwind_info(&self) -> Option<UnwindInfo<'static>> {
        let index = self.segments(libc::PT_GNU_EH_FRAME, 0).next()?;
        let index_bytes = self.bytes(index.start)?.get(..(index.end - index.start) as usize)?;
        let index_address = index.start.wrapping_sub(self.bias);
        let entries_address = UnwindInfo::locate_entries(index_bytes, index_address)?;
        let entries = self.bytes(self.bias.wrapping_add(entries_address))?;
        Some(UnwindInfo { index: index_bytes, index_address, entries, entries_address })
    }
}
