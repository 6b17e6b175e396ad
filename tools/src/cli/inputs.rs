//! What every command that reads captures takes.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use regex_lite::Regex;

use super::values::folder_parser;
use crate::debug_files::DebugFolders;
use crate::input::{Filters, Inputs};

const HEADING: &str = "Filters";

#[derive(Args)]
pub struct InputArgs {
    /// Captures, or folders of them, to merge; they can be gzipped, and `-` is stdin
    #[arg(required = true, value_name = "FILE")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    debug: DebugArgs,
    #[command(flatten)]
    filters: FilterArgs,
}

impl From<InputArgs> for Inputs {
    fn from(args: InputArgs) -> Self {
        Self { paths: args.paths, debug: args.debug.into(), filters: args.filters.into() }
    }
}

#[derive(Args)]
pub struct DebugArgs {
    /// Also look here for the debug files of native code; can be repeated
    #[arg(long = "debug-dir", value_name = "DIR", value_parser = folder_parser())]
    folders: Vec<PathBuf>,
}

impl From<DebugArgs> for DebugFolders {
    fn from(args: DebugArgs) -> Self {
        Self { folders: args.folders }
    }
}

#[derive(Args)]
pub struct FilterArgs {
    /// Start this long after the start of the earliest file, such as 90s or 1m30s
    #[arg(long, value_name = "TIME", value_parser = parse_time, help_heading = HEADING)]
    from: Option<Duration>,
    /// End this long after the start of the earliest file
    #[arg(long, value_name = "TIME", value_parser = parse_time, help_heading = HEADING)]
    to: Option<Duration>,
    /// Only these processes
    #[arg(long, value_name = "PID", value_delimiter = ',', help_heading = HEADING)]
    pid: Vec<u32>,
    /// Only these VMs, which each process numbers from 1
    #[arg(long, value_name = "N", value_delimiter = ',', help_heading = HEADING)]
    vm: Vec<u32>,
    /// Only the stacks with a frame that matches
    #[arg(long, value_name = "REGEX", help_heading = HEADING)]
    focus: Vec<Regex>,
    /// Leave out the stacks with a frame that matches
    #[arg(long, value_name = "REGEX", help_heading = HEADING)]
    ignore: Vec<Regex>,
}

impl From<FilterArgs> for Filters {
    fn from(args: FilterArgs) -> Self {
        Self {
            from: args.from,
            to: args.to,
            pid: args.pid,
            vm: args.vm,
            focus: args.focus,
            ignore: args.ignore,
        }
    }
}

/// A bare number is in seconds.
fn parse_time(text: &str) -> Result<Duration, String> {
    let parsed = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    parsed.ok_or_else(|| "expected a time such as 250ms, 1.5s or 2m30s".into())
}
