//! Memory by whole stack: what leaks, what made the peak, and what became garbage.

use ljprof_core::analysis::{Estimate, Growth, Metric, Profile, Trend};

use super::{Path, Paths, View};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Question {
    Leaks,
    Peak,
    Garbage,
}

impl Question {
    pub const ALL: [Self; 3] = [Self::Leaks, Self::Peak, Self::Garbage];

    /// Its flag, and its key in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Leaks => "leaks",
            Self::Peak => "peak",
            Self::Garbage => "garbage",
        }
    }

    /// The one that its answer is a part of.
    pub fn metric(self) -> Metric {
        match self {
            Self::Leaks => Metric::RetainedBytes,
            Self::Peak => Metric::PeakBytes,
            Self::Garbage => Metric::AllocBytes,
        }
    }
}

pub struct Answer<'a> {
    pub question: Question,
    pub profile: &'a Profile,
    pub paths: Paths,
    /// The largest first; for leaks, by trend before that.
    pub rows: Vec<Row>,
    /// For leaks, when no collection has told garbage from them: all that is still live.
    pub not_freed: Option<Box<Answer<'a>>>,
}

pub struct Row {
    pub path: Path,
    pub bytes: Estimate,
    /// Of garbage.
    pub blocks: Option<Estimate>,
    /// Of leaks.
    pub growth: Option<Growth>,
}

impl Row {
    pub fn trend(&self) -> Option<Trend> {
        self.growth.as_ref().map(Growth::trend)
    }
}

impl<'a> Answer<'a> {
    pub fn new(question: Question, view: &View<'a>) -> Self {
        let is_unjudged = question == Question::Leaks && view.profile.recording.lacks_collection();
        let not_freed = is_unjudged.then(|| Box::new(Self::of(question, Metric::LiveBytes, view)));
        Self { not_freed, ..Self::of(question, question.metric(), view) }
    }

    fn of(question: Question, metric: Metric, view: &View<'a>) -> Self {
        let (profile, paths) = (view.profile, Paths::new(view));
        let mut rows: Vec<_> = if question == Question::Garbage {
            let garbage = paths.sum(profile.garbage.iter().map(|(&stack, &it)| (stack, it)));
            (garbage.into_iter())
                .map(|(path, it)| Row {
                    path,
                    bytes: it.bytes,
                    blocks: Some(it.count),
                    growth: None,
                })
                .collect()
        } else {
            let growth = profile.growth.iter().filter(|_| metric == Metric::RetainedBytes);
            let growth = paths.sum(growth.map(|(&stack, &it)| (stack, it)));
            let row = |(path, bytes)| Row {
                path,
                bytes,
                blocks: None,
                growth: growth.get(&path).copied(),
            };
            paths.sum(profile.weights(metric)).into_iter().map(row).collect()
        };
        rows.sort_by(|a, b| {
            let by_size = b.bytes.value.total_cmp(&a.bytes.value);
            a.trend().cmp(&b.trend()).then(by_size).then(a.path.cmp(&b.path))
        });
        Self { question, profile, paths, rows, not_freed: None }
    }

    /// What is retained by the stacks that keep growing.
    pub fn growing(&self) -> Estimate {
        self.rows_of(Trend::Growing).iter().map(|row| row.bytes).sum()
    }

    pub fn bytes(&self) -> Estimate {
        self.rows.iter().map(|row| row.bytes).sum()
    }

    pub fn blocks(&self) -> Estimate {
        self.rows.iter().filter_map(|row| row.blocks).sum()
    }

    pub fn rows_of(&self, trend: Trend) -> &[Row] {
        let start = self.rows.partition_point(|row| row.trend() < Some(trend));
        &self.rows[start..self.rows.partition_point(|row| row.trend() <= Some(trend))]
    }
}
