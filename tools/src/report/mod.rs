//! `ljprof report`: a capture explained, for a person or for a script.

mod json;
mod screen;
mod topic;

use crate::errors::WrongUsage;
use crate::text::plain;
use crate::view::collector::Collector;
use crate::view::holders::Holders;
use crate::view::stalls::Stalls;
use crate::view::waits::Waits;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use ljprof_core::analysis::Metric;

use crate::debug_files::DebugFolders;
use crate::input::{Code, Filters, Input, Inputs, Origin};
use crate::style;
use crate::view::jit::Jit;
use crate::view::memory::{Answer, Question};
use crate::view::{By, Frames, View, ViewOptions};
use ljprof_core::event::HeapKind;
use topic::Topic;

pub struct Report {
    pub inputs: Inputs,
    pub subject: Subject,
    pub view: ViewOptions,
    pub top: Option<usize>,
    pub json: bool,
}

#[derive(Clone, Copy)]
pub enum Subject {
    /// The overview, or the table of one metric.
    Functions(Option<Metric>),
    Memory(Question),
    Jit,
    Waits,
    /// Those of so many nanoseconds or more.
    Stalls(u64),
    Collector,
}

impl Subject {
    /// The one that it needs, if not all.
    fn metric(self) -> Option<Metric> {
        match self {
            Self::Functions(metric) => metric,
            Self::Memory(question) => Some(question.metric()),
            Self::Jit => Some(Metric::Cpu),
            Self::Waits => Some(Metric::Wait),
            Self::Stalls(_) | Self::Collector => None,
        }
    }

    fn topic<'a>(self, input: &'a Input, view: &View<'a>) -> Result<Topic<'a>> {
        let (name, profile) = (&input.name, &input.profile);
        let needs_collections = |flag| {
            ensure!(
                input.origin == Origin::Ljprof,
                "{name}: Tarantool's files do not record collections, which --{flag} needs"
            );
            Ok(())
        };
        Ok(match self {
            Self::Functions(None) if profile.recording.meta.snapshot.is_some() => {
                // A path has no native frames to choose among, and a line tells more of an origin.
                Topic::Holders(Holders::new(
                    &input.view(ViewOptions { by: By::Line, frames: Frames::Lua }),
                ))
            }
            Self::Stalls(_) | Self::Collector if profile.recording.meta.snapshot.is_some() => {
                bail!("{name}: it is a heap snapshot, and no recording")
            }
            Self::Functions(metric) => Topic::Functions(metric),
            Self::Memory(question) => {
                if question != Question::Peak {
                    needs_collections(question.name())?;
                }
                Topic::Memory(Answer::new(question, view))
            }
            Self::Jit => Topic::Jit(Jit::new(profile)),
            Self::Waits => Topic::Waits(Waits::new(view)),
            Self::Stalls(threshold) => {
                ensure!(
                    profile.recording.meta.pauses,
                    "{name}: stalls were not recorded; use LJPROF=all"
                );
                let why = profile
                    .latency
                    .gaps
                    .first()
                    .map_or("only Tarantool's and nginx's are known".into(), |gap| plain(gap));
                ensure!(
                    profile.latency.is_loop_watched,
                    "{name}: no event loop was watched for stalls; {why}"
                );
                Topic::Stalls(Stalls::new(view, threshold))
            }
            Self::Collector => {
                needs_collections("gc")?;
                ensure!(
                    profile.recording.heap == HeapKind::Lua,
                    "{name}: only the Lua heap has a collector; use --heap lua"
                );
                Topic::Collector(Box::new(Collector::new(view)))
            }
        })
    }
}

impl Report {
    /// What `ljprof report FILE...` prints.
    pub fn overview(files: Vec<PathBuf>) -> Self {
        let view = ViewOptions { by: By::Function, frames: Frames::Mixed };
        let inputs =
            Inputs { paths: files, debug: DebugFolders::default(), filters: Filters::default() };
        Self { inputs, subject: Subject::Functions(None), view, top: None, json: false }
    }

    pub fn run(self) -> Result<ExitCode> {
        if self.inputs.paths.is_empty() {
            bail!(WrongUsage::new(
                "name a capture to read, as in `ljprof report app.ljprof --stalls`"
            ));
        }
        let input = match self.subject {
            Subject::Functions(None) | Subject::Memory(Question::Leaks) => {
                self.inputs.open_every_heap()
            }
            _ => self.inputs.open(),
        }?;
        let (metrics, top) = (input.metrics(self.subject.metric())?, self.top);
        let view = input.view(self.view);
        let topic = self.subject.topic(&input, &view)?;
        let mut warnings = input.warnings(&view, &metrics);

        let mut out = style::stdout();
        let written = if self.json {
            json::write(&mut out, &input, &view, &metrics, &warnings, &topic, top)
        } else {
            // The screen says these beside the figures that they qualify.
            warnings
                .retain(|warning| !matches!(warning.code, Code::BeganLate | Code::NoCollection));
            screen::write(&mut out, &input, &view, &topic, top)
        }
        .and_then(|()| out.flush());
        // Last, where they stay in sight.
        input.print_warnings(&warnings);
        written.context("cannot write to stdout")?;
        Ok(ExitCode::SUCCESS)
    }
}
