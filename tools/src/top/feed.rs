//! The last few seconds of one process's events.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use ljprof_core::event::{Event, Meta};
use ljprof_core::format::CaptureReader;
use ljprof_core::source::{ReadError, Source};

use crate::control::stream::{Capture, Stream};
use crate::debug_files::{DebugFolders, Named, Names};
use crate::variables::Assignment;

/// A thread of its own reads the process's events, so that a paused screen holds up nothing.
pub struct Feed {
    pub stream: Stream,
    pub meta: Option<Meta>,
    pub has_ended: bool,
    reader: JoinHandle<Result<(), ReadError>>,
    news: Receiver<(Meta, Vec<Event>)>,
    /// What the events that have left the window have defined, and the last of their clocks.
    tables: Vec<Event>,
    start_nanos: u64,
    /// Each with the latest clock so far.
    batches: VecDeque<(u64, Vec<Event>)>,
}

impl Feed {
    pub fn start(pid: u32, variables: &[Assignment]) -> Result<Self> {
        let is_kept = variables.iter().any(|it| it.variable == "LJPROF_OUT");
        let ((stream, capture), (tell, news)) =
            (Stream::start(pid, &[("LJPROF", "cpu,mem,wait")], variables, is_kept)?, channel());
        let (reader, (tables, batches)) =
            (std::thread::spawn(move || read(capture, &tell)), Default::default());
        Ok(Self {
            stream,
            meta: None,
            has_ended: false,
            reader,
            news,
            tables,
            start_nanos: 0,
            batches,
        })
    }

    pub fn finish(self) -> Result<(), ReadError> {
        self.reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    fn end_nanos(&self) -> u64 {
        self.batches.back().map_or(self.start_nanos, |batch| batch.0)
    }

    pub fn seconds(&self) -> f64 {
        (self.end_nanos() - self.start_nanos) as f64 / 1e9
    }

    pub fn catch_up(&mut self, window: Duration) {
        loop {
            match self.news.try_recv() {
                Ok((meta, events)) => {
                    let clocks = events.iter().filter_map(|it| {
                        if let Event::Clock { nanos } = it { Some(*nanos) } else { None }
                    });
                    self.batches.push_back((clocks.fold(self.end_nanos(), u64::max), events));
                    self.meta = Some(meta);
                }
                Err(error) => break self.has_ended = error == TryRecvError::Disconnected,
            }
        }
        let oldest = self.end_nanos().saturating_sub(window.as_nanos() as u64);
        let count = self.batches.iter().take_while(|batch| batch.0 < oldest).count();
        for (nanos, events) in self.batches.drain(..count) {
            self.start_nanos = nanos;
            events.into_iter().for_each(|event| keep_if_lasting(&mut self.tables, event));
        }
    }

    pub fn source(&self) -> Option<impl Source> {
        let events = self.batches.iter().flat_map(|batch| &batch.1);
        // Rates need no frees, and most would be of blocks that are older than the window.
        let events = self
            .tables
            .iter()
            .chain(events)
            .filter(|it| !matches!(it, Event::Free { .. } | Event::Usage { .. }));
        Some(Window { meta: self.meta.clone()?, events: events.cloned().collect() })
    }
}

fn keep_if_lasting(tables: &mut Vec<Event>, event: Event) {
    match event {
        Event::Renumber => tables.retain(|it| !matches!(it, Event::Function(_) | Event::Stack { .. })),
        Event::VmClosed { vm: closed } => tables.retain(|it| !matches!(*it, Event::VmStarted { vm, .. } | Event::Heap { vm, .. } if vm == closed)),
        Event::Heap { vm: measured, .. } => {
            let known = tables.iter().rposition(|it| matches!(*it, Event::Heap { vm, .. } if vm == measured));
            known.into_iter().for_each(|place| _ = tables.remove(place));
            tables.push(event);
        }
        Event::Function(_) | Event::Stack { .. } | Event::VmStarted { .. } => tables.push(event),
        _ => {}
    }
}

fn read(capture: Capture, tell: &Sender<(Meta, Vec<Event>)>) -> Result<(), ReadError> {
    let mut source =
        Named::new(Box::new(CaptureReader::new(capture)?), Names::new(&DebugFolders::default()));
    loop {
        let mut events = Vec::new();
        source.read(&mut events)?;
        if events.is_empty() || tell.send((source.meta().clone(), events)).is_err() {
            return Ok(());
        }
    }
}

struct Window {
    meta: Meta,
    events: Vec<Event>,
}

impl Source for Window {
    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn read(&mut self, events: &mut Vec<Event>) -> Result<(), ReadError> {
        events.append(&mut self.events);
        Ok(())
    }
}
