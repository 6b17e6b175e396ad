//! What `/proc` tells of a process.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};

use crate::text::plain;

pub struct Process {
    pub pid: u32,
    /// Its id in its own pid namespace.
    pub inner_pid: u32,
    pub name: String,
    pub is_stopped: bool,
}

impl Process {
    pub fn find(pid: u32) -> Result<Self> {
        let Some(status) = status(pid) else { bail!("there is no such process") };
        let field = |name| field(&status, name).unwrap_or_default();
        if field("State").starts_with(['Z', 'X']) && field("Threads") == "1" {
            bail!("it has ended");
        }
        if field("Tgid") != pid.to_string() {
            bail!("it is a thread of process {}", field("Tgid"));
        }
        let inner_pid = field("NSpid").rsplit('\t').next().and_then(|id| id.parse().ok());
        Ok(Self {
            pid,
            inner_pid: inner_pid.unwrap_or(pid),
            name: plain(field("Name").as_bytes()),
            is_stopped: field("State").starts_with(['T', 't']),
        })
    }

    pub fn file(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.pid).into()
    }

    pub fn threads(&self) -> Vec<u32> {
        let entries = fs::read_dir(self.file("task")).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
    }

    /// The library starts its threads with the first VM.
    pub fn has_our_threads(&self) -> bool {
        self.has_thread(b"ljprof")
    }

    /// Other than the main one, whose name begins so.
    pub fn has_thread(&self, name: &[u8]) -> bool {
        self.threads().into_iter().any(|thread| self.is_named(thread, name))
    }

    pub fn host_threads(&self) -> Vec<u32> {
        self.threads().into_iter().filter(|&thread| !self.is_named(thread, b"ljprof")).collect()
    }

    fn is_named(&self, thread: u32, name: &[u8]) -> bool {
        thread != self.pid
            && fs::read(self.file(&format!("task/{thread}/comm")))
                .is_ok_and(|it| it.starts_with(name))
    }

    /// The main one, unless that has ended and so has no memory.
    pub fn live_thread(&self) -> u32 {
        self.threads().into_iter().find(|&it| !has_ended(it)).unwrap_or(self.pid)
    }

    pub fn has_shadow_stack(&self) -> bool {
        status(self.pid).is_some_and(|it| {
            field(&it, "x86_Thread_features").is_some_and(|it| it.contains("shstk"))
        })
    }

    /// Whether a path of ours leads to the same file for it.
    pub fn shares_file(&self, path: &Path) -> bool {
        identity(path).is_some()
            && identity(path)
                == identity(&self.file("root").join(path.strip_prefix("/").unwrap_or(path)))
    }

    /// `None` if we may not look.
    pub fn has_library(&self) -> Option<bool> {
        let maps = fs::read(self.file("maps")).ok()?;
        Some(
            String::from_utf8_lossy(&maps)
                .lines()
                .any(|it| it.contains("libljprof") || it.ends_with("/ljprof.so")),
        )
    }

    /// Why a process that has none of our threads has none.
    pub fn explain_silence(&self) -> anyhow::Error {
        let name = &self.name;
        match self.has_library() {
            Some(false) => anyhow!(
                "{name} has not loaded libljprof.so; use `ljprof attach`, or start it with LD_PRELOAD or \
                 `ljprof run`"
            ),
            Some(true) => anyhow!(
                "{name} has loaded libljprof.so, but has made no LuaJIT VM yet, or LJPROF or \
                 LJPROF_CHILDREN has turned ljprof off in it"
            ),
            None => anyhow!("ljprof is not running in {name}, and only its owner can see why"),
        }
    }

    /// `None` if we may not look.
    pub fn shares_our_network(&self) -> Option<bool> {
        Some(identity(&self.file("ns/net"))? == identity("/proc/self/ns/net".as_ref())?)
    }

    /// A path of the process's, as we can open it: it may have mounts or a root of its own.
    pub fn reachable(&self, path: &Path) -> PathBuf {
        let through_root = self.file("root").join(path.strip_prefix("/").unwrap_or(path));
        let is_hidden = identity(&through_root).is_some_and(|file| identity(path) != Some(file));
        if is_hidden { through_root } else { path.into() }
    }
}

/// Children, their children and so on, each after its parent.
pub fn descendants(ancestor: u32) -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut parents: Vec<(u32, u32)> = entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter_map(|pid| Some((pid, field(&status(pid)?, "PPid")?.parse().ok()?)))
        .collect();
    let mut family = vec![ancestor];
    let mut visited = 0;
    while let Some(&member) = family.get(visited) {
        family.extend(parents.extract_if(.., |(_, parent)| *parent == member).map(|(pid, _)| pid));
        visited += 1;
    }
    family.split_off(1)
}

/// A field of its status that holds numbers, such as `Groups`. Empty for a process that has gone.
pub fn numbers(pid: u32, name: &str) -> Vec<u32> {
    let status = status(pid).unwrap_or_default();
    field(&status, name).unwrap_or_default().split_whitespace().flat_map(str::parse).collect()
}

pub fn has_ended(thread: u32) -> bool {
    status(thread)
        .is_none_or(|status| field(&status, "State").is_some_and(|it| it.starts_with(['Z', 'X'])))
}

fn status(pid: u32) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/status")).ok()?).into())
}

fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}
