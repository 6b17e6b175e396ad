//! `ljprof export`: a capture in a format that other tools read.

use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::error::ErrorKind;
use clap::{Args, ValueEnum};
use ljprof_core::profile::Metric;

use crate::input::{Input, Opened, metric_parser};
use crate::tarantool::{Converted, Stream};
use crate::text::plain_path;
use crate::view::{View, ViewOptions};

#[derive(Args)]
#[command(after_help = "\
Examples:
  ljprof export app.ljprof --format folded > cpu.folded
  ljprof export app.ljprof --format folded --metric retained-bytes --by line -o leaks.folded")]
pub struct Export {
    /// The capture to read
    file: PathBuf,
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
        let input = Input::open(&self.file)?;
        let metric = input.metrics(self.metric)?[0];
        let view = View::new(&input.profile, self.view);
        input.print_warnings(&input.warnings(&view, &[metric]));
        self.write(|mut out| write_folded(&view, metric, &mut out))
    }

    fn convert(&self, stream: Stream) -> Result<()> {
        if self.metric.is_some() {
            let message = "--metric does not apply to Tarantool's formats, which hold events\n";
            clap::Error::raw(ErrorKind::ArgumentConflict, message).exit();
        }
        ensure!(
            self.output_path().is_some() || !io::stdout().is_terminal(),
            "refusing to write a binary file to a terminal; use -o OUT"
        );
        let mut converted = Converted::new(Opened::new(&self.file)?, stream)?;
        self.write(|out| io::copy(&mut converted, out).map(drop))?;
        converted.finish()
    }

    fn output_path(&self) -> Option<&Path> {
        self.output.as_deref().filter(|&path| path != Path::new("-"))
    }

    fn write(&self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let write = |out: &mut dyn Write| {
            let mut out = BufWriter::new(out);
            contents(&mut out)?;
            out.flush()
        };
        let Some(path) = self.output_path() else {
            return write(&mut io::stdout().lock()).context("cannot write to stdout");
        };
        let name = plain_path(path);
        ensure!(!is_same_file(path, &self.file), "{name}: refusing to overwrite the capture");
        File::create(path)
            .and_then(|mut file| write(&mut file))
            .with_context(|| format!("cannot write {name}"))
    }
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    let identity = |path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    identity(one).is_some_and(|one| Some(one) == identity(other))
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
