//! `--leaks`, `--peak` and `--garbage`: memory by whole stack.

pub mod json;
pub mod screen;

use anyhow::{Result, ensure};
use clap::Args;
use ljprof_core::analysis::{Estimate, Growth, Metric, Profile, Trend};

use crate::input::{Input, Origin};
use crate::view::{Path, Paths, View};

#[derive(Args, Default)]
#[group(multiple = false, conflicts_with = "metric")]
pub struct Questions {
    /// Show what is retained and what of it keeps growing, by stack
    #[arg(long)]
    leaks: bool,
    /// Show what was live when the heap was largest, by stack
    #[arg(long)]
    peak: bool,
    /// Show what was freed before it had survived a collection, by stack
    #[arg(long)]
    garbage: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Question {
    Leaks,
    Peak,
    Garbage,
}

impl Questions {
    pub fn asked(&self) -> Option<Question> {
        [
            (self.leaks, Question::Leaks),
            (self.peak, Question::Peak),
            (self.garbage, Question::Garbage),
        ]
        .into_iter()
        .find_map(|(is_asked, question)| is_asked.then_some(question))
    }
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
    profile: &'a Profile,
    paths: Paths,
    /// The largest first; for leaks, by trend before that.
    rows: Vec<Row>,
}

struct Row {
    path: Path,
    bytes: Estimate,
    /// Of garbage.
    blocks: Option<Estimate>,
    /// Of leaks.
    growth: Option<Growth>,
}

impl Row {
    fn trend(&self) -> Option<Trend> {
        self.growth.as_ref().map(Growth::trend)
    }
}

impl<'a> Answer<'a> {
    pub fn new(question: Question, input: &Input, view: &View<'a>) -> Result<Self> {
        ensure!(
            question == Question::Peak || input.origin == Origin::Ljprof,
            "{}: Tarantool's files do not record collections, which --{} needs",
            input.name,
            question.name()
        );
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
            let growth = profile.growth.iter().filter(|_| question == Question::Leaks);
            let growth = paths.sum(growth.map(|(&stack, &it)| (stack, it)));
            let row = |(path, bytes)| Row {
                path,
                bytes,
                blocks: None,
                growth: growth.get(&path).copied(),
            };
            paths.sum(profile.weights(question.metric())).into_iter().map(row).collect()
        };
        rows.sort_by(|a, b| {
            let by_size = b.bytes.value.total_cmp(&a.bytes.value);
            a.trend().cmp(&b.trend()).then(by_size).then(a.path.cmp(&b.path))
        });
        Ok(Self { question, profile, paths, rows })
    }

    /// What is retained by the stacks that keep growing.
    pub fn growing(&self) -> Estimate {
        self.rows_of(Trend::Growing).iter().map(|row| row.bytes).sum()
    }

    fn bytes(&self) -> Estimate {
        self.rows.iter().map(|row| row.bytes).sum()
    }

    fn blocks(&self) -> Estimate {
        self.rows.iter().filter_map(|row| row.blocks).sum()
    }

    fn rows_of(&self, trend: Trend) -> &[Row] {
        let start = self.rows.partition_point(|row| row.trend() < Some(trend));
        &self.rows[start..self.rows.partition_point(|row| row.trend() <= Some(trend))]
    }
}
