//! The arguments of `ljprof report`.

use std::num::NonZeroUsize;

use clap::Args;
use ljprof_core::analysis::Metric;

use super::inputs::InputArgs;
use super::values::metric_parser;
use super::view::ViewArgs;
use crate::report::Report;
use crate::view::memory::Question;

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
pub struct ReportArgs {
    #[command(flatten)]
    inputs: InputArgs,
    /// List the functions by this metric, instead of giving an overview
    #[arg(long, value_parser = metric_parser())]
    metric: Option<Metric>,
    #[command(flatten)]
    questions: Questions,
    #[command(flatten)]
    view: ViewArgs,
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

impl From<ReportArgs> for Report {
    fn from(args: ReportArgs) -> Self {
        Self {
            inputs: args.inputs.into(),
            metric: args.metric,
            question: args.questions.asked(),
            view: args.view.into(),
            top: args.top.map(NonZeroUsize::get),
            json: args.json,
            jit: args.jit,
        }
    }
}

#[derive(Args)]
#[group(multiple = false, conflicts_with = "metric")]
struct Questions {
    /// Show what is retained and what of it keeps growing, by stack
    #[arg(long)]
    leaks: bool,
    /// Show what was live when the heap was largest, by stack
    #[arg(long)]
    peak: bool,
    /// Show what was freed before it had survived a collection, by stack
    #[arg(long)]
    garbage: bool,
}

impl Questions {
    fn asked(&self) -> Option<Question> {
        [
            (self.leaks, Question::Leaks),
            (self.peak, Question::Peak),
            (self.garbage, Question::Garbage),
        ]
        .into_iter()
        .find_map(|(is_asked, question)| is_asked.then_some(question))
    }
}
