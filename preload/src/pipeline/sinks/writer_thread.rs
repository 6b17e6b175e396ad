//! Writes a recording's chunks, on a thread of its own, so that a slow disk holds up nothing else.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};

use super::destination::{Destination, Failure};
use crate::sys::{background, descriptors};

/// With this much waiting for the disk, a recording drops its events and counts them.
const BACKLOG_BYTES: usize = 24 << 20;

pub enum Command {
    Open,
    Write(Vec<u8>),
    Sync,
    Close,
    /// Closes the file, if one is open, and ends the thread.
    End,
}

/// The writer cannot reach the host's stderr, so the pipeline speaks for it.
pub enum Report {
    Opened(PathBuf),
    Synced,
    Closed,
    Full,
    /// Nothing more is written after this.
    Failed(Failure),
    Ended,
}

pub type Reporter = Box<dyn Fn(Report) + Send>;

/// The way to a writer thread.
pub struct WriteQueue {
    commands: Sender<Command>,
    spares: Receiver<Vec<u8>>,
    backlog: Arc<AtomicUsize>,
}

impl WriteQueue {
    pub fn spawn(destination: Box<dyn Destination>, reporter: Reporter) -> io::Result<Self> {
        let (commands, queue) = unbounded();
        let (returns, spares) = bounded(1);
        let backlog = Arc::<AtomicUsize>::default();
        let thread = WriterThread {
            reporter,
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
    reporter: Reporter,
    destination: Box<dyn Destination>,
    returns: Sender<Vec<u8>>,
    backlog: Arc<AtomicUsize>,
    state: State,
}

impl WriterThread {
    fn run(mut self, queue: &Receiver<Command>) {
        let mut meter = background::CpuMeter::default();
        if !self.destination.uses_host_descriptors() {
            descriptors::leave_host_table();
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
        // Whoever waits for the end may count on the file being closed.
        drop(self.destination);
        (self.reporter)(Report::Ended);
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
        (self.reporter)(report);
    }
}
