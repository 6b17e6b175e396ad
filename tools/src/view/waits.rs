//! Waits by whole stack, with what only idles set apart.

use std::collections::BTreeMap;

use ljprof_core::analysis::{Estimate, Lengths, Urgency};
use ljprof_core::event::Marker;
use ljprof_core::labels;
use ljprof_core::latency::WaitKind;

use super::{Label, Path, Paths, View};

pub struct Waits {
    paths: Paths,
    /// By urgency, and then the longest in all first.
    pub rows: Vec<Row>,
}

pub struct Row {
    pub urgency: Urgency,
    pub kind: WaitKind,
    path: Path,
    /// In microseconds, as are those of `requests`.
    pub total: Estimate,
    pub lengths: Lengths,
    pub open: u64,
    /// The one that has waited longest first.
    pub requests: Vec<(labels::Label, f64)>,
}

impl Row {
    /// Whether the count and the lengths are estimates.
    pub fn is_sampled(&self) -> bool {
        self.lengths.are_sampled || self.kind == WaitKind::Blocked
    }
}

impl Waits {
    pub fn new(view: &View) -> Self {
        let (paths, mut places) = (Paths::new(view), BTreeMap::<_, Vec<_>>::new());
        for (place, waits) in &view.profile.latency.waits {
            places
                .entry((place.urgency, place.kind, paths.of(place.stack)))
                .or_default()
                .push(waits);
        }
        let mut rows = Vec::new();
        for ((urgency, kind, path), parts) in places {
            let (mut lengths, mut requests) = (Lengths::default(), BTreeMap::<_, f64>::new());
            parts.iter().for_each(|part| lengths.merge(&part.lengths));
            for (request, micros) in parts.iter().flat_map(|part| &part.requests) {
                *requests.entry(request.clone()).or_default() += micros;
            }
            let mut requests = Vec::from_iter(requests);
            requests.sort_by(|a, b| b.1.total_cmp(&a.1));
            let (total, open) =
                (parts.iter().map(|it| it.total).sum(), parts.iter().map(|it| it.open).sum());
            rows.push(Row { urgency, kind, path, total, lengths, open, requests });
        }
        rows.sort_by(|a, b| {
            a.urgency.cmp(&b.urgency).then(b.total.value.total_cmp(&a.total.value))
        });
        Self { paths, rows }
    }

    pub fn of(&self, urgency: Urgency) -> &[Row] {
        let start = self.rows.partition_point(|row| row.urgency < urgency);
        &self.rows[start..self.rows.partition_point(|row| row.urgency <= urgency)]
    }

    /// Leaf first.
    pub fn frames(&self, row: &Row) -> impl Iterator<Item = &Label> {
        self.paths.frames(row.path).filter(|label| !label.is(Marker::Idle))
    }
}
