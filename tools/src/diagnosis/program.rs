//! What a program's file tells of its chances under the preload.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use goblin::elf::Elf;
use goblin::elf::header;
use memchr::memmem;
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{getgid, getuid};

use super::loader::{self, Misfit};
use crate::sys;

/// Why the loader would not put the library into a program.
pub enum Obstacle {
    Misfit(Misfit),
    Static,
    /// It is `setuid` or the like.
    Privileged(&'static str),
}

/// A Lua, as far as the text that its code holds can show one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lua {
    Jit,
    Puc,
}

pub struct Program {
    pub path: PathBuf,
    bytes: Vec<u8>,
}

/// The executable file that a shell would run for `word`, with no link in its path.
pub fn resolve(word: &OsStr) -> Option<PathBuf> {
    resolve_in(word, std::env::var_os("PATH").as_deref())
}

/// As `resolve`, with `folders` for `PATH`.
pub fn resolve_in(word: &OsStr, folders: Option<&OsStr>) -> Option<PathBuf> {
    let is_executable =
        |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0);
    let found = if word.as_bytes().contains(&b'/') {
        Some(word.into()).filter(is_executable)
    } else {
        let folders = folders.unwrap_or("/bin:/usr/bin".as_ref());
        std::env::split_paths(folders).map(|folder| folder.join(word)).find(is_executable)
    };
    found?.canonicalize().ok()
}

impl Program {
    /// One that we may not read, or that is no program, has no contents to speak of.
    pub fn open(path: &Path) -> Self {
        const LARGEST: u64 = 1 << 30;
        let mut bytes = Vec::new();
        if let Some(Ok(file)) = path.is_file().then(|| File::open(path)) {
            let _ = (&file).take(4).read_to_end(&mut bytes);
            // An argument can name a file of any size.
            if bytes == header::ELFMAG || bytes.starts_with(b"#!") {
                let _ = file.take(LARGEST).read_to_end(&mut bytes);
            }
        }
        Self { path: path.into(), bytes }
    }

    pub fn obstacle(&self) -> Option<Obstacle> {
        if let Some(misfit) = loader::misfit(&self.path, None).filter(|it| !it.has_library()) {
            return Some(Obstacle::Misfit(misfit));
        }
        if Elf::parse(&self.bytes).is_ok_and(|elf| elf.interpreter.is_none()) {
            return Some(Obstacle::Static);
        }
        self.privilege().map(Obstacle::Privileged)
    }

    /// What makes the loader distrust its environment.
    fn privilege(&self) -> Option<&'static str> {
        let file = fs::metadata(&self.path).ok()?;
        let is_nosuid = statvfs(&self.path).ok()?.flags().contains(FsFlags::ST_NOSUID);
        let has_capabilities = sys::has_extended_attribute(&self.path, c"security.capability");
        if is_nosuid || self.bytes.starts_with(b"#!") {
            None
        } else if file.mode() & libc::S_ISUID != 0 && file.uid() != getuid().as_raw() {
            Some("is setuid")
        } else if file.mode() & libc::S_ISGID != 0 && file.gid() != getgid().as_raw() {
            Some("is setgid")
        } else {
            (has_capabilities && !getuid().is_root()).then_some("has file capabilities")
        }
    }

    /// The Lua that is compiled into it, with or without symbols.
    pub fn own_lua(&self) -> Option<Lua> {
        // Joined only here, or this very program would seem to hold them.
        let holds = |pieces: [&str; 2], joint| {
            memmem::find(&self.bytes, pieces.join(joint).as_bytes()).is_some()
        };
        if !self.bytes.starts_with(header::ELFMAG) {
            None
        } else if holds(["cannot load incompatible bytecode", "cannot load malformed"], "\0") {
            Some(Lua::Jit)
        } else {
            (holds(["$Lua:", "Lua 5."], " ") || holds(["$LuaVersion:", "Lua 5."], " "))
                .then_some(Lua::Puc)
        }
    }

    /// Whether it holds LuaJIT, or links to it.
    pub fn uses_luajit(&self) -> bool {
        let links = |elf: Elf| elf.libraries.iter().any(|name| name.contains("luajit"));
        self.own_lua() == Some(Lua::Jit) || Elf::parse(&self.bytes).is_ok_and(links)
    }
}
