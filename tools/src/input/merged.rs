//! Captures that have been read into one profile.

use ljprof_core::event::Text;
use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, bail};
use ljprof_core::analysis::{File, Metric, Profile};

use super::{Origin, Warning};
use crate::debug_files::DebugFolders;
use crate::view::{View, ViewOptions};

pub struct Input {
    /// The path that was given, or how many files there are; fit to print.
    pub name: String,
    /// `Tarantool` when every file is.
    pub origin: Origin,
    pub profile: Profile,
    /// In the order of `profile.recording.files`.
    pub files: Vec<InputFile>,
    /// The filters that were given, fit to print.
    pub filters: Option<String>,
    pub group_by: Vec<Text>,
    /// Whether some heap, VM or stack may have been left out.
    pub is_part: bool,
    pub(super) names_heap: bool,
    pub(super) skipped: Vec<Warning>,
    pub(super) debug: DebugFolders,
    pub(super) other_builds: BTreeSet<PathBuf>,
}

pub struct InputFile {
    /// Its path, fit to print.
    pub name: String,
    pub origin: Origin,
    /// The length of a file that stops in the middle of a chunk.
    pub(super) cut_at: Option<u64>,
}

impl Input {
    pub fn view(&self, options: ViewOptions) -> View<'_> {
        View::new(&self.profile, options, &self.debug)
    }

    pub fn views_of_other_heaps(&self, options: ViewOptions) -> Vec<View<'_>> {
        self.profile
            .other_heaps
            .iter()
            .map(|profile| View::new(profile, options, &self.debug))
            .collect()
    }

    pub fn each_file(&self) -> impl Iterator<Item = (&InputFile, &File)> {
        self.files.iter().zip(&self.profile.recording.files)
    }

    /// The metric asked for, or else every one that was recorded, the likeliest first. Never empty.
    pub fn metrics(&self, asked: Option<Metric>) -> Result<Vec<Metric>> {
        let name = &self.name;
        let mut recorded: Vec<_> = (Metric::ALL.into_iter())
            .filter(|metric| metric.is_recorded(&self.profile.recording.meta))
            .filter(|&metric| self.origin == Origin::Ljprof || metric != Metric::RetainedBytes)
            .collect();
        recorded.sort_by_key(|metric| self.names_heap && !metric.is_memory());
        match asked {
            None if recorded.is_empty() => bail!("{name}: it records neither CPU time nor memory"),
            None => Ok(recorded),
            Some(metric) if recorded.contains(&metric) => Ok(vec![metric]),
            Some(_) if self.profile.recording.meta.snapshot.is_some() => {
                bail!("{name}: it is a heap snapshot, which has only held-bytes and held-count")
            }
            Some(metric) => bail!("{name}: {}", not_recorded(metric, self.origin)),
        }
    }
}

pub fn not_recorded(metric: Metric, origin: Origin) -> &'static str {
    match (origin, metric) {
        (_, Metric::HeldBytes | Metric::HeldCount) => {
            "it is no heap snapshot; `ljprof heap PID` takes one"
        }
        (Origin::Ljprof, Metric::Cpu) => "CPU time was not recorded; use LJPROF=cpu,mem",
        (Origin::Ljprof, Metric::Wait) => "waits were not recorded; use LJPROF=all",
        (Origin::Ljprof, Metric::Wall) => "it takes both CPU time and waits; use LJPROF=all",
        (Origin::Tarantool, Metric::Wait | Metric::Wall) => "Tarantool's files hold no waits",
        (Origin::Ljprof, _) => "memory was not recorded; use LJPROF=cpu,mem",
        (Origin::Tarantool, Metric::Cpu) => "a memprof file holds no CPU samples",
        (Origin::Tarantool, Metric::RetainedBytes) => {
            "Tarantool's files do not record collections, so what is retained is not known"
        }
        (Origin::Tarantool, _) => "a sysprof file holds no memory events",
    }
}
