//! The arguments of `ljprof diff`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use ljprof_core::analysis::Metric;

use super::inputs::{DebugArgs, FilterArgs};
use super::values::metric_parser;
use crate::diff::{Diff, Limit, Yardstick};
use crate::view::Frames;

const TRAFFIC: &str = "Unequal traffic";

#[derive(Args)]
#[command(after_help = "\
Examples:
  ljprof diff old.ljprof new.ljprof -o diff.svg
  ljprof diff old/ new/ --normalize --strip-prefix '/srv/releases/*'
  ljprof diff old.ljprof new.ljprof --metric alloc-bytes --fail-above 5%")]
pub struct DiffArgs {
    /// A capture, or a folder of them
    before: PathBuf,
    /// The same, from the run to judge
    after: PathBuf,
    /// What to compare [default: cpu, or alloc-bytes unless both recorded CPU time]
    #[arg(long, value_parser = metric_parser())]
    metric: Option<Metric>,
    /// Take this folder off the start of Lua files' names; `*` is any one folder. Can be repeated
    #[arg(long, value_name = "FOLDER")]
    strip_prefix: Vec<PathBuf>,
    /// Exit with 3 if the total grew by more than this, and by more than sampling error: 5%, 2MiB,
    /// 300ms or a count
    #[arg(long, value_name = "GROWTH", value_parser = Limit::parse)]
    fail_above: Option<Limit>,
    /// Which native frames are shown
    #[arg(long, value_enum, default_value_t = Frames::Mixed)]
    frames: Frames,
    /// How many rows the table has [default: a screenful, or all of them with --json]
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
    /// Also draw a differential flame graph here
    #[arg(short, long, value_name = "FILE.svg")]
    output: Option<PathBuf>,
    #[command(flatten)]
    debug: DebugArgs,
    /// Scale BEFORE to the total of AFTER, and so compare shares
    #[arg(long, group = "yardstick", help_heading = TRAFFIC)]
    normalize: bool,
    /// Scale BEFORE so that this function, which did not change, weighs the same in both
    #[arg(long, group = "yardstick", value_name = "FUNCTION", help_heading = TRAFFIC)]
    normalize_by: Option<String>,
    /// Scale BEFORE by how many requests each run served
    #[arg(long, group = "yardstick", value_name = "BEFORE,AFTER", help_heading = TRAFFIC)]
    #[arg(value_parser = parse_requests)]
    requests: Option<[f64; 2]>,
    #[command(flatten)]
    filters: FilterArgs,
}

impl DiffArgs {
    fn yardstick(&self) -> Yardstick {
        match (&self.normalize_by, self.requests) {
            (Some(name), _) => Yardstick::Function(name.clone()),
            (_, Some(counts)) => Yardstick::Requests(counts),
            _ if self.normalize => Yardstick::Total,
            _ => Yardstick::None,
        }
    }
}

impl From<DiffArgs> for Diff {
    fn from(args: DiffArgs) -> Self {
        Self {
            yardstick: args.yardstick(),
            before: args.before,
            after: args.after,
            metric: args.metric,
            strip_prefix: args.strip_prefix,
            fail_above: args.fail_above,
            frames: args.frames,
            top: args.top.map(NonZeroUsize::get),
            json: args.json,
            output: args.output,
            debug: args.debug.into(),
            filters: args.filters.into(),
        }
    }
}

fn parse_requests(text: &str) -> Result<[f64; 2], &'static str> {
    let count =
        |text: &str| text.trim().parse().ok().filter(|&it: &u64| it > 0).map(|it| it as f64);
    let counts =
        text.split_once(',').and_then(|(before, after)| Some([count(before)?, count(after)?]));
    counts.ok_or("expected two counts above zero, such as 1000,1200")
}
