//! speedscope's JSON, with a profile for each metric.
//!
//! The profiles are "evented": a frame opens and closes once for all the stacks that share it.
//! The "sampled" kind repeats each stack whole, which is quadratic in a deep recursion.

use std::io::Write;

use anyhow::Result;
use ljprof_core::analysis::{Metric, Unit};
use serde::Serialize;

use crate::facts::describe_metric;
use crate::flame::DEEPER;
use crate::view::{Label, ROOT, Rounding, Step, Traces, Tree, View};

/// speedscope recurses once for each, and 4,000 overflow its stack.
const MOST_ROWS: usize = 1000;

#[derive(Serialize)]
struct File<'a> {
    #[serde(rename = "$schema")]
    schema: &'static str,
    exporter: &'static str,
    name: &'a str,
    shared: Shared<'a>,
    profiles: Vec<Evented>,
}

#[derive(Serialize)]
struct Shared<'a> {
    frames: Vec<Frame<'a>>,
}

#[derive(Serialize)]
struct Frame<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "evented", rename_all = "camelCase")]
struct Evented {
    name: &'static str,
    unit: &'static str,
    start_value: u64,
    end_value: u64,
    events: Vec<Event>,
}

#[derive(Serialize)]
#[serde(tag = "type")]
enum Event {
    #[serde(rename = "O")]
    Open { frame: usize, at: u64 },
    #[serde(rename = "C")]
    Close { frame: usize, at: u64 },
}

pub fn write(out: &mut dyn Write, name: &str, view: &View, metrics: &[Metric]) -> Result<()> {
    let profile = view.profile;
    let (tree, placed) = view.tree_by(Traces::Hidden, |label, _| label);
    let frames = tree.frames.iter().map(|label| Frame {
        name: &label.text,
        file: label.file.as_deref(),
        line: label.line,
    });
    let frames = frames.chain([Frame { name: DEEPER, file: None, line: None }]);
    let evented = |&metric: &Metric| {
        evented(&tree, metric, &Rounding::all(&tree.weights(profile, &placed, metric)))
    };
    let file = File {
        schema: "https://www.speedscope.app/file-format-schema.json",
        exporter: concat!("ljprof@", env!("CARGO_PKG_VERSION")),
        name,
        shared: Shared { frames: frames.collect() },
        profiles: metrics.iter().map(evented).collect(),
    };
    super::json::write_json(out, &file)
}

fn evented(tree: &Tree<Label>, metric: Metric, own: &[u64]) -> Evented {
    let (totals, mut at) = (tree.totals(own), 0);
    let mut rows = vec![0];
    tree.nodes().for_each(|(_, node)| rows.push(rows[node.parent] + 1));
    let frame_and_weight = |node: usize| match rows[node] {
        ..=MOST_ROWS => (tree.node(node).frame, own[node]),
        _ => (tree.frames.len(), totals[node]),
    };
    let is_shown = |node: usize| totals[node] > 0 && rows[node] <= MOST_ROWS + 1;
    let events = tree.walk(is_shown).map(|step| match step {
        Step::Enter(node) => Event::Open { frame: frame_and_weight(node).0, at },
        Step::Leave(node) => {
            let (frame, weight) = frame_and_weight(node);
            at += weight;
            Event::Close { frame, at }
        }
    });
    Evented {
        name: describe_metric(metric),
        unit: match metric.unit() {
            Unit::Microseconds => "microseconds",
            Unit::Bytes => "bytes",
            Unit::Blocks => "none",
        },
        start_value: 0,
        end_value: totals[ROOT],
        events: events.collect(),
    }
}
