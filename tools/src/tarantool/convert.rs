//! Any recording as a file of Tarantool's, made as it is read.

use std::io::{self, Cursor, Read};

use anyhow::{Result, bail};
use ljprof_core::analysis::Metric;
use ljprof_core::event::{Event, Interval};
use ljprof_core::source::{ReadError, Source};
use ljprof_core::tarantool::{MemprofEncoder, SysprofEncoder, SysprofMode};

use crate::debug_files::{DebugFolders, Named, Names};
use crate::input::{
    ENDED_EARLY, Opened, cut_message, dropped_memory_message, not_recorded, print_warning,
    tolerate_cut,
};
use crate::text::counted;

#[derive(Clone, Copy)]
pub enum Stream {
    Memory,
    Cpu,
}

/// Goes through a recording's events, and notes what Tarantool's formats have no way to say.
pub struct Replay {
    name: String,
    stream: Stream,
    source: Box<dyn Source>,
    events: Vec<Event>,
    has_events: bool,
    complete: bool,
    dropped: u64,
    error: Option<ReadError>,
}

impl Replay {
    pub fn new(opened: Opened, stream: Stream, debug: &DebugFolders) -> Result<Self> {
        let (name, origin) = (opened.name.clone(), opened.origin);
        let source = Box::new(Named::new(opened.source()?, Names::new(debug)));
        match (stream, source.meta().cpu_hz, source.meta().memory) {
            (Stream::Cpu, None, _) => bail!("{name}: {}", not_recorded(Metric::Cpu, origin)),
            (Stream::Memory, _, None) => {
                bail!("{name}: {}", not_recorded(Metric::AllocBytes, origin))
            }
            (Stream::Memory, _, Some(Interval::Mean(_))) => bail!(
                "{name}: its allocations are sampled, and memprof's figures are exact; \
                 record with LJPROF_MEM_INTERVAL=all, or use `ljprof report`"
            ),
            _ => {}
        }
        let (events, has_events, complete, dropped, error) = Default::default();
        Ok(Self { name, stream, source, events, has_events, complete, dropped, error })
    }

    /// Visits the next few events. Not to be called again once it has given `false`.
    pub fn step(&mut self, mut visit: impl FnMut(&Event)) -> bool {
        self.events.clear();
        self.error = self.source.read(&mut self.events).err();
        for event in &self.events {
            if let Event::Dropped { samples, memory_events } = *event {
                self.dropped = self.dropped.saturating_add(match self.stream {
                    Stream::Memory => memory_events,
                    Stream::Cpu => samples,
                });
            }
            (self.has_events, self.complete) = (true, matches!(event, Event::Complete));
            visit(event);
        }
        self.error.is_none() && !self.events.is_empty()
    }

    /// Fails if the recording could not be read, and warns if it lacks anything.
    pub fn finish(self) -> Result<()> {
        let name = &self.name;
        match tolerate_cut(name, self.error, self.has_events)? {
            Some(offset) => print_warning(name, &cut_message(offset)),
            None if !self.complete => print_warning(name, ENDED_EARLY),
            None => {}
        }
        match (self.dropped, self.stream) {
            (0, _) => {}
            (count, Stream::Memory) => print_warning(name, &dropped_memory_message(count)),
            (count, Stream::Cpu) => {
                print_warning(name, &format!("{} dropped", counted(count, "CPU sample")));
            }
        }
        Ok(())
    }
}

enum Encoder {
    Memory(MemprofEncoder),
    Cpu(SysprofEncoder),
}

pub struct Converted {
    replay: Replay,
    encoder: Encoder,
    ready: Cursor<Vec<u8>>,
    has_more: bool,
}

impl Converted {
    pub fn new(opened: Opened, stream: Stream, debug: &DebugFolders) -> Result<Self> {
        let encoder = match stream {
            Stream::Memory => Encoder::Memory(MemprofEncoder::new()),
            Stream::Cpu => Encoder::Cpu(SysprofEncoder::new(SysprofMode::Callgraph)),
        };
        let replay = Replay::new(opened, stream, debug)?;
        Ok(Self { replay, encoder, ready: Cursor::default(), has_more: true })
    }

    /// To be called after the last read, which does not tell of the recording's faults.
    pub fn finish(self) -> Result<()> {
        self.replay.finish()
    }

    fn refill(&mut self) {
        self.has_more = self.replay.step(|event| match &mut self.encoder {
            Encoder::Memory(encoder) => encoder.push(event),
            Encoder::Cpu(encoder) => encoder.push(event),
        });
        self.ready.set_position(0);
        let out = self.ready.get_mut();
        out.clear();
        // What a failure leaves behind must not look whole.
        let ends =
            !self.has_more && matches!(self.replay.error, None | Some(ReadError::Cut { .. }));
        match &mut self.encoder {
            Encoder::Memory(encoder) if ends => encoder.finish(out),
            Encoder::Memory(encoder) => encoder.seal(out),
            Encoder::Cpu(encoder) if ends => encoder.finish(out),
            Encoder::Cpu(encoder) => encoder.seal(out),
        }
    }
}

impl Read for Converted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.has_more && self.ready.position() == self.ready.get_ref().len() as u64 {
            self.refill();
        }
        self.ready.read(buffer)
    }
}
