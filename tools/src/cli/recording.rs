//! Flags that stand for `LJPROF*` variables.

use std::path::Path;

use clap::Args;
use clap::builder::{OsStringValueParser, TypedValueParser};

use crate::variables::{Assignment, escape_placeholders};

/// Accepts what `variable` accepts.
pub fn like(variable: &'static str) -> impl TypedValueParser<Value = Assignment> {
    OsStringValueParser::new().try_map(move |value| Assignment::new(variable, value))
}

/// Accepts a path for `variable`, and makes it absolute: the host may run in another folder.
pub fn like_path(variable: &'static str) -> impl TypedValueParser<Value = Assignment> {
    OsStringValueParser::new().try_map(move |value| {
        if value.is_empty() {
            return Err("expected a path".into());
        }
        let mut folder = std::env::current_dir()
            .map_err(|error| format!("cannot find the working directory: {error}"))?
            .into_os_string();
        if variable == "LJPROF_OUT" {
            folder = escape_placeholders(&folder);
        }
        Assignment::new(variable, Path::new(&folder).join(value).into())
    })
}

/// The choices that can differ from one recording to the next.
#[derive(Args)]
#[command(next_help_heading = "Recording")]
pub struct RecordingArgs {
    /// The capture's path or folder, with %e executable, %p pid, %h host, %n number, %t time
    /// [default: %e-%p-%n.ljprof]
    #[arg(short, long, value_name = "FILE", value_parser = like_path("LJPROF_OUT"))]
    out: Option<Assignment>,

    /// What to record: any of cpu, mem, wait and native with commas between them, or all
    /// [default: cpu,mem]
    #[arg(long, value_parser = like("LJPROF"))]
    mode: Option<Assignment>,

    /// CPU samples a second, up to 10000 [default: 997]
    #[arg(long, value_name = "RATE", value_parser = like("LJPROF_HZ"))]
    hz: Option<Assignment>,

    /// Mean bytes between sampled allocations, or `all` [default: 32k]
    #[arg(long, value_name = "SIZE", value_parser = like("LJPROF_MEM_INTERVAL"))]
    mem_interval: Option<Assignment>,

    /// Lower both rates as needed, to keep their cost within this share of CPU time, such as 1%
    #[arg(long, value_name = "SHARE", value_parser = like("LJPROF_BUDGET"))]
    budget: Option<Assignment>,

    /// Stop recording after this long, such as 30s
    #[arg(long, value_name = "TIME", value_parser = like("LJPROF_DURATION"))]
    duration: Option<Assignment>,

    /// Begin a new file this often, such as 5m
    #[arg(long, value_name = "TIME", value_parser = like("LJPROF_ROTATE"))]
    rotate: Option<Assignment>,

    /// The disk that one process may use, or `none` [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = like("LJPROF_MAX_DISK"))]
    max_disk: Option<Assignment>,

    /// Delete the finished captures in the output folder that are older than this, such as 48h
    #[arg(long, value_name = "TIME", value_parser = like("LJPROF_KEEP"))]
    keep: Option<Assignment>,

    /// Delete the oldest finished captures in the output folder, to keep them all within this size
    #[arg(long, value_name = "SIZE", value_parser = like("LJPROF_MAX_FOLDER"))]
    max_folder: Option<Assignment>,
}

impl RecordingArgs {
    /// The flags that were given.
    pub fn assignments(self) -> Vec<Assignment> {
        let Self {
            out,
            mode,
            hz,
            mem_interval,
            budget,
            duration,
            rotate,
            max_disk,
            keep,
            max_folder,
        } = self;
        [out, mode, hz, mem_interval, budget, duration, rotate, max_disk, keep, max_folder]
            .into_iter()
            .flatten()
            .collect()
    }
}
