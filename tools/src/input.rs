//! Opens a capture for a report, and says what is wrong with it.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use ljprof_core::capture::Reader;
use ljprof_core::profile::{Metric, Profile, Unit};
use ljprof_core::source::ReadError;
use serde::Serialize;

use crate::text::{counted, plain_path, quantity};
use crate::view::View;

pub struct Input {
    /// The file's path, fit to print.
    pub name: String,
    pub profile: Profile,
    /// The length of a file that stops in the middle of a chunk.
    cut_at: Option<u64>,
}

#[derive(Serialize)]
pub struct Warning {
    pub code: Code,
    pub message: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    Cut,
    EndedEarly,
    NoSamples,
    DroppedSamples,
    NoMemoryEvents,
    DroppedMemoryEvents,
    BeganLate,
    NoCollection,
    OutOfMemory,
    UnknownStacks,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        let name = plain_path(path);
        let file = File::open(path).with_context(|| name.clone())?;
        let mut reader = Reader::new(BufReader::new(file)).with_context(|| name.clone())?;
        let (profile, error) = Profile::read(&mut reader);
        let cut_at = match error {
            None => None,
            Some(ReadError::Cut { offset }) => Some(offset),
            Some(error @ ReadError::Damaged { offset, .. }) if profile.recording.events > 0 => {
                bail!("{name}: {error}; `head -c {offset}` copies the part that can be read")
            }
            Some(error) => return Err(anyhow!(error).context(name)),
        };
        Ok(Self { name, profile, cut_at })
    }

    /// The metric asked for, or else every one that was recorded. Never empty.
    pub fn metrics(&self, asked: Option<Metric>) -> Result<Vec<Metric>> {
        let name = &self.name;
        let recorded: Vec<_> = (Metric::ALL.into_iter())
            .filter(|metric| metric.is_recorded(&self.profile.recording.meta))
            .collect();
        match asked {
            None if recorded.is_empty() => bail!("{name}: it records neither CPU time nor memory"),
            None => Ok(recorded),
            Some(metric) if recorded.contains(&metric) => Ok(vec![metric]),
            Some(Metric::Cpu) => bail!("{name}: CPU time was not recorded; use LJPROF=cpu,mem"),
            Some(_) => bail!("{name}: memory was not recorded; use LJPROF=cpu,mem"),
        }
    }

    /// What a reader of `metrics` has to know, lest the figures mislead.
    pub fn warnings(&self, view: &View, metrics: &[Metric]) -> Vec<Warning> {
        let recording = &self.profile.recording;
        let mut warnings = Vec::new();
        let mut warn =
            |code, message: &str| warnings.push(Warning { code, message: message.into() });

        if let Some(offset) = self.cut_at {
            let cut = ReadError::Cut { offset };
            warn(Code::Cut, &format!("{cut}; this is what it holds before the cut"));
        }
        if !recording.complete {
            let causes = "its process is still running or was killed, or its end was lost";
            warn(Code::EndedEarly, &format!("the recording ended early: {causes}"));
        }
        if metrics.contains(&Metric::Cpu) {
            if recording.cpu.samples == 0 {
                warn(Code::NoSamples, "it holds no CPU samples");
            }
            if recording.dropped_samples > 0 {
                let dropped = counted(recording.dropped_samples, "CPU sample");
                warn(Code::DroppedSamples, &format!("{dropped} dropped"));
            }
        }
        if metrics.iter().any(|&metric| metric != Metric::Cpu) {
            if recording.memory_events == 0 {
                warn(Code::NoMemoryEvents, "it holds no allocations");
            }
            if recording.dropped_memory_events > 0 {
                let dropped = counted(recording.dropped_memory_events, "memory event");
                let effect = "allocations are missing, and freed blocks can show as live";
                warn(Code::DroppedMemoryEvents, &format!("{dropped} dropped: {effect}"));
            }
            if recording.began_late() {
                warn(Code::BeganLate, "the recording began after the VM: older blocks are unknown");
            }
            if recording.collections() == 0 {
                warn(Code::NoCollection, "no collection was seen: garbage counts as live");
            }
        }
        if let Some(refusals) = recording.refusals {
            let place = view.innermost_lua(refusals.last_stack);
            let message = format!(
                "the allocator refused {}, the last for {}{}",
                counted(refusals.count, "request"),
                quantity(refusals.last_size as f64, Unit::Bytes),
                place.map_or(String::new(), |label| format!(" in {}", label.text)),
            );
            warn(Code::OutOfMemory, &message);
        }
        if metrics.contains(&Metric::Cpu)
            && recording.unknown_cpu.samples * 100 > recording.cpu.samples
        {
            let (unknown, all) = (recording.unknown_cpu.samples, recording.cpu.samples);
            let message = format!("{unknown} of {all} CPU samples have an [unknown] frame");
            warn(Code::UnknownStacks, &message);
        }
        warnings
    }

    pub fn print_warnings(&self, warnings: &[Warning]) {
        for warning in warnings {
            let _ = writeln!(io::stderr(), "ljprof: warning: {}: {}", self.name, warning.message);
        }
    }
}

pub fn describe(metric: Metric) -> &'static str {
    match metric {
        Metric::Cpu => "CPU time",
        Metric::AllocBytes => "Bytes allocated",
        Metric::AllocCount => "Blocks allocated",
        Metric::LiveBytes => "Bytes live at the end",
        Metric::LiveCount => "Blocks live at the end",
        Metric::PeakBytes => "Bytes live at the peak",
        Metric::RetainedBytes => "Live bytes that survived the last collection",
    }
}

pub fn metric_parser() -> impl TypedValueParser<Value = Metric> {
    let values = Metric::ALL.map(|metric| PossibleValue::new(metric.name()).help(describe(metric)));
    PossibleValuesParser::new(values).try_map(|name| {
        Metric::ALL.into_iter().find(|metric| metric.name() == name).ok_or("unknown metric")
    })
}
