//! Follows the process's resident size. Reading it takes a descriptor, so the writer's thread does.

use std::time::Duration;

use crossbeam_channel::{Receiver, bounded};
use ljprof_core::event::Event;

use crate::pipeline::recording::Output;
use crate::sys::{clock, process};

/// It is read more often at first, so that a short recording shows a slope too.
const GAP_NANOS: [u64; 2] = [90_000_000, clock::SECOND];
const READINGS_PER_AGE: u64 = 16;
/// A host that closes VMs in a loop waits no more often than this.
const LAST_GAP_NANOS: u64 = 10_000_000;
const PATIENCE: Duration = Duration::from_millis(2);
/// A change by less than one part in so many is left out, and an idle host's file stays as it is.
const PRECISION: u64 = 256;

#[derive(Default)]
pub struct Resident {
    asked_at: u64,
    /// A time and a size.
    answer: Option<Receiver<(u64, u64)>>,
    noted: Option<u64>,
}

impl Resident {
    pub fn follow(&mut self, output: &mut Output) {
        self.receive(output, Duration::ZERO);
        let age = clock::now().saturating_sub(output.started);
        self.ask(output, (age / READINGS_PER_AGE).clamp(GAP_NANOS[0], GAP_NANOS[1]));
    }

    pub fn last_look(&mut self, output: &mut Output) {
        self.receive(output, Duration::ZERO);
        if self.ask(output, LAST_GAP_NANOS) {
            self.receive(output, PATIENCE);
        }
    }

    pub fn carry_over(&self, output: &mut Output) {
        self.noted.inspect(|&bytes| output.note(&Event::Resident { bytes }));
    }

    /// A writer that waits for its disk is not asked again, nor is one that has found no `/proc`.
    fn ask(&mut self, output: &Output, gap: u64) -> bool {
        let is_due = self.answer.is_none() && clock::now() - self.asked_at >= gap;
        if is_due {
            let (reply, answer) = bounded(1);
            output.delegate(move || {
                _ = process::resident_bytes().map(|bytes| reply.send((clock::now(), bytes)))
            });
            (self.asked_at, self.answer) = (clock::now(), Some(answer));
        }
        is_due
    }

    fn receive(&mut self, output: &mut Output, patience: Duration) {
        let wait = |answer: &Receiver<_>| {
            if patience.is_zero() {
                answer.try_recv().ok()
            } else {
                answer.recv_timeout(patience).ok()
            }
        };
        let Some((time, bytes)) = self.answer.as_ref().and_then(wait) else { return };
        self.answer = None;
        if self.noted.is_none_or(|noted| noted.abs_diff(bytes) > noted / PRECISION)
            && !output.is_congested()
        {
            self.noted = Some(bytes);
            output.file.set_clock(time);
            output.note(&Event::Resident { bytes });
        }
    }
}
