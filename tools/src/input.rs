//! Opens a capture for a report, and says what is wrong with it.

mod origin;

pub use origin::{Opened, Origin, tolerate_cut};

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Result, bail};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use ljprof_core::profile::{Metric, Profile, Unit};
use ljprof_core::source::ReadError;
use ljprof_core::tarantool::ASSUMED_HZ;
use serde::Serialize;

use crate::text::{counted, quantity};
use crate::view::View;

pub const ENDED_EARLY: &str =
    "the recording ended early: its process is still running or was killed, or its end was lost";

pub struct Input {
    /// The file's path, fit to print.
    pub name: String,
    pub origin: Origin,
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
    SysprofFile,
    MemprofFile,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        let opened = Opened::new(path)?;
        let (name, origin) = (opened.name.clone(), opened.origin);
        let (profile, error) = Profile::read(&mut *opened.source()?);
        let cut_at = tolerate_cut(&name, error, profile.recording.events > 0)?;
        Ok(Self { name, origin, profile, cut_at })
    }

    /// The metric asked for, or else every one that was recorded. Never empty.
    pub fn metrics(&self, asked: Option<Metric>) -> Result<Vec<Metric>> {
        let name = &self.name;
        let recorded: Vec<_> = (Metric::ALL.into_iter())
            .filter(|metric| metric.is_recorded(&self.profile.recording.meta))
            .filter(|&metric| self.origin == Origin::Ljprof || metric != Metric::RetainedBytes)
            .collect();
        match asked {
            None if recorded.is_empty() => bail!("{name}: it records neither CPU time nor memory"),
            None => Ok(recorded),
            Some(metric) if recorded.contains(&metric) => Ok(vec![metric]),
            Some(metric) => bail!("{name}: {}", not_recorded(metric, self.origin)),
        }
    }

    /// What a reader of `metrics` has to know, lest the figures mislead.
    pub fn warnings(&self, view: &View, metrics: &[Metric]) -> Vec<Warning> {
        let recording = &self.profile.recording;
        let mut warnings = Vec::new();
        let mut warn =
            |code, message: &str| warnings.push(Warning { code, message: message.into() });

        if let Some(offset) = self.cut_at {
            warn(Code::Cut, &cut_message(offset));
        }
        if !recording.complete {
            warn(Code::EndedEarly, ENDED_EARLY);
        }
        if self.origin == Origin::Tarantool && recording.meta.cpu_hz.is_some() {
            let message = format!(
                "a sysprof file has no times, so each sample counts as {} ms, Tarantool's default; \
                 nor has it names of Lua functions, running lines, or the callers of traces",
                1000 / ASSUMED_HZ
            );
            warn(Code::SysprofFile, &message);
        } else if self.origin == Origin::Tarantool {
            let message = "a memprof file has no callers, names of Lua functions or collections; \
                 INTERNAL shows as [unknown], and a trace under the function in which it starts";
            warn(Code::MemprofFile, message);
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
                let message = dropped_memory_message(recording.dropped_memory_events);
                warn(Code::DroppedMemoryEvents, &message);
            }
            if recording.began_late() {
                warn(Code::BeganLate, "the recording began after the VM: older blocks are unknown");
            }
            if recording.collections() == 0 && self.origin == Origin::Ljprof {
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
            print_warning(&self.name, &warning.message);
        }
    }
}

pub fn print_warning(name: &str, message: &str) {
    let _ = writeln!(io::stderr(), "ljprof: warning: {name}: {message}");
}

pub fn cut_message(offset: u64) -> String {
    format!("{}; this is what it holds before the cut", ReadError::Cut { offset })
}

pub fn dropped_memory_message(count: u64) -> String {
    let dropped = counted(count, "memory event");
    format!("{dropped} dropped: allocations are missing, and freed blocks can show as live")
}

pub fn not_recorded(metric: Metric, origin: Origin) -> &'static str {
    match (origin, metric) {
        (Origin::Ljprof, Metric::Cpu) => "CPU time was not recorded; use LJPROF=cpu,mem",
        (Origin::Ljprof, _) => "memory was not recorded; use LJPROF=cpu,mem",
        (Origin::Tarantool, Metric::Cpu) => "a memprof file holds no CPU samples",
        (Origin::Tarantool, Metric::RetainedBytes) => {
            "Tarantool's files do not record collections, so what is retained is not known"
        }
        (Origin::Tarantool, _) => "a sysprof file holds no memory events",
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
