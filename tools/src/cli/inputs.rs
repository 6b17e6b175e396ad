//! What every command that reads captures takes.

use ljprof_core::event::{HeapKind, Text};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use regex_lite::Regex;

use super::clock;
use super::values::{folder_parser, heap_parser, parse_time};
use crate::debug_files::DebugFolders;
use crate::input::{Filters, Inputs, Scope};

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
    /// Which heap the memory figures are of [default: lua, if it was recorded]
    #[arg(long, value_parser = heap_parser(), ignore_case = true, help_heading = HEADING)]
    heap: Option<HeapKind>,
    /// Start this long after the start of the earliest file, such as 90s or 1m30s
    #[arg(long, value_name = "TIME", value_parser = parse_time, help_heading = HEADING)]
    from: Option<Duration>,
    /// End this long after the start of the earliest file
    #[arg(long, value_name = "TIME", value_parser = parse_time, help_heading = HEADING)]
    to: Option<Duration>,
    /// Start at this time of the clock, such as 14:00, 'yesterday 14:00', -1h or an ISO date
    #[arg(long, value_name = "WHEN", value_parser = clock::parse, allow_hyphen_values = true, conflicts_with_all = ["from", "to"], help_heading = HEADING)]
    since: Option<u64>,

    /// End at this time of the clock
    #[arg(long, value_name = "WHEN", value_parser = clock::parse, allow_hyphen_values = true, conflicts_with_all = ["from", "to"], help_heading = HEADING)]
    until: Option<u64>,

    /// Only the captures of these machines
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = HEADING)]
    host: Vec<String>,

    /// Also read the folders within a folder
    #[arg(short, long, help_heading = HEADING)]
    recursive: bool,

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
    /// Only what has this label, with a value that matches, such as 'uri=^/api/'; can be repeated
    #[arg(long, value_name = "KEY=REGEX", value_parser = parse_label, help_heading = HEADING)]
    label: Vec<(Text, Regex)>,
    /// Split by these labels: procedure, uri, fiber, phase, thread, or a program's own
    #[arg(long, value_name = "KEY", value_delimiter = ',', value_parser = parse_key, help_heading = HEADING)]
    group_by: Vec<Text>,
}

impl From<FilterArgs> for Filters {
    fn from(args: FilterArgs) -> Self {
        Self {
            scope: Scope {
                since: args.since,
                until: args.until,
                hosts: args.host,
                recursive: args.recursive,
            },
            heap: args.heap,
            from: args.from,
            to: args.to,
            pid: args.pid,
            vm: args.vm,
            focus: args.focus,
            ignore: args.ignore,
            labels: args.label,
            group_by: args.group_by,
        }
    }
}

fn parse_key(text: &str) -> Result<Text, String> {
    let key = Some(text.trim())
        .filter(|key| !key.is_empty())
        .ok_or("expected a label's key, such as uri")?;
    Ok(key.as_bytes().into())
}

fn parse_label(text: &str) -> Result<(Text, Regex), String> {
    let (key, pattern) = text.split_once('=').ok_or("expected KEY=REGEX, such as 'uri=^/api/'")?;
    Ok((parse_key(key)?, Regex::new(pattern.trim()).map_err(|error| error.to_string())?))
}
