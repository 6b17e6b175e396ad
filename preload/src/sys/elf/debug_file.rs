//! Finds the separate file that has a stripped object's symbols, where GDB would.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::file::ElfFile;
use super::identity::ObjectFile;

/// Where distributions install them.
const SYSTEM_FOLDER: &str = "/usr/lib/debug";

/// `own` is the object's own file. With no build id, no other can be trusted.
pub fn debug_file(object: &ObjectFile, own: Option<&ElfFile>) -> Option<ElfFile> {
    let (first, rest) = object.build_id.split_first()?;
    let open = |path: PathBuf| {
        ElfFile::open(&path).filter(|elf| path != object.path && elf.build_id() == object.build_id)
    };
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    open(format!("{SYSTEM_FOLDER}/.build-id/{first:02x}/{rest}.debug").into()).or_else(|| {
        let link = own?.debug_link()?;
        let (name, home) =
            (Path::new(OsStr::from_bytes(&link)).file_name()?, object.path.parent()?);
        let in_system = Path::new(SYSTEM_FOLDER).join(home.strip_prefix("/").ok()?);
        [home.into(), home.join(".debug"), in_system].into_iter().find_map(|it| open(it.join(name)))
    })
}
