//! Writes a recording's chunks, on a thread of its own, so that a slow disk holds up nothing else.

pub mod captures;
mod file;
pub mod plain;

use std::io;
use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use ljprof_core::event::{Event, StackId, VmId};
use ljprof_core::format::Encoder;

use crate::collector::{self, Message};
use crate::stream::Record;
use crate::sys::{background, describe};

/// With this much waiting for the disk, a recording drops its events and counts them.
const BACKLOG_BYTES: usize = 24 << 20;

/// Turns events into the bytes of a file.
pub trait Format {
    fn push(&mut self, event: &Event);
    /// Pushes the allocator's calls among `records`, with their stacks' entries in `numbers`.
    fn push_calls(&mut self, vm: VmId, records: &[Record], numbers: &[u32]) {
        let number = |stack: StackId| StackId(numbers.get(stack.0 as usize).copied().unwrap_or(0));
        // These events own nothing, and a call to drop one would keep it out of registers.
        let plain = ManuallyDrop::new;
        for &record in records {
            match record {
                Record::Alloc { stack, block, .. } => {
                    self.push(&plain(Event::Alloc { vm, stack: number(stack), block }));
                }
                Record::Realloc { stack, old, new, .. } => {
                    self.push(&plain(Event::Realloc { vm, stack: number(stack), old, new }));
                }
                Record::Free { stack, block, .. } => {
                    self.push(&plain(Event::Free { vm, stack: number(stack), block }));
                }
                _ => {}
            }
        }
    }
    /// The native frames of the samples that follow, in place of those in their own stacks.
    fn set_host_stack(&mut self, _: Option<StackId>) {}
    /// The bytes that `seal` would take in.
    fn pending(&self) -> usize;
    fn seal(&mut self, out: &mut Vec<u8>);
    /// The last `seal` of a file.
    fn finish(&mut self, out: &mut Vec<u8>) {
        self.seal(out);
    }
}

impl Format for Encoder {
    #[inline(always)]
    fn push(&mut self, event: &Event) {
        self.push(event);
    }

    fn pending(&self) -> usize {
        self.pending()
    }

    fn seal(&mut self, out: &mut Vec<u8>) {
        self.seal(out);
    }
}

/// Where a recording's files go. Every call is on the writer's thread.
pub trait Destination: Send {
    /// Begins the next file.
    fn open(&mut self) -> Result<PathBuf, Failure>;
    fn write(&mut self, chunk: &[u8]) -> Result<(), Failure>;
    fn close(&mut self) -> Result<(), Failure>;
    /// Whether the open file had better end now.
    fn is_full(&mut self) -> bool {
        false
    }
    /// Whether it runs the host's code, which expects the host's descriptors.
    fn uses_host_descriptors(&self) -> bool {
        false
    }
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub message: String,
    pub errno: i32,
}

impl Failure {
    pub fn new(context: impl std::fmt::Display, error: &io::Error) -> Self {
        Self { message: format!("{context}: {}", describe(error)), ..Self::bare(error) }
    }

    pub fn bare(error: &io::Error) -> Self {
        Self { message: describe(error), errno: error.raw_os_error().unwrap_or(libc::EIO) }
    }
}

pub enum Command {
    Open,
    Write(Vec<u8>),
    Sync,
    Close,
    /// Closes the file, if one is open, and ends the thread.
    End,
}

/// The writer cannot reach the host's stderr, so the collector speaks for it.
pub enum Report {
    Opened(PathBuf),
    Synced,
    Closed,
    Full,
    /// Nothing more is written after this.
    Failed(Failure),
    Ended,
}

pub struct Writer {
    commands: Sender<Command>,
    spares: Receiver<Vec<u8>>,
    backlog: Arc<AtomicUsize>,
}

impl Writer {
    /// `number` marks its reports.
    pub fn spawn(number: u64, destination: Box<dyn Destination>) -> io::Result<Self> {
        let (commands, queue) = unbounded();
        let (returns, spares) = bounded(1);
        let backlog = Arc::<AtomicUsize>::default();
        let thread = WriterThread {
            number,
            destination,
            returns,
            backlog: backlog.clone(),
            state: State::Closed,
        };
        background::spawn("ljprof-writer", move || thread.run(&queue))?;
        Ok(Self { commands, spares, backlog })
    }

    pub fn send(&self, command: Command) {
        let _ = self.commands.send(command);
    }

    pub fn write(&self, fill: impl FnOnce(&mut Vec<u8>)) {
        let mut chunk = self.spares.try_recv().unwrap_or_default();
        fill(&mut chunk);
        if chunk.is_empty() {
            return;
        }
        // A small chunk that has to wait must not hold a large buffer.
        if self.backlog.load(Relaxed) > 0 {
            chunk.shrink_to_fit();
        }
        self.backlog.fetch_add(chunk.capacity(), Relaxed);
        self.send(Command::Write(chunk));
    }

    pub fn is_congested(&self) -> bool {
        self.backlog.load(Relaxed) >= BACKLOG_BYTES
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Closed,
    Open,
    /// Open, and already reported as full.
    Full,
    Failed,
}

struct WriterThread {
    number: u64,
    destination: Box<dyn Destination>,
    returns: Sender<Vec<u8>>,
    backlog: Arc<AtomicUsize>,
    state: State,
}

impl WriterThread {
    fn run(mut self, queue: &Receiver<Command>) {
        let mut meter = background::CpuMeter::default();
        if !self.destination.uses_host_descriptors() {
            background::leave_descriptor_table();
        }
        for command in queue {
            let is_last = matches!(command, Command::End);
            if let Err(failure) = self.obey(command) {
                self.state = State::Failed;
                self.report(Report::Failed(failure));
            }
            meter.report();
            if is_last {
                break;
            }
        }
        let number = self.number;
        // Whoever waits for the end may count on the file being closed.
        drop(self);
        collector::send(Message::Written(number, Report::Ended));
    }

    fn obey(&mut self, command: Command) -> Result<(), Failure> {
        let is_open = matches!(self.state, State::Open | State::Full);
        match command {
            Command::Open if self.state == State::Closed => {
                let path = self.destination.open()?;
                self.state = State::Open;
                self.report(Report::Opened(path));
            }
            Command::Write(mut chunk) => {
                let written = if is_open { self.destination.write(&chunk) } else { Ok(()) };
                self.backlog.fetch_sub(chunk.capacity(), Relaxed);
                chunk.clear();
                let _ = self.returns.try_send(chunk);
                written?;
                if self.state == State::Open && self.destination.is_full() {
                    self.state = State::Full;
                    self.report(Report::Full);
                }
            }
            Command::Sync => self.report(Report::Synced),
            Command::Close | Command::End if is_open => {
                self.destination.close()?;
                self.state = State::Closed;
                self.report(Report::Closed);
            }
            Command::Open | Command::Close | Command::End => {}
        }
        Ok(())
    }

    fn report(&self, report: Report) {
        collector::send(Message::Written(self.number, report));
    }
}
