//! `ljprof report`: a capture explained, for a person or for a script.

mod json;
mod screen;
mod topic;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use ljprof_core::analysis::Metric;

use crate::debug_files::DebugFolders;
use crate::input::{Code, Filters, Inputs, Origin};
use crate::style;
use crate::view::jit::Jit;
use crate::view::memory::{Answer, Question};
use crate::view::{By, Frames, ViewOptions};
use topic::Topic;

pub struct Report {
    pub inputs: Inputs,
    pub metric: Option<Metric>,
    pub question: Option<Question>,
    pub view: ViewOptions,
    pub top: Option<usize>,
    pub json: bool,
    pub jit: bool,
}

impl Report {
    /// What `ljprof report FILE...` prints.
    pub fn overview(files: Vec<PathBuf>) -> Self {
        let view = ViewOptions { by: By::Function, frames: Frames::Mixed };
        let inputs =
            Inputs { paths: files, debug: DebugFolders::default(), filters: Filters::default() };
        Self { inputs, metric: None, question: None, view, top: None, json: false, jit: false }
    }

    pub fn run(self) -> Result<ExitCode> {
        let input = self.inputs.open()?;
        let (question, top) = (self.question, self.top);
        let metric = question.map(Question::metric).or(self.jit.then_some(Metric::Cpu));
        let metrics = input.metrics(metric.or(self.metric))?;
        let view = input.view(self.view);
        let topic = match (question, self.metric) {
            (Some(question), _) => {
                ensure!(
                    question == Question::Peak || input.origin == Origin::Ljprof,
                    "{}: Tarantool's files do not record collections, which --{} needs",
                    input.name,
                    question.name()
                );
                Topic::Memory(Answer::new(question, &view))
            }
            _ if self.jit => Topic::Jit(Jit::new(&input.profile)),
            (_, metric) => Topic::Functions(metric),
        };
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
