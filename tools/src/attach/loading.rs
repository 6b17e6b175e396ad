//! Has a process load the library.

use std::fs;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, bail, ensure};
use ljprof_core::attach::{ENTRY, MARK};

use super::caller::Caller;
use super::objects::Libc;
use crate::control::process::Process;
use crate::library::{self, IS_FOR_MUSL, OTHER_LIBC};
use crate::text::plain;

pub struct Library {
    bytes: Vec<u8>,
    /// With the mark, if the process sees the same file there. Many can then share its pages.
    path: Option<Vec<u8>>,
}

impl Library {
    pub fn for_process(process: &Process, libc: &Libc) -> Result<Self> {
        let library = match libc.is_musl == IS_FOR_MUSL {
            true => library::locate()?,
            false => library::locate_other()?.with_context(|| {
                format!(
                    "it uses {OTHER_LIBC}, and this library is not built for that; {}",
                    library::how_to_get_other()
                )
            })?,
        };
        let path = library.path;
        let marked = [MARK.as_bytes(), &path.as_os_str().as_bytes()[1..]].concat();
        let bytes = fs::read(&path)?;
        // An old loader that fails keeps the library, half loaded.
        if !libc.is_musl
            && let Some(version) =
                needed_versions(&bytes)?.into_iter().find(|it| !libc.has_version(it))
        {
            bail!(
                "its glibc is too old: this build of the library needs {version}, and that of the .deb or the tarball only 2.17"
            );
        }
        Ok(Self { bytes, path: process.shares_file(&path).then_some(marked) })
    }

    /// Gives the address of its entry. A copy that is already there is the one to use.
    pub fn load(&self, thread: u32, caller: &mut Caller, libc: &Libc) -> Result<u64> {
        // Libraries that come later are to find its `__gmon_start__`.
        const FLAGS: i32 = libc::RTLD_NOW | libc::RTLD_GLOBAL;
        let open = |caller: &mut Caller, path: &[u8], flags: i32| {
            let path = caller.put(path)?;
            caller.call(libc.dlopen, [path, flags as u64, 0])
        };
        let mut handle = open(caller, b"libljprof.so", libc::RTLD_NOW | libc::RTLD_NOLOAD)?;
        if let (0, Some(path)) = (handle, &self.path) {
            handle = open(caller, path, FLAGS)?;
        }
        if handle == 0 {
            // A file in memory crosses any mount namespace, and needs no right to a folder.
            let name = caller.put(b"libljprof.so")?;
            let file = caller
                .system_call(libc::SYS_memfd_create, [name, libc::MFD_CLOEXEC.into(), 0, 0, 0, 0])
                .context("it cannot make a file in memory")?;
            let written = fs::write(format!("/proc/{thread}/fd/{file}"), &self.bytes)
                .context("cannot hand it the library");
            let opened = written.and_then(|()| {
                open(caller, format!("/proc/thread-self/fd{MARK}{file}").as_bytes(), FLAGS)
            });
            caller.system_call(libc::SYS_close, [file, 0, 0, 0, 0, 0])?;
            handle = opened?;
        }
        let name = caller.put(ENTRY.as_bytes())?;
        let entry = if handle == 0 { 0 } else { caller.call(libc.dlsym, [handle, name, 0])? };
        if entry == 0 {
            let error = caller.call(libc.dlerror, [0; 3])?;
            let error = plain(&caller.text(error));
            ensure!(
                handle == 0,
                "it has loaded the library of an earlier release, which cannot be attached to"
            );
            bail!("it cannot load the library: {error}");
        }
        Ok(entry)
    }
}

fn needed_versions(library: &[u8]) -> Result<Vec<String>> {
    let elf = goblin::elf::Elf::parse(library)?;
    let mut versions = Vec::new();
    for file in elf.verneed.iter().flatten() {
        versions.extend(
            file.iter()
                .filter_map(|it| elf.dynstrtab.get_at(it.vna_name))
                .filter(|it| it.starts_with("GLIBC_"))
                .map(String::from),
        );
    }
    Ok(versions)
}
