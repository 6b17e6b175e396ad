//! `ljprof diff`: what got slower or bigger between two runs.

mod change;
mod comparison;
mod graph;
mod identity;
mod json;
mod limit;
mod matching;
mod screen;
mod warnings;

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use ljprof_core::analysis::Metric;

use crate::debug_files::DebugFolders;
use crate::input::{Filters, Input, Inputs, metric_parser, print_warning};
use crate::output::{Content, Output};
use crate::text::plain_path;
use crate::view::{By, Frames, ViewOptions};
use crate::{style, wrong_usage};
use comparison::{Comparison, Yardstick};
use limit::{Limit, Verdict};

const REGRESSION: u8 = 3;
const TRAFFIC: &str = "Unequal traffic";

#[derive(Args)]
#[command(after_help = "\
Examples:
  ljprof diff old.ljprof new.ljprof -o diff.svg
  ljprof diff old/ new/ --normalize --strip-prefix '/srv/releases/*'
  ljprof diff old.ljprof new.ljprof --metric alloc-bytes --fail-above 5%")]
pub struct Diff {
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
    debug: DebugFolders,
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
    filters: Filters,
}

struct Outcome<'a> {
    inputs: &'a [Input; 2],
    comparison: &'a Comparison,
    yardstick: &'a Yardstick,
    limit: Option<&'a Limit>,
}

impl Diff {
    pub fn run(self) -> Result<ExitCode> {
        self.check_usage();
        let paths = [&self.before, &self.after];
        let output = |path| Output::new(path, paths, Content::Text);
        let (stdout, graph) =
            (output(None)?, self.output.as_deref().map(|it| output(Some(it))).transpose()?);
        let has_table = !graph.as_ref().is_some_and(Output::is_stdout);
        if self.json && !has_table {
            wrong_usage("--json and the flame graph cannot both go to stdout");
        }

        let open = |path: &PathBuf| {
            let inputs = Inputs::new(vec![path.clone()], self.filters.clone());
            Inputs { debug: self.debug.clone(), ..inputs }.open()
        };
        let inputs = [open(&self.before)?, open(&self.after)?];
        let metric = self.shared_metric(&inputs)?;
        self.check_limit(metric);
        let options = ViewOptions { by: By::Function, frames: self.frames };
        let prefixes: Vec<_> = self.strip_prefix.iter().map(|it| plain_path(it)).collect();
        let (yardstick, limit) = (self.yardstick(), self.fail_above.as_ref());
        let views = inputs.each_ref().map(|input| input.view(options));
        let comparison = Comparison::new(&inputs, &views, metric, &prefixes, &yardstick)?;
        let outcome =
            Outcome { inputs: &inputs, comparison: &comparison, yardstick: &yardstick, limit };
        let of_runs = [0, 1].map(|run| inputs[run].warnings(&views[run], &[metric]));
        let warnings = warnings::of(&inputs, &comparison, limit);

        let top = self.top.map(NonZeroUsize::get);
        let mut written = graph.map_or(Ok(()), |it| it.write(|out| graph::write(out, &outcome)));
        if self.json {
            written = written
                .and(stdout.write(|out| Ok(json::write(out, &outcome, &of_runs, &warnings, top)?)));
        } else if has_table {
            let mut out = style::stdout();
            let printed = screen::write(&mut out, &outcome, top).and_then(|()| out.flush());
            written = written.and(printed.context("cannot write to stdout"));
        }
        // Last, where they stay in sight.
        inputs.iter().zip(&of_runs).for_each(|(input, warnings)| input.print_warnings(warnings));
        warnings.iter().for_each(|warning| print_warning("diff", &warning.message));
        if let Some(verdict) = screen::verdict(&outcome).filter(|_| self.json || !has_table) {
            let _ = writeln!(io::stderr(), "ljprof: {verdict}");
        }

        let has_failed = limit.is_some_and(|it| it.judge(comparison.total()) == Verdict::Failed);
        match written {
            // A reader that has left must not turn a regression into success.
            Err(error) if !crate::is_closed_pipe(&error) => Err(error),
            _ => Ok(if has_failed { REGRESSION.into() } else { ExitCode::SUCCESS }),
        }
    }

    fn check_usage(&self) {
        if self.normalize && self.fail_above.is_some() {
            wrong_usage(
                "--normalize makes the totals equal, so --fail-above could never fail; \
                 use --requests BEFORE,AFTER or --normalize-by FUNCTION",
            );
        }
        if [&self.before, &self.after] == [Path::new("-"); 2] {
            wrong_usage("only one of BEFORE and AFTER can be stdin");
        }
        let extension = self.output.as_deref().and_then(Path::extension);
        if extension.is_some_and(|extension| !extension.eq_ignore_ascii_case("svg")) {
            wrong_usage("-o draws a flame graph, so name it FILE.svg; the table goes to stdout");
        }
        self.metric.into_iter().for_each(|metric| self.check_limit(metric));
    }

    fn check_limit(&self, metric: Metric) {
        if let Some(misfit) = self.fail_above.as_ref().and_then(|limit| limit.misfit(metric)) {
            wrong_usage(&misfit);
        }
    }

    fn shared_metric(&self, [before, after]: &[Input; 2]) -> Result<Metric> {
        let of_after = after.metrics(self.metric)?;
        let shared = before.metrics(self.metric)?.into_iter().find(|it| of_after.contains(it));
        shared.with_context(|| {
            format!(
                "{} and {}: one has only CPU time, the other only memory",
                before.name, after.name
            )
        })
    }

    fn yardstick(&self) -> Yardstick {
        match (&self.normalize_by, self.requests) {
            (Some(name), _) => Yardstick::Function(name.clone()),
            (_, Some(counts)) => Yardstick::Requests(counts),
            _ if self.normalize => Yardstick::Total,
            _ => Yardstick::None,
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
