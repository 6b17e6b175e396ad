//! `ljprof html`: captures as one page that works offline. The page's own code is in `page/`.

mod document;
mod series;
mod slices;
mod sources;
mod stacks;

pub use sources::SourceOptions;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use ljprof_core::analysis::{Metric, Unit};
use ljprof_core::event::Interval;
use serde::Serialize;

use crate::facts::{
    budget_outcome, budgeted_rate, covered_text, heading_facts, other_programs, sampling_interval,
};
use crate::input::{Input, Inputs, Origin, Warning, check_key, print_warning};
use crate::output::{Content, Output};
use crate::text::{command_line, counted, grouped, plain_path, quantity};
use crate::view::{By, Frames, ViewOptions};
use series::{Axis, Timeline, Weights};
use slices::Slices;
use sources::Source;
use stacks::CallTree;

pub struct Html {
    pub output: PathBuf,
    pub metric: Option<Metric>,
    pub frames: Frames,
    pub sources: SourceOptions,
    pub inputs: Inputs,
}

/// `page/data.js` describes each field.
#[derive(Serialize)]
struct Page {
    title: String,
    facts: Vec<String>,
    warnings: Vec<String>,
    metric: usize,
    #[serde(rename = "isSnapshot")]
    is_snapshot: bool,
    #[serde(flatten)]
    tree: CallTree,
    metrics: Vec<Weights>,
    timeline: Option<Timeline>,
    sources: Vec<Source>,
}

impl Html {
    pub fn run(mut self) -> Result<ExitCode> {
        let output = Output::new(Some(&self.output), &self.inputs.paths, Content::Text)?;
        let mut slices = Slices::default();
        // The page can change the first group, and the others are part of its stacks.
        let keys = &mut self.inputs.filters.group_by;
        let first_key = (!keys.is_empty()).then(|| keys.remove(0));
        let input = self.inputs.open_with(&mut slices)?;
        first_key.iter().try_for_each(|key| check_key(&input.profile, key))?;
        let (profile, recording) = (&input.profile, &input.profile.recording);
        let (metrics, first) = (input.metrics(None)?, input.metrics(self.metric)?[0]);
        let view = input.view(ViewOptions { by: By::Function, frames: self.frames });
        let warnings = input.warnings(&view, &metrics);
        input.print_warnings(&warnings);

        let (tree, chunks) = CallTree::new(&profile.stacks, self.frames, first_key.as_ref());
        let sources = self.sources.find(chunks, recording);
        for source in &sources {
            source.warning.inspect(|warning| print_warning(&source.name, warning));
        }
        let guessed = sources.iter().filter(|source| source.is_guess).count();
        let embedded = sources.iter().filter(|source| source.is_file).count();

        let axis = Axis::new(slices, recording);
        let has_times = recording.duration_nanos > 0
            && input.files.iter().all(|file| file.origin == Origin::Ljprof);
        let page = Page {
            title: match input.origin {
                Origin::Ljprof => command_line(&recording.meta) + other_programs(recording),
                Origin::Tarantool => input.name.clone(),
            },
            facts: facts(&input).into_iter().chain(self.inputs.filters.describe()).collect(),
            warnings: warnings.into_iter().map(sentence).collect(),
            metric: metrics.iter().take_while(|&&metric| metric != first).count(),
            is_snapshot: recording.meta.snapshot.is_some(),
            tree,
            metrics: metrics.iter().map(|&metric| axis.weights(metric, profile)).collect(),
            timeline: has_times.then(|| axis.timeline(&view)),
            sources,
        };
        output.write(|out| Ok(document::write(out, &page)?))?;

        // Whoever passes the page on should know that their code goes with it.
        let (name, files) = (plain_path(&self.output), counted(embedded as u64, "source file"));
        let guesses = match guessed {
            0 => String::new(),
            _ => format!(" ({guessed} found only by the ending of the path)"),
        };
        let _ = writeln!(
            io::stderr(),
            "ljprof: wrote {name}, which holds the text of {files}{guesses}"
        );
        Ok(ExitCode::SUCCESS)
    }
}

fn sentence(Warning { file, message, .. }: Warning) -> String {
    let mut characters = message.chars();
    match (file, characters.next()) {
        (None, Some(first)) => first.to_uppercase().chain(characters).collect(),
        (file, _) => format!("{}: {message}", file.unwrap_or_default()),
    }
}

fn facts(input: &Input) -> Vec<String> {
    let recording = &input.profile.recording;
    let mut facts = Vec::new();
    if input.origin == Origin::Ljprof {
        facts = heading_facts(recording);
        facts.extend(covered_text(recording));
    }
    if recording.meta.cpu_hz.is_some() {
        let samples = counted(recording.cpu.samples, "CPU sample");
        facts.push(format!("{samples} ({} unknown)", grouped(recording.unknown_cpu.samples)));
        facts.extend(budgeted_rate(recording));
    }
    facts.extend(recording.meta.memory.map(|interval| match interval {
        Interval::All => "every allocation".into(),
        Interval::Mean(bytes) => {
            format!("memory sampled every {}", sampling_interval(recording, bytes))
        }
    }));
    facts.extend(recording.spending.map(|it| budget_outcome(it.budget, it.cost)));
    if recording.meta.snapshot.is_some() {
        let garbage =
            input.profile.holdings.types.values().map(|[_, garbage]| garbage.bytes).sum::<u64>();
        facts.push(format!("{} of garbage is not shown", quantity(garbage as f64, Unit::Bytes)));
        return facts;
    }
    let dropped = recording.dropped_samples.saturating_add(recording.dropped_memory_events);
    facts.push(format!("{} dropped", counted(dropped, "event")));
    facts
}
