//! `ljprof export`: a capture in a format that other tools read.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{Args, ValueEnum};
use ljprof_core::profile::Metric;

use crate::debug_files::DebugFolders;
use crate::input::{Filters, Inputs, Opened, metric_parser};
use crate::output::{Content, Output};
use crate::tarantool::{Converted, Stream};
use crate::view::{View, ViewOptions};

#[derive(Args)]
#[command(after_help = "\
Examples:
  ljprof export app.ljprof --format folded > cpu.folded
  ljprof export app.ljprof --format folded --metric retained-bytes --by line -o leaks.folded")]
pub struct Export {
    /// The capture to read
    file: PathBuf,
    #[command(flatten)]
    debug: DebugFolders,
    /// What to write
    #[arg(long, value_enum)]
    format: Format,
    /// What the weights measure [default: cpu, or alloc-bytes when only memory was recorded]
    #[arg(long, value_parser = metric_parser())]
    metric: Option<Metric>,
    #[command(flatten)]
    view: ViewOptions,
    /// Write here instead of to stdout
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// One line a stack, `root;...;leaf WEIGHT`, for flame graph tools
    Folded,
    /// The file that Tarantool's misc.memprof writes; needs LJPROF_MEM_INTERVAL=all
    Memprof,
    /// The file that Tarantool's misc.sysprof writes
    Sysprof,
}

impl Export {
    pub fn run(self) -> Result<ExitCode> {
        match self.format {
            Format::Folded => self.folded()?,
            Format::Memprof => self.convert(Stream::Memory)?,
            Format::Sysprof => self.convert(Stream::Cpu)?,
        }
        Ok(ExitCode::SUCCESS)
    }

    fn folded(&self) -> Result<()> {
        let output = Output::new(self.output.as_deref(), [&self.file], Content::Text)?;
        let inputs = Inputs::new(vec![self.file.clone()], Filters::default());
        let input = Inputs { debug: self.debug.clone(), ..inputs }.open()?;
        let metric = input.metrics(self.metric)?[0];
        let view = View::new(&input.profile, self.view);
        input.print_warnings(&input.warnings(&view, &[metric]));
        output.write(|mut out| Ok(write_folded(&view, metric, &mut out)?))
    }

    fn convert(&self, stream: Stream) -> Result<()> {
        if self.metric.is_some() {
            let message = "--metric does not apply to Tarantool's formats, which hold events\n";
            clap::Error::raw(ErrorKind::ArgumentConflict, message).exit();
        }
        let output = Output::new(self.output.as_deref(), [&self.file], Content::Binary)?;
        let mut converted = Converted::new(Opened::new(&self.file)?, stream, &self.debug)?;
        output.write(|out| {
            io::copy(&mut converted, out)?;
            converted.finish()
        })
    }
}

fn write_folded(view: &View, metric: Metric, out: &mut impl Write) -> io::Result<()> {
    view.each_stack(metric, |path, weight| {
        let weight = weight.value.round() as u64;
        if weight == 0 {
            return Ok(());
        }
        for (depth, label) in path.iter().enumerate() {
            let separator = if depth == 0 { "" } else { ";" };
            write!(out, "{separator}{}", label.text.replace(';', r"\x3b"))?;
        }
        writeln!(out, " {weight}")
    })
}
