//! The arguments of `ljprof report`.

use clap::builder::ArgPredicate;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use ljprof_core::analysis::Metric;

use super::inputs::InputArgs;
use super::values::{metric_parser, parse_time};
use super::view::ViewArgs;
use crate::input::Inputs;
use crate::report::{Report, Subject};
use crate::view::memory::Question;
use crate::view::stalls::USUAL_THRESHOLD_NANOS;

#[derive(Args)]
#[command(after_help = "\
Examples:
  ljprof report app.ljprof
  ljprof report app.ljprof --metric retained-bytes --by line
  ljprof report app.ljprof --jit
  ljprof report app.ljprof --leaks
  ljprof report app.ljprof --leaks --heap malloc
  ljprof report app.ljprof --waits
  ljprof report app.ljprof --stalls 100ms
  ljprof report app.ljprof --group-by procedure
  ljprof report /var/lib/app/captures --from 10m --to 15m --focus 'checkout|payment'
  ssh web1 gzip -c /tmp/nginx-4127-0001.ljprof | ljprof report -
  ljprof report app.ljprof --json | jq .cpu.samples

With --leaks, --peak, --garbage, --waits, --stalls and --gc, --frames is `lua` by default.
With the last three, --by is `line`.")]
// The host's own frames would crowd the Lua ones out of a whole stack.
#[command(mut_arg("frames", |frames| {
    let by_stack = Question::ALL.map(Question::name).into_iter().chain(["waits", "gc"]);
    frames.default_value_ifs(by_stack.map(|flag| (flag, "true", "lua")))
        .default_value_if("stalls", ArgPredicate::IsPresent, "lua")
}))]
#[command(mut_arg("by", |by| {
    by.default_value_ifs(["waits", "gc"].map(|flag| (flag, "true", "line")))
        .default_value_if("stalls", ArgPredicate::IsPresent, "line")
}))]
// What follows that flag may turn out to be the file.
#[command(mut_arg("paths", |paths| paths.required(false).required_unless_present("stalls")))]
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
        let mut inputs: Inputs = args.inputs.into();
        let subject = match args.questions.asked(&mut inputs.paths) {
            Some(subject) => subject,
            None if args.jit => Subject::Jit,
            None => Subject::Functions(args.metric),
        };
        Self {
            inputs,
            subject,
            view: args.view.into(),
            top: args.top.map(NonZeroUsize::get),
            json: args.json,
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
    /// Show where fibers, requests and threads waited, by stack
    #[arg(long)]
    waits: bool,
    /// List each time that one fiber or request kept the event loop for this long [default: 50ms]
    #[arg(long, value_name = "TIME", num_args = 0..=1)]
    stalls: Option<Option<PathBuf>>,
    /// Show the collector's cycles and pauses, and who caused them
    #[arg(long)]
    gc: bool,
}

impl Questions {
    /// A word after `--stalls` that is no time goes to `paths`.
    fn asked(self, paths: &mut Vec<PathBuf>) -> Option<Subject> {
        let stalls =
            self.stalls.map(|word| {
                let time = word.as_ref().and_then(|word| parse_time(word.to_str()?).ok());
                paths.splice(..0, word.filter(|_| time.is_none()));
                Subject::Stalls(time.map_or(USUAL_THRESHOLD_NANOS, |it| {
                    it.as_nanos().try_into().unwrap_or(u64::MAX)
                }))
            });
        [
            (self.leaks, Subject::Memory(Question::Leaks)),
            (self.peak, Subject::Memory(Question::Peak)),
            (self.garbage, Subject::Memory(Question::Garbage)),
            (self.waits, Subject::Waits),
            (self.gc, Subject::Collector),
        ]
        .into_iter()
        .find_map(|(is_asked, subject)| is_asked.then_some(subject))
        .or(stalls)
    }
}
