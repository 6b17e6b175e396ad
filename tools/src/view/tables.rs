//! Flat tables drawn from the call tree.

use ljprof_core::analysis::{Estimate, Metric, Weights};
use ljprof_core::event::{Marker, StackId};
use rustc_hash::FxHashMap;

use super::{Kind, Label, ROOT, View};
use crate::debug_files::is_lua_api;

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
        let mut own = vec![Estimate::default(); self.tree.frames.len()];
        let weights = self.weights(metric);
        for (&weight, owner) in weights.iter().zip(self.owners()).skip(1) {
            own[self.tree.node(owner).frame] += weight;
        }
        let mut rows: Vec<_> = (self.tree.frames.iter().zip(own).zip(self.tree.by_frame(&weights)))
            .map(|((label, own), (_, total))| FunctionRow { label, own, total })
            .collect();
        rows.retain(|row| row.total.value > 0.0);
        rows.sort_by(|a, b| {
            let by_total = b.total.value.total_cmp(&a.total.value);
            b.own.value.total_cmp(&a.own.value).then(by_total).then(a.label.cmp(b.label))
        });
        rows
    }

    /// The sites that have any of `metric`, by it, each with its weights in `also` too.
    pub fn sites(&self, metric: Metric, also: Metric) -> Vec<Site<'_>> {
        let (labels, mut callers) = (&self.tree.frames, vec![None]);
        for (_, node) in self.tree.nodes() {
            let above = (node.parent != ROOT).then(|| self.tree.node(node.parent).frame);
            let caller = above.filter(|&it| labels[it].kind == Kind::Lua && it != node.frame);
            callers.push(caller.or(callers[node.parent]));
        }
        let (owners, mut sites) = (self.site_owners(), FxHashMap::<_, Weights>::default());
        for metric in [metric, also] {
            for (stack, weight) in self.profile.weights(metric) {
                let owner = owners[self.placed.node(stack)];
                let site = (self.tree.node(owner).frame, callers[owner]);
                sites.entry(site).or_default()[metric] += weight;
            }
        }

        let mut sites: Vec<_> = sites
            .into_iter()
            .filter(|(_, weights)| weights[metric].value > 0.0)
            .map(|((label, caller), weights)| Site {
                label: &labels[label],
                caller: caller.map(|caller| &labels[caller]),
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
        let mut is_unknown = vec![false];
        for (index, node) in self.tree.nodes() {
            is_unknown.push(is_unknown[node.parent] || self.tree.frame(index).is(Marker::Unknown));
        }
        let weights = self.weights(metric).into_iter().zip(is_unknown);
        weights.filter_map(|(weight, is_unknown)| is_unknown.then_some(weight)).sum()
    }

    /// What each Lua function has, with that of the builtins and C code that it calls.
    pub fn by_innermost_lua(&self, metric: Metric) -> FxHashMap<&Label, f64> {
        let (mut innermost, mut sums) = (vec![None], FxHashMap::default());
        for ((index, node), weight) in self.tree.nodes().zip(&self.weights(metric)[1..]) {
            let own = Some(self.tree.frame(index)).filter(|label| label.kind == Kind::Lua);
            let label = own.or(innermost[node.parent]);
            innermost.push(label);
            if let Some(label) = label.filter(|_| weight.value > 0.0) {
                *sums.entry(label).or_default() += weight.value;
            }
        }
        sums
    }

    /// The Lua function nearest to the leaf of one of the profile's stacks.
    pub fn innermost_lua(&self, stack: StackId) -> Option<&Label> {
        (self.tree.ancestry(self.placed.node(stack)))
            .map(|node| self.tree.frame(node))
            .find(|label| label.kind == Kind::Lua)
    }

    /// As `owners`, but a call of the Lua API belongs to the nearest native caller that has a name.
    fn site_owners(&self) -> Vec<usize> {
        let (mut owners, mut users) = (self.owners(), vec![None]);
        for (index, node) in self.tree.nodes() {
            let label = self.tree.frame(index);
            users.push(match &label.name {
                _ if label.kind != Kind::Native => None,
                Some(name) if !is_lua_api(name.as_bytes()) => Some(index),
                Some(_) => users[node.parent].inspect(|&user| owners[index] = user),
                None => users[node.parent],
            });
        }
        owners
    }

    /// For each node, the one that its own weight belongs to: a trace's goes to the frame before.
    fn owners(&self) -> Vec<usize> {
        let mut owners = vec![ROOT];
        for (index, node) in self.tree.nodes() {
            let runs = node.parent != ROOT && self.tree.frame(index).runs_its_caller();
            owners.push(if runs { owners[node.parent] } else { index });
        }
        owners
    }
}
