//! Whether a user can make captures in a folder, found by trying.

use std::io::Write;
use std::path::{Path, PathBuf};

use ljprof_core::settings::{NameFacts, OutPattern};
use nix::unistd::{Gid, getegid, geteuid, getgroups};

use super::Problem;
use crate::sys;
use crate::text::plain_path;

#[derive(Clone, PartialEq, Eq)]
pub struct User {
    pub id: u32,
    pub group: u32,
    pub groups: Vec<u32>,
}

impl User {
    pub fn current() -> Self {
        let groups = getgroups().unwrap_or_default().into_iter().map(Gid::as_raw).collect();
        Self { id: geteuid().as_raw(), group: getegid().as_raw(), groups }
    }
}

/// Where a process would put its first capture.
pub fn of(out: &OutPattern, executable: &Path, pid: u32) -> PathBuf {
    let host_name = nix::unistd::gethostname().unwrap_or_default();
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    let mut path = out.expand(&NameFacts {
        executable: executable.as_os_str(),
        pid,
        host_name: &host_name,
        number: 1,
        unix_seconds: now.as_secs(),
    });
    path.pop();
    path
}

/// `None` if we may not act as `user`.
pub fn check(folder: &Path, user: &User) -> Option<Result<(), Problem>> {
    let attempt = || {
        let assumed = sys::set_thread_ids(user.id, user.group, &user.groups);
        if assumed.is_err() && user.id != geteuid().as_raw() {
            return None;
        }
        // A full disk still takes an empty file.
        Some(tempfile::tempfile_in(folder).and_then(|mut file| file.write_all(b"\0")))
    };
    // In a thread of its own, whose ids end with it.
    let outcome = std::thread::scope(|scope| scope.spawn(attempt).join()).ok()??;
    Some(outcome.map_err(|error| {
        let (name, id) = (plain_path(folder), user.id);
        Problem::new(
            format!("user {id} cannot write to {name}: {error}"),
            format!(
                "give `-o` or LJPROF_OUT a folder that exists, and that user {id} can write to"
            ),
        )
    }))
}
