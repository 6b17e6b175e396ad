//! The library as an entry of `LD_PRELOAD`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// The loader splits `LD_PRELOAD` at these, and has no way to escape them.
pub const SEPARATORS: &[u8] = b": ";

/// A copy of the library that no other user can change.
pub struct Library {
    pub path: PathBuf,
    /// What to know before the path is handed to a service.
    pub(super) caveat: Option<String>,
}

impl Library {
    /// Our own `LD_PRELOAD`, with the library in it.
    pub fn preload_list(&self) -> OsString {
        add_to_preload(&std::env::var_os("LD_PRELOAD").unwrap_or_default(), &self.path)
    }
}

/// Adds `library` to an `LD_PRELOAD` list, in place of any other copy of itself. It goes last,
/// because sanitizers insist on being first.
fn add_to_preload(list: &OsStr, library: &Path) -> OsString {
    let is_ours = |entry: &[u8]| {
        let name = crate::text::base_name(entry);
        name == b"libljprof.so" || name.starts_with(b"libljprof-") && name.ends_with(b".so")
    };
    let mut entries: Vec<&[u8]> = list
        .as_bytes()
        .split(|byte| SEPARATORS.contains(byte))
        .filter(|entry| !entry.is_empty() && !is_ours(entry))
        .collect();
    entries.push(library.as_os_str().as_bytes());
    OsString::from_vec(entries.join(&b':'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_libraries_stay_and_other_copies_go() {
        let add = |list: &str| add_to_preload(list.as_ref(), "/a/libljprof.so".as_ref());
        assert_eq!(add(""), "/a/libljprof.so");
        assert_eq!(
            add("x.so libljprof.so::/b/libljprof.so:/y.so /c/libljprof-0f.so"),
            "x.so:/y.so:/a/libljprof.so"
        );
    }
}
