//! Follows one recording's writer, which outlives it, and answers those who wait for the disk.

use std::collections::VecDeque;
use std::path::PathBuf;

use super::message::Reply;
use super::recording::{Counts, Output};
use super::sinks::{Failure, WriterHandle};
use super::status::{Answer, Refusal, Summary};
use crate::sys::log;

pub struct Progress {
    pub name: &'static str,
    pub is_unattended: bool,
    pub writer: WriterHandle,
    /// As of the last request.
    pub summary: Summary,
    pub failure: Option<Failure>,
    /// When the recording stopped, and left the rest to its writer.
    pub stopped: Option<u64>,
    /// How many blocks the open file began with.
    carried: u64,
    /// The events of the recording, up to the last of those blocks.
    events_before: u64,
    on_open: Option<Reply<Answer>>,
    /// One entry for each file that the writer has been told to close.
    pub on_close: VecDeque<Option<Reply<Answer>>>,
    pub on_end: Vec<Reply<Answer>>,
    /// Hosts that wait for as long as these are held.
    pub on_sync: Vec<Reply<()>>,
}

pub fn answer(reply: Option<Reply<Answer>>, answer: Answer) {
    if let Some(reply) = reply {
        let _ = reply.try_send(answer);
    }
}

impl Progress {
    pub fn new(output: &Output, summary: Summary, on_open: Option<Reply<Answer>>) -> Self {
        let (on_close, on_end, on_sync) = Default::default();
        Self {
            name: output.terms.name,
            is_unattended: output.terms.is_unattended,
            writer: output.writer(),
            summary,
            failure: None,
            stopped: None,
            carried: 0,
            events_before: 0,
            on_open,
            on_close,
            on_end,
            on_sync,
        }
    }

    pub fn update(&mut self, summary: Summary) {
        self.summary = Summary { path: std::mem::take(&mut self.summary.path), ..summary };
    }

    /// `before` and `after` are the recording's counts on each side of a rotation.
    pub fn rotated(&mut self, before: Counts, after: Counts) {
        self.carried = after.memory_events - before.memory_events;
        self.events_before = after.samples + after.memory_events;
    }

    /// Whether the open file holds little but the blocks that it began with.
    pub fn is_mostly_carried(&self, now: Counts) -> bool {
        now.samples + now.memory_events - self.events_before < self.carried / 4
    }

    pub fn outcome(&self) -> Answer {
        self.failure.clone().map_or_else(|| Ok(self.summary.clone()), |f| Err(Refusal::Failed(f)))
    }

    pub fn opened(&mut self, path: PathBuf) {
        if self.is_unattended {
            log::info!("recording to {}", path.display());
        }
        self.summary.path = path;
        answer(self.on_open.take(), self.outcome());
    }

    pub fn closed(&mut self) {
        if self.is_unattended {
            let path = self.summary.path.display();
            log::info!("wrote {path}; read it with: ljprof report {path}");
        }
        answer(self.on_close.pop_front().flatten(), self.outcome());
    }

    /// Whether the recording is to stop. One that a script has started waits for the script's own
    /// `stop`, which tells of the failure.
    pub fn failed(&mut self, failure: Failure) -> bool {
        if self.is_unattended {
            log::warn!("{}", failure.message);
        }
        self.failure = Some(failure);
        let outcome = self.outcome();
        self.on_close.drain(..).for_each(|reply| answer(reply, outcome.clone()));
        // Whoever started it may try again as soon as they hear, so they hear once it has ended.
        let never_opened = self.on_open.take().map(|reply| self.on_end.push(reply)).is_some();
        never_opened || self.is_unattended
    }

    pub fn end(self) {
        let outcome = self.outcome();
        self.on_end.into_iter().for_each(|reply| answer(Some(reply), outcome.clone()));
    }
}
