//! Sends the slices of one capture after another, and notes each step before it takes the next.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;

use super::folder::Capture;
use super::journal::{Journal, Progress, Slice};
use super::parts;
use super::series::{self, Series};
use super::server::{Refusal, Server};
use super::slicer::Slicer;
use crate::debug_files::{DebugFolders, Names};
use crate::input::print_warning;
use crate::text::{clock_range, counted, plain_path};
use crate::view::ViewOptions;

/// Pyroscope takes no older profile, unless it is told to. One that it refuses then is given up.
const OLDEST: Duration = Duration::from_secs(3600);

pub struct Sender {
    pub server: Server,
    pub journal: Journal,
    pub series: Series,
    pub view: ViewOptions,
    pub debug: DebugFolders,
    pub names: Names,
    pub counts: Counts,
}

#[derive(Default)]
pub struct Counts {
    pub sent: u64,
    pub refused: u64,
    /// Those among them that will not be tried again.
    pub too_old: u64,
    pub damaged: u64,
}

impl Sender {
    /// Takes a new reader to where an earlier one has stopped, and sends what that has not.
    /// `false` if the file is a shorter copy.
    pub fn resume(&mut self, capture: &Capture, slicer: &mut Slicer) -> Result<bool> {
        let mut progress = self.progress(capture);
        for Slice { from, to, .. } in progress.unsent.clone() {
            if !(self.skip_to(from, slicer) && slicer.read_to(to, &mut self.names)) {
                return Ok(false);
            }
            self.send(capture, slicer, &mut progress)?;
        }
        Ok(self.skip_to(progress.cut, slicer))
    }

    /// With `takes_all`, also the slice that is not yet whole.
    pub fn send_new(
        &mut self,
        capture: &Capture,
        slicer: &mut Slicer,
        takes_all: bool,
    ) -> Result<()> {
        let mut progress = self.progress(capture);
        while slicer.read_slice(&mut self.names) {
            self.send_next(capture, slicer, &mut progress)?;
        }
        let is_over =
            takes_all || slicer.is_complete || slicer.error.is_some() || slicer.is_overdue();
        if is_over && !slicer.events.is_empty() {
            self.send_next(capture, slicer, &mut progress)?;
        }
        if let Some(error) = &slicer.error {
            print_warning(&plain_path(&capture.path), &format!("the rest is not sent: {error}"));
            self.counts.damaged += 1;
        } else if slicer.events.is_empty() && progress.bytes != capture.bytes {
            progress.bytes = capture.bytes;
            self.journal.set(&capture.id, &progress)?;
        }
        Ok(())
    }

    fn progress(&self, capture: &Capture) -> Progress {
        let path = std::path::absolute(&capture.path).unwrap_or_default().to_string_lossy().into();
        Progress { path, ..self.journal.get(&capture.id).cloned().unwrap_or_default() }
    }

    fn skip_to(&mut self, place: u64, slicer: &mut Slicer) -> bool {
        let is_there = slicer.read_to(place, &mut self.names);
        if !slicer.events.is_empty() {
            slicer.cut();
            slicer.sums.discard();
        }
        is_there
    }

    /// Its bounds are noted first, so that a request that is made again is the same.
    fn send_next(
        &mut self,
        capture: &Capture,
        slicer: &mut Slicer,
        progress: &mut Progress,
    ) -> Result<()> {
        progress.cut = slicer.events.end;
        progress.unsent.push(Slice {
            from: slicer.events.start,
            to: progress.cut,
            done: Vec::new(),
        });
        self.journal.set(&capture.id, progress)?;
        self.send(capture, slicer, progress)
    }

    fn send(
        &mut self,
        capture: &Capture,
        slicer: &mut Slicer,
        progress: &mut Progress,
    ) -> Result<()> {
        let Some(place) = progress.unsent.iter().position(|it| it.from == slicer.events.start)
        else {
            return Ok(());
        };
        let (dropped, time) = (slicer.dropped, slicer.cut());
        let warn = |message: String| {
            print_warning(
                &plain_path(&capture.path),
                &format!("{}: {message}", clock_range(time.start, time.end)),
            );
        };
        if dropped > 0 {
            warn(format!("the recorder has dropped {}", counted(dropped, "event")));
        }
        let (mut numbers, mut is_whole) = (0.., true);
        for (name, mut profile) in slicer.sums.take(self.view, &self.debug)? {
            let signed = |nanos: u64| nanos.try_into().unwrap_or(i64::MAX);
            (profile.time_nanos, profile.duration_nanos) =
                (signed(time.start), signed(time.end - time.start).max(1));
            let labels = self.series.labels(name, slicer.meta());
            series::fit_sample_labels(&mut profile, &labels);
            for (part, number) in parts::split(profile).into_iter().zip(&mut numbers) {
                if progress.unsent[place].done.contains(&number) {
                    continue;
                }
                if let Some(Refusal(words)) = self.server.send(&series::request(&labels, &part)?)? {
                    warn(format!("the server refuses {name}: {words}"));
                    self.counts.refused += 1;
                    if UNIX_EPOCH + Duration::from_nanos(time.start) + OLDEST > SystemTime::now() {
                        is_whole = false;
                        continue;
                    }
                    self.counts.too_old += 1;
                } else {
                    self.counts.sent += 1;
                }
                progress.unsent[place].done.push(number);
                self.journal.set(&capture.id, progress)?;
            }
        }
        if is_whole {
            progress.unsent.remove(place);
            self.journal.set(&capture.id, progress)?;
        }
        Ok(())
    }
}
