//! `ljprof report`: a capture explained, for a person or for a script.

mod jit;
mod json;
mod screen;
mod table;

pub use screen::STATE_GROUPS;

use std::io::{self, BufWriter, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use ljprof_core::event::Timer;
use ljprof_core::profile::Metric;

use crate::input::{Code, Filters, Inputs, metric_parser};
use crate::view::{By, Frames, View, ViewOptions};

#[derive(Args)]
#[command(after_help = "\
Examples:
  ljprof report app.ljprof
  ljprof report app.ljprof --metric retained-bytes --by line
  ljprof report app.ljprof --jit
  ljprof report app.ljprof --json | jq .cpu.samples")]
pub struct Report {
    #[command(flatten)]
    inputs: Inputs,
    /// List the functions by this metric, instead of giving an overview
    #[arg(long, value_parser = metric_parser())]
    metric: Option<Metric>,
    #[command(flatten)]
    view: ViewOptions,
    /// How many rows a table has [default: a screenful, or all of them with --json]
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
    /// Show what the JIT compiled, and why it left the rest to the interpreter
    #[arg(long, conflicts_with_all = ["metric", "by", "frames"])]
    jit: bool,
}

impl Report {
    /// What `ljprof report FILE` prints.
    pub fn overview(file: PathBuf) -> Self {
        let view = ViewOptions { by: By::Function, frames: Frames::Mixed };
        let inputs = Inputs::new(vec![file], Filters::default());
        Self { inputs, metric: None, view, top: None, json: false, jit: false }
    }

    pub fn run(self) -> Result<ExitCode> {
        let input = self.inputs.open()?;
        let metrics = input.metrics(if self.jit { Some(Metric::Cpu) } else { self.metric })?;
        let jit = self.jit.then(|| jit::Jit::new(&input.profile));
        let view = View::new(&input.profile, self.view);
        let mut warnings = input.warnings(&view, &metrics);
        let top = self.top.map(NonZeroUsize::get);

        let mut out = BufWriter::new(io::stdout().lock());
        let written = if self.json {
            json::write(&mut out, &input, &view, &metrics, &warnings, jit.as_ref(), top)
        } else {
            // The screen says these beside the figures that they qualify.
            warnings
                .retain(|warning| !matches!(warning.code, Code::BeganLate | Code::NoCollection));
            screen::write(&mut out, &view, input.origin, self.metric, jit.as_ref(), top)
        }
        .and_then(|()| out.flush());
        // Last, where they stay in sight.
        input.print_warnings(&warnings);
        written.context("cannot write to stdout")?;
        Ok(ExitCode::SUCCESS)
    }
}

fn timer_name(timer: Timer) -> &'static str {
    match timer {
        Timer::Perf => "perf",
        Timer::Posix => "posix",
    }
}
