//! Writes a recording's chunks, on a thread of its own, so that a slow disk holds up nothing else.

use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use nix::sys::socket::UnixAddr;

use super::destination::{Destination, Failure};
use crate::sys::background;
use crate::sys::descriptors::{self, Transfer};

/// With this much waiting for the disk, a recording drops its events and counts them.
const BACKLOG_BYTES: usize = 24 << 20;

pub enum Command {
    Open,
    Write(Vec<u8>),
    Sync,
    Run(Box<dyn FnOnce() + Send>),
    Close,
    /// Closes the file, if one is open, and ends the thread.
    End,
    /// Sends a copy of the open file to the address, and its work to whoever still listens. The
    /// thread then ends.
    Pause(Option<UnixAddr>, Sender<Paused>),
}

/// The writer cannot reach the host's stderr, so the pipeline speaks for it.
pub enum Report {
    Opened(PathBuf),
    Synced,
    Closed,
    Full(&'static str),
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
            queue,
            reporter,
            destination,
            returns,
            backlog: backlog.clone(),
            state: State::Closed,
        };
        Box::new(thread).spawn()?;
        Ok(Self { commands, spares, backlog })
    }

    pub fn handle(&self) -> WriterHandle {
        WriterHandle(self.commands.clone())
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

/// For a writer that may have outlived its recording.
pub struct WriterHandle(Sender<Command>);

/// A writer with no thread.
pub struct Paused {
    writer: Box<WriterThread>,
    /// Whether the descriptor of its file is in a table that has gone with the thread.
    had_own_table: bool,
}

impl WriterHandle {
    /// `None` if it has ended, or still waits for its disk at the deadline and so goes on.
    pub fn pause(&self, deadline: Instant) -> Option<Paused> {
        let (transfer, address) = Transfer::open().ok().unzip();
        let (reply, answer) = bounded(0);
        self.0.send(Command::Pause(address, reply)).ok()?;
        let mut paused: Paused = answer.recv_deadline(deadline).ok()?;
        if let Some(file) = paused.writer.destination.file().filter(|_| paused.had_own_table) {
            file.adopt(transfer.iter().flat_map(Transfer::received));
        }
        Some(paused)
    }
}

impl Paused {
    pub fn resume(self) -> io::Result<()> {
        self.writer.spawn()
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
    queue: Receiver<Command>,
    reporter: Reporter,
    destination: Box<dyn Destination>,
    returns: Sender<Vec<u8>>,
    backlog: Arc<AtomicUsize>,
    state: State,
}

impl WriterThread {
    fn spawn(self: Box<Self>) -> io::Result<()> {
        background::spawn("ljprof-writer", move || self.run()).map(drop)
    }

    fn run(mut self: Box<Self>) {
        let mut meter = background::CpuMeter::default();
        // A file that has come through a pause is in the host's table.
        if !self.destination.uses_host_descriptors() && self.destination.file().is_none() {
            descriptors::leave_host_table();
        }
        while let Ok(command) = self.queue.recv() {
            if let Command::Pause(address, reply) = command {
                let had_own_table = descriptors::has_own_table();
                let file = self.destination.file().filter(|_| had_own_table);
                if let Some((file, address)) = file.zip(address) {
                    let _ = file.get().and_then(|file| Transfer::send(file.as_fd(), &address));
                }
                let Err(unheard) = reply.send(Paused { writer: self, had_own_table }) else {
                    return;
                };
                self = unheard.0.writer;
                continue;
            }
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
        // Nor may a pause that has come too late be left to wait.
        self.queue.try_iter().for_each(drop);
        drop(self.queue);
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
                if self.state == State::Open
                    && let Some(reason) = self.destination.why_full()
                {
                    self.state = State::Full;
                    self.report(Report::Full(reason));
                }
            }
            Command::Run(work) => work(),
            Command::Sync => self.report(Report::Synced),
            Command::Close | Command::End if is_open => {
                self.destination.close()?;
                self.state = State::Closed;
                self.report(Report::Closed);
            }
            Command::Open | Command::Close | Command::End | Command::Pause(..) => {}
        }
        Ok(())
    }

    fn report(&self, report: Report) {
        (self.reporter)(report);
    }
}
