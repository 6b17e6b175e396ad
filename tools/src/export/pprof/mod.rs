//! pprof's gzipped protocol buffer, shaped as Go's CPU and heap profiles are.

pub mod message;
mod tally;

pub use tally::{Tally, needs_shares};

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use indexmap::{IndexMap, IndexSet};
use ljprof_core::analysis::{Metric, Recording};
use ljprof_core::event::{Function, Interval};
use ljprof_core::labels::Labels;
use ljprof_core::stacks::Stacks;
use prost::Message;
use rustc_hash::FxBuildHasher;

use crate::facts::cpu_period_nanos;
use crate::input::Warning;
use crate::text::{base_name, plain};
use crate::view::{By, Kind, Label, Rounding, Traces, View};
use tally::{Owner, Values};

/// The only mapping. It says that every location has its name, so that no reader looks for one.
const MAPPING_ID: u64 = 1;

#[derive(PartialEq, Eq, Hash)]
struct Location {
    function: usize,
    /// 0 when it is not known.
    line: u32,
}

pub fn write(
    out: &mut dyn Write,
    view: &View,
    metric: Metric,
    tally: Tally,
    warnings: &[Warning],
) -> Result<()> {
    let mut out = GzEncoder::new(out, Compression::default());
    // One at a time, since each repeats its whole stack.
    let mut rest = build(view, metric, tally, |sample| {
        out.write_all(
            &message::Profile { samples: vec![sample], ..Default::default() }.encode_to_vec(),
        )
    })?;
    rest.comments = warnings.iter().map(|warning| rest.add_text(&warning.message)).collect();
    // Parca takes a profile with a duration for a difference, which a heap's state is not.
    if metric.is_memory() {
        rest.time_nanos = rest.time_nanos.saturating_add(std::mem::take(&mut rest.duration_nanos));
    }
    out.write_all(&rest.encode_to_vec())?;
    out.finish()?;
    Ok(())
}

/// Hands each sample to `take`, and gives the rest of the profile.
pub fn build(
    view: &View,
    metric: Metric,
    tally: Tally,
    mut take: impl FnMut(message::PprofSample) -> io::Result<()>,
) -> io::Result<message::Profile> {
    let mut functions = IndexSet::<Label, FxBuildHasher>::default();
    let profile = view.profile;
    let (tree, placed) = view.tree_by(Traces::Hidden, |label, frame| {
        let line = match frame {
            Some(frame) if label.kind == Kind::Lua => frame.position,
            _ => label.line.unwrap_or(0),
        };
        Location { function: functions.insert_full(label).0, line }
    });
    let mut rows = BTreeMap::<(Owner, Option<&Labels>, usize), Values>::new();
    let labels_of = labels_of_each(&profile.stacks);
    let mut by_stack: Vec<_> = tally.into_rows(profile, metric).into_iter().collect();
    by_stack.sort_unstable_by_key(|&(key, _)| key);
    for ((owner, stack), values) in by_stack {
        tally::add(
            rows.entry((owner, labels_of[stack.0 as usize], placed.node(stack))).or_default(),
            values,
        );
    }

    let mut texts = Texts::new();
    let mut roundings = vec![Rounding::default(); tally::sample_types(metric).0.len()];
    for ((owner, labels, node), values) in rows {
        let whole = |(rounding, value): (&mut Rounding, f64)| rounding.whole(value.max(0.0)) as i64;
        let values: Vec<_> = roundings.iter_mut().zip(values).map(whole).collect();
        if values.iter().any(|&value| value != 0) {
            let location_ids = tree.ancestry(node).map(|node| id(tree.node(node).frame)).collect();
            let labels = texts.labels(&profile.recording, owner, labels);
            take(message::PprofSample { location_ids, values, labels })?;
        }
    }

    let mut rest = description(&profile.recording, metric, &mut texts);

    rest.locations = tree.frames.iter().enumerate().map(location).collect();
    rest.functions = (functions.iter().enumerate())
        .map(|(index, label)| message::Function {
            id: id(index),
            // pprof tells functions apart by name alone, and Lua's names repeat.
            name: texts.index(&label.text),
            file: texts.index(label.file.as_deref().unwrap_or_default()),
            // By line, a label has the running line instead.
            start_line: label.line.filter(|_| view.options.by == By::Function).unwrap_or(0).into(),
        })
        .collect();
    rest.string_table = texts.0.into_iter().collect();
    Ok(rest)
}

/// By stack number.
fn labels_of_each(stacks: &Stacks) -> Vec<Option<&Labels>> {
    let mut each = vec![None];
    for &(parent, frame) in stacks.nodes() {
        each.push(match stacks.function(frame.function) {
            Function::Labels(labels) => Some(labels),
            _ => each[parent.0 as usize],
        });
    }
    each
}

fn description(recording: &Recording, metric: Metric, texts: &mut Texts) -> message::Profile {
    let meta = &recording.meta;
    let (period_type, period) = match (metric, meta.memory) {
        (Metric::Cpu, _) => (("cpu", "nanoseconds"), cpu_period_nanos(meta)),
        (Metric::Wait | Metric::Wall, _) => (tally::sample_types(metric).0[0], 1),
        (_, Some(Interval::Mean(bytes))) => (("space", "bytes"), bytes),
        _ => (("space", "bytes"), 1),
    };
    let (sample_types, default) = tally::sample_types(metric);
    let signed = |number: u64| number.try_into().unwrap_or(i64::MAX);
    message::Profile {
        sample_types: sample_types.iter().map(|&names| texts.value_type(names)).collect(),
        default_sample_type: texts.index(sample_types[default].0),
        period_type: Some(texts.value_type(period_type)),
        period: signed(period),
        time_nanos: signed(meta.started_unix_nanos.saturating_add(recording.start_nanos)),
        duration_nanos: signed(recording.duration_nanos),
        mappings: vec![message::Mapping {
            id: MAPPING_ID,
            file: texts.index(&plain(&meta.executable)),
            has_functions: true,
            has_files: true,
            has_lines: true,
            has_inline_frames: true,
        }],
        ..Default::default()
    }
}

fn location((index, location): (usize, &Location)) -> message::Location {
    let line = message::Line { function_id: id(location.function), line: location.line.into() };
    message::Location { id: id(index), mapping_id: MAPPING_ID, lines: vec![line] }
}

/// pprof reserves 0.
fn id(index: usize) -> u64 {
    index as u64 + 1
}

struct Texts(IndexSet<String, FxBuildHasher>);

impl Texts {
    fn new() -> Self {
        Self([String::new()].into_iter().collect())
    }

    fn index(&mut self, text: &str) -> i64 {
        self.0.get_index_of(text).unwrap_or_else(|| self.0.insert_full(text.into()).0) as i64
    }

    fn value_type(&mut self, (name, unit): (&str, &str)) -> message::ValueType {
        message::ValueType { name: self.index(name), unit: self.index(unit) }
    }

    /// Numbers too are text, because a numeric label is a measure, which tools scale or drop.
    fn labels(
        &mut self,
        recording: &Recording,
        owner: Owner,
        own: Option<&Labels>,
    ) -> Vec<message::Label> {
        let meta = &recording.processes[owner.process].meta;
        let labels = [
            ("host", plain(&meta.host_name)),
            ("process", plain(base_name(&meta.executable))),
            ("pid", if meta.pid == 0 { String::new() } else { meta.pid.to_string() }),
            ("vm", owner.vm.map_or(String::new(), |vm| vm.0.to_string())),
        ];
        let own =
            own.into_iter().flat_map(|own| own.iter()).map(|it| (plain(&it.key), plain(&it.value)));
        let labels: IndexMap<_, _, FxBuildHasher> =
            labels.into_iter().map(|(key, text)| (key.into(), text)).chain(own).collect();
        (labels.iter().filter(|(_, text)| !text.is_empty()))
            .map(|(key, text)| message::Label { key: self.index(key), text: self.index(text) })
            .collect()
    }
}
