//! `ljprof report`: a capture explained, for a person or for a script.

mod jit;
mod json;
mod memory;
mod screen;
mod table;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use ljprof_core::analysis::Metric;

use crate::input::{Code, Filters, Inputs, metric_parser};
use crate::style;
use crate::view::{By, Frames, ViewOptions};
use memory::{Answer, Question, Questions};

#[derive(Args)]
#[command(after_help = "\
Examples:
  ljprof report app.ljprof
  ljprof report app.ljprof --metric retained-bytes --by line
  ljprof report app.ljprof --jit
  ljprof report app.ljprof --leaks
  ljprof report /var/lib/app/captures --from 10m --to 15m --focus 'checkout|payment'
  ssh web1 gzip -c /tmp/nginx-4127-0001.ljprof | ljprof report -
  ljprof report app.ljprof --json | jq .cpu.samples

With --leaks, --peak and --garbage, --frames is `lua` by default.")]
// The host's own frames would crowd the Lua ones out of a whole stack.
#[command(mut_arg("frames", |frames| {
    frames.default_value_ifs(Question::ALL.map(|question| (question.name(), "true", "lua")))
}))]
pub struct Report {
    #[command(flatten)]
    inputs: Inputs,
    /// List the functions by this metric, instead of giving an overview
    #[arg(long, value_parser = metric_parser())]
    metric: Option<Metric>,
    #[command(flatten)]
    questions: Questions,
    #[command(flatten)]
    view: ViewOptions,
    /// How many rows a table has [default: a screenful, or all of them with --json]
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
    /// Show what the JIT compiled, and why it left the rest to the interpreter
    #[arg(long, conflicts_with_all = ["metric", "by", "frames", "Questions"])]
    jit: bool,
}

enum Topic<'a> {
    /// The overview, or the table of one metric.
    Functions(Option<Metric>),
    Memory(Answer<'a>),
    Jit(jit::Jit<'a>),
}

impl Report {
    /// What `ljprof report FILE...` prints.
    pub fn overview(files: Vec<PathBuf>) -> Self {
        let view = ViewOptions { by: By::Function, frames: Frames::Mixed };
        let inputs = Inputs::new(files, Filters::default());
        Self {
            inputs,
            metric: None,
            questions: Questions::default(),
            view,
            top: None,
            json: false,
            jit: false,
        }
    }

    pub fn run(self) -> Result<ExitCode> {
        let input = self.inputs.open()?;
        let question = self.questions.asked();
        let metric = question.map(Question::metric).or(self.jit.then_some(Metric::Cpu));
        let metrics = input.metrics(metric.or(self.metric))?;
        let view = input.view(self.view);
        let topic = match (question, self.metric) {
            (Some(question), _) => Topic::Memory(Answer::new(question, &input, &view)?),
            _ if self.jit => Topic::Jit(jit::Jit::new(&input.profile)),
            (_, metric) => Topic::Functions(metric),
        };
        let mut warnings = input.warnings(&view, &metrics);
        let top = self.top.map(NonZeroUsize::get);

        let mut out = style::stdout();
        let written = if self.json {
            json::write(&mut out, &input, &view, &metrics, &warnings, &topic, top)
        } else {
            // The screen says these beside the figures that they qualify.
            warnings
                .retain(|warning| !matches!(warning.code, Code::BeganLate | Code::NoCollection));
            screen::write(&mut out, &input, &view, &topic, top)
        }
        .and_then(|()| out.flush());
        // Last, where they stay in sight.
        input.print_warnings(&warnings);
        written.context("cannot write to stdout")?;
        Ok(ExitCode::SUCCESS)
    }
}
