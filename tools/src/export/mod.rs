//! `ljprof export`: captures in a format that other tools read.

mod category;
mod firefox;
mod folded;
mod heapsnapshot;
mod json;
pub mod pprof;
mod speedscope;
mod svg;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use ljprof_core::analysis::Metric;

use crate::errors::WrongUsage;
use crate::input::{Inputs, Opened};
use crate::output::{Content, Output};
use crate::tarantool::{Converted, Stream};
use crate::view::ViewOptions;

pub struct Export {
    pub format: Format,
    pub metric: Option<Metric>,
    pub view: ViewOptions,
    pub output: Option<PathBuf>,
    pub inputs: Inputs,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Folded,
    Svg,
    Pprof,
    Firefox,
    Speedscope,
    Heapsnapshot,
    Memprof,
    Sysprof,
}

impl Export {
    pub fn run(self) -> Result<ExitCode> {
        match self.format {
            Format::Memprof => self.convert(Stream::Memory)?,
            Format::Sysprof => self.convert(Stream::Cpu)?,
            Format::Heapsnapshot => self.export_objects()?,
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
            Format::Pprof if self.metric.is_some_and(pprof::needs_shares) => {
                inputs.open_by_vm(None)
            }
            // Which metric it is to be may depend on the files.
            Format::Pprof if self.metric.is_none() => inputs.open_by_vm(Some(&mut tally)),
            Format::Pprof => inputs.open_with(&mut tally),
            Format::Firefox => inputs.open_with(&mut timeline),
            _ => inputs.open(),
        }?;
        let mut metrics = input.metrics(self.metric)?;
        if !matches!(format, Format::Firefox | Format::Speedscope) {
            metrics.truncate(1);
        }
        let (name, metric) = (&input.name, metrics[0]);
        ensure!(
            !metric.is_held() || format != Format::Firefox,
            "{name}: a heap snapshot has no time order; use --format heapsnapshot"
        );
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

    fn export_objects(&self) -> Result<()> {
        let filters = &self.inputs.filters;
        ensure!(
            self.metric.is_none() && filters.focus.is_empty() && filters.ignore.is_empty(),
            WrongUsage::new(
                "heapsnapshot holds every object, so --metric, --focus and --ignore do not apply"
            )
        );
        let (output, mut graphs) = (self.output(Content::Text)?, heapsnapshot::Graphs::default());
        let input = self.inputs.open_with(&mut graphs)?;
        let metrics = input.metrics(Some(Metric::HeldBytes))?;
        input.print_warnings(&input.warnings(&input.view(self.view), &metrics));
        output.write(|out| heapsnapshot::write(out, &input.profile.recording, &graphs))
    }

    fn convert(&self, stream: Stream) -> Result<()> {
        if self.metric.is_some() {
            bail!(WrongUsage::new(
                "--metric does not apply to Tarantool's formats, which hold events"
            ));
        }
        if let Some(filters) = self.inputs.filters.describe() {
            bail!(WrongUsage::new(format!(
                "{filters}: filters do not apply to Tarantool's formats"
            )));
        }
        if !self.inputs.filters.group_by.is_empty() {
            bail!(WrongUsage::new(
                "--group-by does not apply to Tarantool's formats, which have no labels"
            ));
        }
        let file = match &self.inputs.paths[..] {
            [file] if !file.is_dir() => file,
            _ => bail!(WrongUsage::new("Tarantool's formats hold one recording, so name one file")),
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
