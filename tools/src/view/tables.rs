//! Flat tables drawn from the call tree.

use ljprof_core::event::{Marker, StackId};
use ljprof_core::profile::{Estimate, Metric, Weights};
use rustc_hash::FxHashMap;

use super::{Kind, Label, View};

pub struct FunctionRow<'a> {
    pub label: &'a Label,
    pub own: Estimate,
    /// With its callees. A stack counts once, however often the function recurs in it.
    pub total: Estimate,
}

/// A function as called by one Lua function, which tells the users of a shared helper apart.
pub struct Site<'a> {
    pub label: &'a Label,
    pub caller: Option<&'a Label>,
    pub weights: Weights,
}

impl View<'_> {
    /// The functions that have any of `metric`, by their own weight and then by their total.
    pub fn functions(&self, metric: Metric) -> Vec<FunctionRow<'_>> {
        let row =
            |label| FunctionRow { label, own: Estimate::default(), total: Estimate::default() };
        let mut rows: Vec<_> = self.labels.iter().map(row).collect();
        let mut weights = self.weights(metric);
        for (&weight, owner) in weights.iter().zip(self.owners()) {
            rows[self.nodes[owner].label].own += weight;
        }

        for (index, node) in self.nodes.iter().enumerate().rev() {
            if let Some(parent) = node.parent {
                let subtree = weights[index];
                weights[parent] += subtree;
            }
        }
        let (mut path, mut times_on_path) = (Vec::new(), vec![0u32; rows.len()]);
        for &(node, depth) in &self.preorder {
            path.drain(depth..).for_each(|label: usize| times_on_path[label] -= 1);
            let label = self.nodes[node].label;
            if times_on_path[label] == 0 {
                rows[label].total += weights[node];
            }
            times_on_path[label] += 1;
            path.push(label);
        }

        rows.retain(|row| row.total.value > 0.0);
        rows.sort_by(|a, b| {
            let by_total = b.total.value.total_cmp(&a.total.value);
            b.own.value.total_cmp(&a.own.value).then(by_total).then(a.label.cmp(b.label))
        });
        rows
    }

    /// The sites that have any of `metric`, by it, each with its weights in `also` too.
    pub fn sites(&self, metric: Metric, also: Metric) -> Vec<Site<'_>> {
        let mut callers: Vec<Option<usize>> = Vec::with_capacity(self.nodes.len());
        for node in &self.nodes {
            callers.push(node.parent.and_then(|parent| {
                let label = self.nodes[parent].label;
                let is_caller = self.labels[label].kind == Kind::Lua && label != node.label;
                if is_caller { Some(label) } else { callers[parent] }
            }));
        }
        let (owners, mut sites) = (self.owners(), FxHashMap::<_, Weights>::default());
        for metric in [metric, also] {
            for (stack, weight) in self.profile.weights(metric) {
                let owner = owners[self.node_of_stack[stack.0 as usize]];
                let site = (self.nodes[owner].label, callers[owner]);
                sites.entry(site).or_default()[metric] += weight;
            }
        }

        let mut sites: Vec<_> = sites
            .into_iter()
            .filter(|(_, weights)| weights[metric].value > 0.0)
            .map(|((label, caller), weights)| Site {
                label: &self.labels[label],
                caller: caller.map(|caller| &self.labels[caller]),
                weights,
            })
            .collect();
        sites.sort_by(|a, b| {
            let by_weight = b.weights[metric].value.total_cmp(&a.weights[metric].value);
            by_weight.then((a.label, a.caller).cmp(&(b.label, b.caller)))
        });
        sites
    }

    /// The weight of the stacks that have an `[unknown]` frame.
    pub fn unknown(&self, metric: Metric) -> Estimate {
        let mut is_unknown: Vec<bool> = Vec::with_capacity(self.nodes.len());
        for node in &self.nodes {
            let is_below_one = node.parent.is_some_and(|parent| is_unknown[parent]);
            is_unknown.push(is_below_one || self.labels[node.label].is(Marker::Unknown));
        }
        let weights = self.weights(metric).into_iter().zip(is_unknown);
        weights.filter_map(|(weight, is_unknown)| is_unknown.then_some(weight)).sum()
    }

    /// What each Lua function has, with that of the builtins and C code that it calls.
    pub fn by_innermost_lua(&self, metric: Metric) -> FxHashMap<&Label, f64> {
        let (mut innermost, mut sums) = (Vec::new(), FxHashMap::default());
        for (node, weight) in self.nodes.iter().zip(self.weights(metric)) {
            let own = Some(&self.labels[node.label]).filter(|label| label.kind == Kind::Lua);
            let label = own.or_else(|| innermost[node.parent?]);
            innermost.push(label);
            if let Some(label) = label.filter(|_| weight.value > 0.0) {
                *sums.entry(label).or_default() += weight.value;
            }
        }
        sums
    }

    /// The Lua function nearest to the leaf of one of the profile's stacks.
    pub fn innermost_lua(&self, stack: StackId) -> Option<&Label> {
        let leaf = self.node_of_stack[stack.0 as usize];
        std::iter::successors(Some(leaf), |&node| self.nodes[node].parent)
            .map(|node| self.label(node))
            .find(|label| label.kind == Kind::Lua)
    }

    /// For each node, the one that its own weight belongs to: a trace's goes to the frame before.
    fn owners(&self) -> Vec<usize> {
        let mut owners = Vec::with_capacity(self.nodes.len());
        for (index, node) in self.nodes.iter().enumerate() {
            let runs = node.parent.filter(|_| self.labels[node.label].runs_its_caller());
            owners.push(runs.map_or(index, |parent| owners[parent]));
        }
        owners
    }
}
