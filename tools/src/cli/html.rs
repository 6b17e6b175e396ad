//! The arguments of `ljprof html`.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{PathBufValueParser, TypedValueParser};
use ljprof_core::analysis::Metric;

use super::inputs::InputArgs;
use super::values::{folder_parser, metric_parser};
use crate::html::{Html, SourceOptions};
use crate::view::Frames;

#[derive(Args)]
#[command(after_help = "\
Examples:
  ljprof html app.ljprof -o app.html
  ljprof html captures/ --source-dir ~/src/app -o workers.html
  ljprof html app.ljprof --metric retained-bytes --no-source -o leaks.html")]
pub struct HtmlArgs {
    /// Where to write the page; `-` is stdout
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// The metric that the page opens with [default: cpu, or alloc-bytes when only memory was
    /// recorded]
    #[arg(long, value_parser = metric_parser())]
    metric: Option<Metric>,
    /// Which native frames the page opens with
    #[arg(long, value_enum, default_value_t = Frames::Mixed)]
    frames: Frames,
    #[command(flatten)]
    sources: SourceArgs,
    #[command(flatten)]
    inputs: InputArgs,
}

impl From<HtmlArgs> for Html {
    fn from(args: HtmlArgs) -> Self {
        Self {
            output: args.output,
            metric: args.metric,
            frames: args.frames,
            sources: args.sources.into(),
            inputs: args.inputs.into(),
        }
    }
}

#[derive(Args)]
struct SourceArgs {
    /// Look here for Lua files that are not at their recorded paths, by those paths' endings; can
    /// be repeated
    #[arg(long, value_name = "DIR", value_parser = folder_parser())]
    source_dir: Vec<PathBuf>,
    /// Let this file into the page, though neither its name nor its text is Lua's; can be repeated
    #[arg(long, value_name = "FILE", value_parser = file_parser())]
    allow_source: Vec<PathBuf>,
    /// Leave source text out of the page
    #[arg(long, conflicts_with_all = ["source_dir", "allow_source"])]
    no_source: bool,
}

fn file_parser() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new()
        .try_map(|path| if path.is_file() { Ok(path) } else { Err("not a file") })
}

impl From<SourceArgs> for SourceOptions {
    fn from(args: SourceArgs) -> Self {
        Self {
            source_dir: args.source_dir,
            allow_source: args.allow_source,
            no_source: args.no_source,
        }
    }
}
