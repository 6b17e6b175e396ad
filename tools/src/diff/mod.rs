//! `ljprof diff`: what got slower or bigger between two runs.

mod change;
mod comparison;
mod graph;
mod identity;
mod json;
mod limit;
mod matching;
mod outcome;
mod screen;
mod warnings;

pub use comparison::Yardstick;
pub use limit::Limit;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use ljprof_core::analysis::Metric;

use crate::debug_files::DebugFolders;
use crate::errors::{WrongUsage, is_closed_pipe};
use crate::input::{Filters, Input, Inputs, print_warning};
use crate::output::{Content, Output};
use crate::style;
use crate::text::plain_path;
use crate::view::{By, Frames, ViewOptions};
use comparison::Comparison;
use limit::Verdict;
use outcome::Outcome;

const REGRESSION: u8 = 3;

pub struct Diff {
    pub before: PathBuf,
    pub after: PathBuf,
    pub metric: Option<Metric>,
    pub strip_prefix: Vec<PathBuf>,
    pub fail_above: Option<Limit>,
    pub frames: Frames,
    pub top: Option<usize>,
    pub json: bool,
    pub output: Option<PathBuf>,
    pub debug: DebugFolders,
    pub yardstick: Yardstick,
    pub filters: Filters,
}

impl Diff {
    pub fn run(self) -> Result<ExitCode> {
        self.check_usage()?;
        let paths = [&self.before, &self.after];
        let output = |path| Output::new(path, paths, Content::Text);
        let (stdout, graph) =
            (output(None)?, self.output.as_deref().map(|it| output(Some(it))).transpose()?);
        let has_table = !graph.as_ref().is_some_and(Output::is_stdout);
        if self.json && !has_table {
            bail!(WrongUsage::new("--json and the flame graph cannot both go to stdout"));
        }

        let open = |path: &PathBuf| {
            let (debug, filters) = (self.debug.clone(), self.filters.clone());
            Inputs { paths: vec![path.clone()], debug, filters }.open()
        };
        let inputs = [open(&self.before)?, open(&self.after)?];
        let metric = self.shared_metric(&inputs)?;
        self.check_limit(metric)?;
        if self.fail_above.is_some() {
            check_filters_match(&inputs[1])?;
        }
        let options = ViewOptions { by: By::Function, frames: self.frames };
        let prefixes: Vec<_> = self.strip_prefix.iter().map(|it| plain_path(it)).collect();
        let (yardstick, limit) = (&self.yardstick, self.fail_above.as_ref());
        let views = inputs.each_ref().map(|input| input.view(options));
        let comparison = Comparison::new(&inputs, &views, metric, &prefixes, yardstick)?;
        let outcome = Outcome { inputs: &inputs, comparison: &comparison, yardstick, limit };
        let of_runs = [0, 1].map(|run| inputs[run].warnings(&views[run], &[metric]));
        let warnings = warnings::of(&inputs, &comparison, limit);

        let mut written = graph.map_or(Ok(()), |it| it.write(|out| graph::write(out, &outcome)));
        if self.json {
            written = written.and(
                stdout.write(|out| Ok(json::write(out, &outcome, &of_runs, &warnings, self.top)?)),
            );
        } else if has_table {
            let mut out = style::stdout();
            let printed = screen::write(&mut out, &outcome, self.top).and_then(|()| out.flush());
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
            Err(error) if !is_closed_pipe(&error) => Err(error),
            _ => Ok(if has_failed { REGRESSION.into() } else { ExitCode::SUCCESS }),
        }
    }

    fn check_usage(&self) -> Result<()> {
        if matches!(self.yardstick, Yardstick::Total) && self.fail_above.is_some() {
            bail!(WrongUsage::new(
                "--normalize makes the totals equal, so --fail-above could never fail; \
                 use --requests BEFORE,AFTER or --normalize-by FUNCTION",
            ));
        }
        if [&self.before, &self.after] == [Path::new("-"); 2] {
            bail!(WrongUsage::new("only one of BEFORE and AFTER can be stdin"));
        }
        let extension = self.output.as_deref().and_then(Path::extension);
        if extension.is_some_and(|extension| !extension.eq_ignore_ascii_case("svg")) {
            bail!(WrongUsage::new(
                "-o draws a flame graph, so name it FILE.svg; the table goes to stdout"
            ));
        }
        self.metric.map_or(Ok(()), |metric| self.check_limit(metric))
    }

    fn check_limit(&self, metric: Metric) -> Result<()> {
        if let Some(misfit) = self.fail_above.as_ref().and_then(|limit| limit.misfit(metric)) {
            bail!(WrongUsage::new(misfit));
        }
        Ok(())
    }

    fn shared_metric(&self, [before, after]: &[Input; 2]) -> Result<Metric> {
        let [one, other] = [before, after].map(|it| it.profile.recording.meta.snapshot.is_some());
        if one != other {
            bail!(
                "{} and {}: one is a heap snapshot, the other a recording",
                before.name,
                after.name
            );
        }
        let of_after = after.metrics(self.metric)?;
        let shared = before.metrics(self.metric)?.into_iter().find(|it| of_after.contains(it));
        shared.with_context(|| {
            format!(
                "{} and {}: one has only CPU time, the other only memory",
                before.name, after.name
            )
        })
    }
}

/// A mistyped or renamed function leaves nothing that could grow, which must not pass for good news.
fn check_filters_match(after: &Input) -> Result<()> {
    let is_empty = || Metric::ALL.iter().all(|&it| after.profile.weights(it).next().is_none());
    match &after.filters {
        Some(filters) if is_empty() => {
            bail!(
                "{}: nothing in it matches {filters}, so --fail-above could never fail",
                after.name
            )
        }
        _ => Ok(()),
    }
}
