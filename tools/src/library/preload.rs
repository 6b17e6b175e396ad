//! The library as an entry of `LD_PRELOAD`.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The loader splits `LD_PRELOAD` at these, and has no way to escape them.
pub const SEPARATORS: &[u8] = b": ";

/// A copy of the library that no other user can change.
pub struct Library {
    pub path: PathBuf,
    /// What to know before the path is handed to a service.
    pub(super) caveat: Option<String>,
}

/// How a command gets the library, from the most to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Preloading {
    Usual,
    /// Each of the two loaders finds its own library, or else musl's finds none.
    ByLoader,
    Off,
}

impl Library {
    /// One entry for both loaders. Only musl's splits `LD_PRELOAD` at a form feed, and it passes
    /// over in silence what it cannot find. So it takes the end for a path, and glibc's the whole,
    /// which is a link in `folder`.
    pub fn by_loader(glibc: &Self, musl: Option<&Self>, folder: &Path) -> io::Result<Self> {
        let mut path = std::path::absolute(folder)?.join("libljprof-\x0c").into_os_string();
        path.push(musl.map_or("-for-glibc.so".as_ref(), |musl| musl.path.as_os_str()));
        if path.as_bytes().iter().any(|byte| SEPARATORS.contains(byte)) {
            return Err(io::Error::other("its path has a space or a colon"));
        }
        let path = PathBuf::from(path);
        let within: Vec<_> = path.ancestors().skip(1).take_while(|it| !it.exists()).collect();
        for folder in within.into_iter().rev() {
            std::fs::create_dir(folder)?;
            // A host can start a program as another user.
            std::fs::set_permissions(folder, PermissionsExt::from_mode(0o711))?;
        }
        std::os::unix::fs::symlink(&glibc.path, &path)?;
        Ok(Self { path, caveat: None })
    }

    /// Our own `LD_PRELOAD`, with the library in it.
    pub fn preload_list(&self) -> OsString {
        add_to_preload(&std::env::var_os("LD_PRELOAD").unwrap_or_default(), Some(&self.path))
    }

    /// Our own `LD_PRELOAD`, with no copy of the library in it.
    pub fn preload_list_without() -> OsString {
        add_to_preload(&std::env::var_os("LD_PRELOAD").unwrap_or_default(), None)
    }
}

/// Adds `library` to an `LD_PRELOAD` list, in place of any other copy of itself. It goes last,
/// because sanitizers insist on being first.
fn add_to_preload(list: &OsStr, library: Option<&Path>) -> OsString {
    let is_ours = |entry: &[u8]| {
        let name = crate::text::base_name(entry);
        name == b"libljprof.so" || name.starts_with(b"libljprof-") && name.ends_with(b".so")
    };
    let mut entries: Vec<&[u8]> = list
        .as_bytes()
        .split(|byte| SEPARATORS.contains(byte))
        .filter(|entry| !entry.is_empty() && !is_ours(entry))
        .collect();
    entries.extend(library.map(|library| library.as_os_str().as_bytes()));
    OsString::from_vec(entries.join(&b':'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_libraries_stay_and_other_copies_go() {
        let add = |list: &str| add_to_preload(list.as_ref(), Some("/a/libljprof.so".as_ref()));
        assert_eq!(add(""), "/a/libljprof.so");
        assert_eq!(
            add("x.so libljprof.so::/b/libljprof.so:/y.so /c/libljprof-0f.so"),
            "x.so:/y.so:/a/libljprof.so"
        );
    }
}
