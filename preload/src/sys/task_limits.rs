//! The limits on how many threads and processes there may be, which are for the host to use up.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use once_cell::sync::OnceCell;

use super::background;

/// A forked child may be one of many, so it leaves at least so many free.
const FOR_SIBLINGS: u64 = 128;

/// The name of the limit that leaves no room for our threads, if one does.
pub fn in_the_way(is_forked: bool) -> Option<&'static str> {
    static CGROUPS: OnceCell<Vec<(PathBuf, u64)>> = OnceCell::new();
    told();
    let ours_end_at = |limit: u64| {
        limit.saturating_sub((limit / 2).clamp(if is_forked { FOR_SIBLINGS } else { 0 }, 1024))
    };
    let is_full = |(folder, limit): &(PathBuf, u64)| {
        number(&folder.join("pids.current")).is_some_and(|used| used >= ours_end_at(*limit))
    };
    if CGROUPS.get_or_init(limited_cgroups).iter().any(is_full) {
        return Some("the cgroup's pids.max");
    }
    let (limit, hard) = getrlimit(Resource::RLIMIT_NPROC).ok()?;
    (!user_has_fewer_than(ours_end_at(limit), (limit, hard), is_forked)).then_some("RLIMIT_NPROC")
}

/// False the first time that this process, its parent or any of their forks asks.
pub fn was_told() -> bool {
    told().is_some_and(|told| told.swap(true, Relaxed))
}

/// In memory that forks share, so it must be made before them.
fn told() -> Option<&'static AtomicBool> {
    static TOLD: OnceCell<Option<&'static AtomicBool>> = OnceCell::new();
    *TOLD.get_or_init(|| {
        let (access, kind) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
        // SAFETY: a new mapping of zeros, which is never unmapped.
        unsafe {
            let page = libc::mmap(std::ptr::null_mut(), 1, access, kind, -1, 0);
            (page != libc::MAP_FAILED).then(|| &*page.cast())
        }
    })
}

/// Only the kernel has the count, and it tells by refusing a thread under a lower limit.
fn user_has_fewer_than(tasks: u64, (limit, hard): (u64, u64), is_alone: bool) -> bool {
    let in_system = nix::sys::sysinfo::sysinfo().map_or(0, |system| system.process_count());
    // Another thread of the host's would meet the lower limit too.
    if u64::from(in_system) < tasks || !(is_alone || background::host_threads() == Some(1)) {
        return true;
    }
    let _ = setrlimit(Resource::RLIMIT_NPROC, tasks, hard);
    let probe = background::spawn("ljprof-probe", || {});
    let _ = setrlimit(Resource::RLIMIT_NPROC, limit, hard);
    probe.is_ok()
}

fn number(path: &Path) -> Option<u64> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

/// Ours and those above it, each with its limit.
fn limited_cgroups() -> Vec<(PathBuf, u64)> {
    let memberships = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let folders =
        memberships.lines().filter_map(|line| match line.split_once(':')?.1.split_once(":/")? {
            ("", path) => Some((Path::new("/sys/fs/cgroup"), Path::new(path))),
            ("pids", path) => Some((Path::new("/sys/fs/cgroup/pids"), Path::new(path))),
            _ => None,
        });
    let folders = folders.flat_map(|(root, path)| path.ancestors().map(|path| root.join(path)));
    folders.filter_map(|folder| Some((folder.clone(), number(&folder.join("pids.max"))?))).collect()
}
