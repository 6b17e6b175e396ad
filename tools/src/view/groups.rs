//! Sums by label: what each procedure, URI or fiber has cost.

use std::collections::BTreeMap;

use ljprof_core::analysis::{Metric, Profile, Weights};
use ljprof_core::event::Text;
use ljprof_core::labels::{self, Label, Labels};

/// What a group is weighed by, the first that was recorded foremost. Idle waits are left out.
pub const METRICS: [Metric; 3] = [Metric::Cpu, Metric::Wait, Metric::AllocBytes];

pub struct Group {
    pub labels: Vec<Label>,
    pub weights: Weights,
}

pub fn by_keys(profile: &Profile, keys: &[Text]) -> Vec<Group> {
    sum(profile, |set| {
        let value =
            |key: &Text| labels::value(set, key).cloned().unwrap_or_else(|| labels::NONE.into());
        Some(keys.iter().map(|key| Label { key: key.clone(), value: value(key) }).collect())
    })
}

/// The stored procedures or the URIs.
pub fn requests(profile: &Profile) -> Vec<Group> {
    sum(profile, |set| Some(vec![labels::request(set)?.clone()]))
}

/// The costliest first.
fn sum(profile: &Profile, group_of: impl Fn(&Labels) -> Option<Vec<Label>>) -> Vec<Group> {
    let mut sums = BTreeMap::<_, Weights>::new();
    for (set, weights) in &profile.by_labels {
        if let Some(group) =
            group_of(set).filter(|_| METRICS.iter().any(|&it| weights[it].value > 0.0))
        {
            *sums.entry(group).or_default() += *weights;
        }
    }
    let mut groups: Vec<_> =
        sums.into_iter().map(|(labels, weights)| Group { labels, weights }).collect();
    for metric in METRICS.into_iter().rev() {
        groups.sort_by(|a, b| b.weights[metric].value.total_cmp(&a.weights[metric].value));
    }
    groups
}
