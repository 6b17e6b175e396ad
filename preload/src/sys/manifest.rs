//! The file through which `ljprof run` and `ljprof doctor` hear from the programs that they start.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use ljprof_core::notes::Fact;

use super::process;

fn path() -> Option<&'static Path> {
    process::settings()?.manifest.as_deref()
}

/// Tells `ljprof run` or `ljprof doctor`, if one of them is listening.
pub fn note<'a>(facts: impl IntoIterator<Item = (&'a Path, Fact)>) {
    let Some(manifest) = path() else { return };
    let entries: Vec<u8> = facts.into_iter().flat_map(|(file, fact)| fact.entry(file)).collect();
    let mut options = OpenOptions::new();
    options.append(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    let Ok(mut file) = options.open(manifest) else { return };
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the limit outlives the call.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    // Passing the limit would kill the host, and other processes append too.
    let room = entries.len() as u64 + (64 << 10);
    if file.metadata().is_ok_and(|it| it.is_file() && it.len() + room < limit.rlim_cur) {
        let _ = file.write_all(&entries);
    }
}

pub fn has_capture(capture: &Path) -> bool {
    let listed = path().and_then(|manifest| fs::read(manifest).ok()).unwrap_or_default();
    listed.split(|&byte| byte == 0).any(|entry| entry == capture.as_os_str().as_bytes())
}

/// `ljprof run` may have ended, and taken its manifest with it.
pub fn add_capture(capture: &Path) -> Option<()> {
    let mut file =
        OpenOptions::new().append(true).custom_flags(libc::O_NOFOLLOW).open(path()?).ok()?;
    file.write_all(&[capture.as_os_str().as_bytes(), b"\0"].concat()).ok()
}
