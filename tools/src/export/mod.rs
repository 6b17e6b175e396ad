//! `ljprof export`: captures in a format that other tools read.

mod category;
mod firefox;
mod folded;
mod pprof;
mod speedscope;
mod svg;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, ValueEnum};
use ljprof_core::analysis::Metric;

use crate::input::{Inputs, Opened, metric_parser};
use crate::output::{Content, Output};
use crate::tarantool::{Converted, Stream};
use crate::view::ViewOptions;
use crate::wrong_usage;

#[derive(Args)]
#[command(after_help = "\
Examples:
  ljprof export app.ljprof --format svg -o cpu.svg
  ljprof export app.ljprof --format folded --metric retained-bytes --by line -o leaks.folded
  ljprof export captures/ --format pprof --metric live-bytes -o heap.pb.gz
  ljprof export app.ljprof --format firefox --from 10s --to 20s -o app.json")]
pub struct Export {
    /// What to write
    #[arg(long, value_enum)]
    format: Format,
    /// What the weights measure [default: cpu, or alloc-bytes when only memory was recorded;
    /// firefox and speedscope hold both]
    #[arg(long, value_parser = metric_parser())]
    metric: Option<Metric>,
    #[command(flatten)]
    view: ViewOptions,
    /// Write here instead of to stdout
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    #[command(flatten)]
    inputs: Inputs,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    /// One line a stack, `root;...;leaf WEIGHT`, for flame graph tools
    Folded,
    /// A flame graph, to open in a browser
    Svg,
    /// A gzipped CPU or heap profile, for pprof, Pyroscope and Parca
    Pprof,
    /// Threads and memory in time order, for the Firefox Profiler
    Firefox,
    /// A profile for each metric, for speedscope
    Speedscope,
    /// The file that Tarantool's misc.memprof writes; needs LJPROF_MEM_INTERVAL=all
    Memprof,
    /// The file that Tarantool's misc.sysprof writes
    Sysprof,
}

impl Export {
    pub fn run(self) -> Result<ExitCode> {
        match self.format {
            Format::Memprof => self.convert(Stream::Memory)?,
            Format::Sysprof => self.convert(Stream::Cpu)?,
            _ => self.export_profile()?,
        }
        Ok(ExitCode::SUCCESS)
    }

    fn export_profile(&self) -> Result<()> {
        let Self { format, view: options, ref inputs, .. } = *self;
        let output =
            self.output(if format == Format::Pprof { Content::Binary } else { Content::Text })?;
        let (mut tally, mut timeline) =
            (pprof::Tally::default(), firefox::Timeline::new(self.metric));
        let input = match format {
            Format::Pprof if self.metric.is_some_and(pprof::needs_shares) => inputs.open_by_vm(),
            Format::Pprof => inputs.open_with(&mut tally),
            Format::Firefox => inputs.open_with(&mut timeline),
            _ => inputs.open(),
        }?;
        let mut metrics = input.metrics(self.metric)?;
        if !matches!(format, Format::Firefox | Format::Speedscope) {
            metrics.truncate(1);
        }
        let (name, metric) = (&input.name, metrics[0]);
        let view = input.view(options);
        let warnings = input.warnings(&view, &metrics);
        input.print_warnings(&warnings);
        output.write(|out| match format {
            Format::Svg => svg::write(out, name, &view, metric),
            Format::Pprof => pprof::write(out, &view, metric, tally, &warnings),
            Format::Firefox => firefox::write(out, &view, timeline),
            Format::Speedscope => speedscope::write(out, name, &view, &metrics),
            _ => Ok(folded::write(out, &view, metric)?),
        })
    }

    fn convert(&self, stream: Stream) -> Result<()> {
        if self.metric.is_some() {
            wrong_usage("--metric does not apply to Tarantool's formats, which hold events");
        }
        if let Some(filters) = self.inputs.filters.describe() {
            wrong_usage(&format!("{filters}: filters do not apply to Tarantool's formats"));
        }
        let file = match &self.inputs.paths[..] {
            [file] if !file.is_dir() => file,
            _ => wrong_usage("Tarantool's formats hold one recording, so name one file"),
        };
        let output = self.output(Content::Binary)?;
        let mut converted = Converted::new(Opened::new(file)?, stream, &self.inputs.debug)?;
        output.write(|out| {
            io::copy(&mut converted, out)?;
            converted.finish()
        })
    }

    fn output(&self, content: Content) -> Result<Output<'_>> {
        Output::new(self.output.as_deref(), &self.inputs.paths, content)
    }
}

fn write_json(out: &mut dyn Write, value: &impl serde::Serialize) -> Result<()> {
    // As an `io::Error`, so that a closed pipe is known for one.
    serde_json::to_writer(&mut *out, value).map_err(io::Error::from)?;
    Ok(writeln!(out)?)
}
