//! Opens captures for a report, as one profile.

mod files;
mod filters;
mod origin;
mod progress;
mod warnings;

pub use files::is_capture;
pub use filters::Filters;
pub use origin::{Opened, Origin, tolerate_cut};
pub use warnings::{
    Code, ENDED_EARLY, Warning, cut_message, dropped_memory_message, print_warning,
};

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use clap::builder::{PathBufValueParser, PossibleValue, PossibleValuesParser, TypedValueParser};
use ljprof_core::analysis::{Builder, File, Metric, Observer, Profile};

use crate::debug_files::{DebugFolders, Named, Names};
use crate::text::{counted, plain_path};
use crate::view::{View, ViewOptions};
use files::Files;
use progress::Progress;

/// What every command that reads captures takes.
#[derive(Args, Clone)]
pub struct Inputs {
    /// Captures, or folders of them, to merge; they can be gzipped, and `-` is stdin
    #[arg(required = true, value_name = "FILE")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub debug: DebugFolders,
    #[command(flatten)]
    pub filters: Filters,
}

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
    skipped: Vec<Warning>,
    debug: DebugFolders,
    other_builds: BTreeSet<PathBuf>,
}

pub struct InputFile {
    pub path: PathBuf,
    /// The path, fit to print.
    pub name: String,
    pub origin: Origin,
    /// The length of a file that stops in the middle of a chunk.
    cut_at: Option<u64>,
}

impl Inputs {
    pub fn new(paths: Vec<PathBuf>, filters: Filters) -> Self {
        Self { paths, debug: DebugFolders::default(), filters }
    }

    pub fn open(&self) -> Result<Input> {
        self.read(None, false)
    }

    /// Also shows `observer` each selected event.
    pub fn open_with(&self, observer: &mut dyn Observer) -> Result<Input> {
        self.read(Some(observer), false)
    }

    /// Also fills `Profile::shares`.
    pub fn open_by_vm(&self) -> Result<Input> {
        self.read(None, true)
    }

    fn read(&self, observer: Option<&mut dyn Observer>, by_vm: bool) -> Result<Input> {
        let Files { mut found, skipped } = Files::find(&self.paths)?;
        let starts = found.iter().map(|file| file.meta.started_unix_nanos);
        let origin_unix_nanos = starts.filter(|&start| start != 0).min().unwrap_or(0);
        self.filters.choose_files(&mut found, origin_unix_nanos)?;

        let progress = Progress::new(found.iter().map(|file| file.bytes).sum());
        let patterns = self.filters.patterns();
        let selection = self.filters.selection(&patterns, by_vm);
        let observer = observer.map(|observer| observer as &mut dyn Observer);
        let mut builder = Builder::new(origin_unix_nanos, selection, observer);
        let (mut files, mut names) = (Vec::new(), Names::new(&self.debug));
        for mut file in found {
            let (read, error) = builder.read(&mut Named::new(file.source(&progress)?, &mut names));
            let cut_at = tolerate_cut(&file.name, error, read.events > 0)?;
            files.push(InputFile { path: file.path, name: file.name, origin: file.origin, cut_at });
        }
        let profile = builder.finish();
        self.filters.check(&profile.recording)?;

        let name = match (&files[..], &self.paths[..]) {
            ([file], _) => file.name.clone(),
            (_, [folder]) => plain_path(folder),
            _ => counted(files.len() as u64, "file"),
        };
        let is_ours = files.iter().any(|file| file.origin == Origin::Ljprof);
        let origin = if is_ours { Origin::Ljprof } else { Origin::Tarantool };
        Ok(Input {
            name,
            origin,
            profile,
            files,
            filters: self.filters.describe(),
            skipped,
            debug: self.debug.clone(),
            other_builds: names.other_builds,
        })
    }
}

impl Input {
    pub fn view(&self, options: ViewOptions) -> View<'_> {
        View::new(&self.profile, options, &self.debug)
    }

    pub fn each_file(&self) -> impl Iterator<Item = (&InputFile, &File)> {
        self.files.iter().zip(&self.profile.recording.files)
    }

    /// The metric asked for, or else every one that was recorded. Never empty.
    pub fn metrics(&self, asked: Option<Metric>) -> Result<Vec<Metric>> {
        let name = &self.name;
        let recorded: Vec<_> = (Metric::ALL.into_iter())
            .filter(|metric| metric.is_recorded(&self.profile.recording.meta))
            .filter(|&metric| self.origin == Origin::Ljprof || metric != Metric::RetainedBytes)
            .collect();
        match asked {
            None if recorded.is_empty() => bail!("{name}: it records neither CPU time nor memory"),
            None => Ok(recorded),
            Some(metric) if recorded.contains(&metric) => Ok(vec![metric]),
            Some(metric) => bail!("{name}: {}", not_recorded(metric, self.origin)),
        }
    }
}

pub fn not_recorded(metric: Metric, origin: Origin) -> &'static str {
    match (origin, metric) {
        (Origin::Ljprof, Metric::Cpu) => "CPU time was not recorded; use LJPROF=cpu,mem",
        (Origin::Ljprof, _) => "memory was not recorded; use LJPROF=cpu,mem",
        (Origin::Tarantool, Metric::Cpu) => "a memprof file holds no CPU samples",
        (Origin::Tarantool, Metric::RetainedBytes) => {
            "Tarantool's files do not record collections, so what is retained is not known"
        }
        (Origin::Tarantool, _) => "a sysprof file holds no memory events",
    }
}

pub fn describe(metric: Metric) -> &'static str {
    match metric {
        Metric::Cpu => "CPU time",
        Metric::AllocBytes => "Bytes allocated",
        Metric::AllocCount => "Blocks allocated",
        Metric::LiveBytes => "Bytes live at the end",
        Metric::LiveCount => "Blocks live at the end",
        Metric::PeakBytes => "Bytes live at the peak",
        Metric::RetainedBytes => "Live bytes that survived the last collection",
    }
}

pub fn folder_parser() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new()
        .try_map(|path| path.is_dir().then_some(path).ok_or("it is not a folder"))
}

pub fn metric_parser() -> impl TypedValueParser<Value = Metric> {
    let values = Metric::ALL.map(|metric| PossibleValue::new(metric.name()).help(describe(metric)));
    PossibleValuesParser::new(values).try_map(|name| {
        Metric::ALL.into_iter().find(|metric| metric.name() == name).ok_or("unknown metric")
    })
}
