//! The arguments of `ljprof export`.

use std::path::PathBuf;

use clap::Args;
use ljprof_core::analysis::Metric;

use super::inputs::InputArgs;
use super::values::{choices, metric_parser};
use super::view::ViewArgs;
use crate::export::{Export, Format};

#[derive(Args)]
#[command(after_help = "\
Examples:
  ljprof export app.ljprof --format svg -o cpu.svg
  ljprof export app.ljprof --format folded --metric retained-bytes --by line -o leaks.folded
  ljprof export captures/ --format pprof --metric live-bytes -o heap.pb.gz
  ljprof export app.ljprof --format firefox --from 10s --to 20s -o app.json")]
pub struct ExportArgs {
    /// What to write
    #[arg(long, value_enum)]
    format: Format,
    /// What the weights measure [default: cpu, or alloc-bytes when only memory was recorded;
    /// firefox and speedscope hold both]
    #[arg(long, value_parser = metric_parser())]
    metric: Option<Metric>,
    #[command(flatten)]
    view: ViewArgs,
    /// Write here instead of to stdout
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    #[command(flatten)]
    inputs: InputArgs,
}

impl From<ExportArgs> for Export {
    fn from(args: ExportArgs) -> Self {
        Self {
            format: args.format,
            metric: args.metric,
            view: args.view.into(),
            output: args.output,
            inputs: args.inputs.into(),
        }
    }
}

choices!(Format {
    Folded => "folded": "One line a stack, `root;...;leaf WEIGHT`, for flame graph tools",
    Svg => "svg": "A flame graph, to open in a browser",
    Pprof => "pprof": "A gzipped CPU or heap profile, for pprof, Pyroscope and Parca",
    Firefox => "firefox": "Threads and memory in time order, for the Firefox Profiler",
    Speedscope => "speedscope": "A profile for each metric, for speedscope",
    Heapsnapshot => "heapsnapshot": "Every object of a heap snapshot, for Chrome's DevTools",
    Memprof => "memprof": "The file that Tarantool's misc.memprof writes; needs LJPROF_MEM_INTERVAL=all",
    Sysprof => "sysprof": "The file that Tarantool's misc.sysprof writes",
});
