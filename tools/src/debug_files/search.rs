//! Finds the files of one build. The paths come from a capture, so they can name anything.

use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::elf::ElfFile;

/// Where distributions install debug files.
const SYSTEM_FOLDER: &str = "/usr/lib/debug";

/// Where else to look for them.
#[derive(Clone, Default)]
pub struct DebugFolders {
    pub folders: Vec<PathBuf>,
}

/// A file with the build id that was asked for.
pub struct Found {
    path: PathBuf,
    pub elf: ElfFile,
}

pub struct Search<'a> {
    folders: Vec<&'a Path>,
    /// The files that were passed over for their build ids.
    pub other_builds: Vec<PathBuf>,
}

impl<'a> Search<'a> {
    pub fn new(folders: &'a [PathBuf]) -> Self {
        let folders = folders.iter().map(PathBuf::as_path).chain([Path::new(SYSTEM_FOLDER)]);
        Self { folders: folders.collect(), other_builds: Vec::new() }
    }

    /// The object itself, its copies and its debug files. With no build id, none can be trusted.
    pub fn files_of(&mut self, path: &[u8], build_id: &[u8]) -> Vec<Found> {
        if build_id.is_empty() {
            return Vec::new();
        }
        let path = Path::new(OsStr::from_bytes(path));
        let (Some(home), Some(name)) = (path.parent(), path.file_name()) else { return Vec::new() };
        let mut debug_name = name.to_owned();
        debug_name.push(".debug");
        let mut paths = self.by_build_id(build_id);
        paths.extend([name, &debug_name].into_iter().flat_map(|name| self.by_name(home, name)));
        let mut found = self.open_each(&paths, build_id);

        let link = found.iter().find_map(|file| {
            let (link, _checksum) = file.elf.link(".gnu_debuglink")?;
            Some(link.file_name()?.to_owned())
        });
        if let Some(link) = link.filter(|link| link != name && *link != debug_name) {
            found.extend(self.open_each(&self.by_name(home, &link), build_id));
        }
        found
    }

    /// The file into which `dwz` has moved the DWARF that `file` shares with others.
    pub fn supplement_of(&mut self, file: &Found) -> Option<Found> {
        let (link, build_id) = file.elf.link(".gnu_debugaltlink")?;
        let mut paths = self.by_build_id(&build_id);
        paths.push(file.path.parent()?.join(&link));
        if let Ok(within) = link.strip_prefix(SYSTEM_FOLDER) {
            paths.extend(self.folders.iter().map(|folder| folder.join(within)));
        }
        paths.iter().find_map(|path| self.open(path, &build_id))
    }

    fn by_build_id(&self, build_id: &[u8]) -> Vec<PathBuf> {
        let digits: String = build_id.iter().map(|byte| format!("{byte:02x}")).collect();
        let Some((first, rest)) = digits.split_at_checked(2) else { return Vec::new() };
        let name = format!(".build-id/{first}/{rest}.debug");
        self.folders.iter().map(|folder| folder.join(&name)).collect()
    }

    /// Where GDB looks for a debug link, and the top of each folder.
    fn by_name(&self, home: &Path, name: &OsStr) -> Vec<PathBuf> {
        let from_root = home.strip_prefix("/").unwrap_or(home);
        let elsewhere =
            self.folders.iter().flat_map(|&folder| [folder.into(), folder.join(from_root)]);
        let folders = elsewhere.chain([home.into(), home.join(".debug")]);
        folders.map(|folder| folder.join(name)).collect()
    }

    fn open_each(&mut self, paths: &[PathBuf], build_id: &[u8]) -> Vec<Found> {
        paths.iter().filter_map(|path| self.open(path, build_id)).collect()
    }

    fn open(&mut self, path: &Path, build_id: &[u8]) -> Option<Found> {
        let found = Found { path: path.into(), elf: ElfFile::new(open_regular(path)?)? };
        if found.elf.build_id().as_deref() == Some(build_id) {
            return Some(found);
        }
        self.other_builds.push(found.path);
        None
    }
}

/// Merely opening a FIFO or a device can block, or set something off.
fn open_regular(path: &Path) -> Option<fs::File> {
    fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    // It may have been replaced since.
    let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
    let file = OpenOptions::new().read(true).custom_flags(flags).open(path).ok()?;
    file.metadata().ok()?.is_file().then_some(file)
}
