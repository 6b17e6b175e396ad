//! Two runs as one call tree.

use anyhow::{Result, bail, ensure};
use ljprof_core::analysis::{Estimate, Metric, Unit};
use ljprof_core::event::{Function as Recorded, Interval, Marker, Meta, StackId};
use rustc_hash::FxHashMap;

use super::change::{Amount, Amounts, Change, Scale};
use super::identity::Identity;
use super::matching::partners;
use crate::facts::cpu_period_nanos;
use crate::input::Input;
use crate::text::plain;
use crate::view::{Kind, Label, ROOT, Traces, Tree, View};

/// The size of a small Lua object, of which one sample stands for the most.
const SMALL_BLOCK_BYTES: f64 = 32.0;

/// What tells how much traffic each run had.
pub enum Yardstick {
    None,
    Total,
    /// By its name or its whole text, with its callees.
    Function(String),
    Requests([f64; 2]),
}

#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Function {
    /// As the run after has it, if it does.
    pub label: Label,
    /// Its lines in the runs before and after; `None` in a run that lacks it.
    pub lines: [Option<u32>; 2],
}

pub struct Row<'a> {
    pub function: &'a Function,
    pub own: Change,
    /// With its callees. A stack counts once, however often the function recurs in it.
    pub total: Change,
}

pub struct Comparison {
    pub metric: Metric,
    pub tree: Tree<Function>,
    pub scale: Scale,
    /// By node.
    pub own: Vec<Amounts>,
    pub totals: Vec<Amounts>,
    /// The Lua files that each run has.
    pub files: [Vec<String>; 2],
}

impl Comparison {
    pub fn new(
        inputs: &[Input; 2],
        views: &[View; 2],
        metric: Metric,
        prefixes: &[String],
        yardstick: &Yardstick,
    ) -> Result<Self> {
        let runs = views.each_ref().map(|view| {
            let identify = |label, _| Identity::new(label, prefixes);
            view.tree_by(Traces::Hidden, identify)
        });
        let identities = runs.each_ref().map(|(tree, _)| Vec::from_iter(&tree.frames));
        let mut tree = Tree::new();
        let frames = add_functions(&mut tree, [&identities[0], &identities[1]]);
        let nodes = [0, 1].map(|run| graft(&mut tree, &runs[run].0, &frames[run]));

        let mut is_in_yardstick = vec![matches!(yardstick, Yardstick::Total); tree.size()];
        if let Yardstick::Function(name) = yardstick {
            let frame = find_function(&tree, &plain(name.as_bytes()))?;
            for (index, node) in tree.nodes() {
                is_in_yardstick[index] = node.frame == frame || is_in_yardstick[node.parent];
            }
        }
        let mut own = vec![Amounts::default(); tree.size()];
        let mut yardsticks = match *yardstick {
            Yardstick::None => [1.0; 2],
            Yardstick::Requests(counts) => counts,
            Yardstick::Total | Yardstick::Function(_) => [0.0; 2],
        }
        .map(|value| Estimate { value, variance: 0.0 });
        for (run, input) in inputs.iter().enumerate() {
            let is_programs = |&(stack, _): &_| !is_profilers(input, stack);
            for (stack, estimate) in input.profile.weights(metric).filter(is_programs) {
                let node = nodes[run][runs[run].1.node(stack)];
                let shared = if is_in_yardstick[node] { estimate } else { Estimate::default() };
                own[node].0[run] += Amount { estimate, shared_variance: shared.variance };
                yardsticks[run] += shared;
            }
            let (name, metric) = (&input.name, metric.name());
            ensure!(yardsticks[run].value > 0.0, "{name}: there is no {metric} to normalize by");
        }
        let grains = inputs.each_ref().map(|input| grain(&input.profile.recording.meta, metric));
        let files = identities.map(|identities| {
            let lua = identities.into_iter().filter(|it| it.label.kind == Kind::Lua);
            lua.filter_map(|it| it.label.file.clone()).collect()
        });
        let (scale, totals) = (Scale { yardsticks, grains }, tree.totals(&own));
        Ok(Self { metric, tree, scale, own, totals, files })
    }

    pub fn total(&self) -> Change {
        self.scale.change(self.totals[ROOT])
    }

    /// The sure changes in self weight first, then those in total weight, each by their size.
    pub fn rows(&self) -> Vec<Row<'_>> {
        let mut rows: Vec<_> = (self.tree.frames.iter().zip(self.tree.by_frame(&self.own)))
            .map(|(function, (own, total))| Row {
                function,
                own: self.scale.change(own),
                total: self.scale.change(total),
            })
            .filter(|row| row.total.before + row.total.after > 0.0)
            .collect();
        let rank = |row: &Row| match (row.own.is_significant(), row.total.is_significant()) {
            (true, _) => (0, row.own.growth().abs()),
            (_, true) => (1, row.total.growth().abs()),
            _ => (2, row.own.growth().abs()),
        };
        rows.sort_by(|a, b| {
            let (one, other) = (rank(a), rank(b));
            one.0.cmp(&other.0).then(other.1.total_cmp(&one.1)).then(a.function.cmp(b.function))
        });
        rows
    }
}

/// What ljprof itself costs varies with its settings and the machine, and is no change of the program's.
fn is_profilers(input: &Input, stack: StackId) -> bool {
    let stacks = &input.profile.stacks;
    let leaf = stacks.split(stack).map(|(_, frame)| stacks.function(frame.function));
    leaf == Some(&Recorded::Marker(Marker::Profiler))
}

/// Gives, for each run, the frame in `tree` of each of its functions.
fn add_functions(tree: &mut Tree<Function>, runs: [&[&Identity]; 2]) -> [Vec<usize>; 2] {
    let partners = partners(runs);
    let earlier: FxHashMap<_, _> = (partners.iter().zip(runs[0]))
        .filter_map(|(&after, before)| Some((after?, before)))
        .collect();
    let mut add =
        |label: &Label, lines| tree.frames.insert_full(Function { label: label.clone(), lines }).0;
    let after: Vec<_> = (runs[1].iter().enumerate())
        .map(|(index, it)| {
            add(&it.label, [earlier.get(&index).and_then(|it| it.label.line), it.label.line])
        })
        .collect();
    let before = (partners.iter().zip(runs[0])).map(|(partner, it)| match *partner {
        Some(partner) => after[partner],
        None => add(&it.label, [it.label.line, None]),
    });
    [before.collect(), after]
}

/// Gives the node in `tree` of each node of `run`.
fn graft(tree: &mut Tree<Function>, run: &Tree<Identity>, frames: &[usize]) -> Vec<usize> {
    let mut nodes = vec![ROOT];
    for (_, node) in run.nodes() {
        let (parent, label) = (nodes[node.parent], &run.frames[node.frame].label);
        // Functions with no symbol are one to us, and how many call each other differs by build.
        let repeats = label.kind == Kind::Native
            && label.name.is_none()
            && parent != ROOT
            && tree.node(parent).frame == frames[node.frame];
        nodes.push(if repeats { parent } else { tree.child(parent, frames[node.frame]) });
    }
    nodes
}

fn find_function(tree: &Tree<Function>, name: &str) -> Result<usize> {
    let is_named = |label: &Label| label.text == name || label.name.as_deref() == Some(name);
    let found: Vec<_> =
        tree.frames.iter().enumerate().filter(|(_, it)| is_named(&it.label)).collect();
    match found[..] {
        [] => bail!("--normalize-by: neither run has a function named {name}"),
        [(frame, _)] => Ok(frame),
        [(_, one), (_, other), ..] => bail!(
            "--normalize-by: {} functions are named {name}, such as '{}' and '{}'; give the whole \
             text of one, or --strip-prefix if they are the same",
            found.len(),
            one.label.text,
            other.label.text
        ),
    }
}

fn grain(meta: &Meta, metric: Metric) -> f64 {
    match (metric.unit(), meta.memory) {
        (Unit::Microseconds, _) => cpu_period_nanos(meta) as f64 / 1e3,
        (Unit::Bytes, Some(Interval::Mean(bytes))) => bytes as f64,
        (Unit::Blocks, Some(Interval::Mean(bytes))) => bytes as f64 / SMALL_BLOCK_BYTES,
        _ => 0.0,
    }
}
