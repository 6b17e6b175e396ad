//! What one stack has cost in one VM.

use super::growth::{History, Moment};
use super::peak::Holding;
use super::{Blocks, Estimate, Weights};
use crate::event::StackId;
use crate::generations::Age;

/// The blocks of one age that are still live.
#[derive(Clone, Copy)]
struct Cohort {
    bytes: Estimate,
    /// What the VM had allocated before the first of them, and with the last.
    began: f64,
    ended: f64,
}

#[derive(Default)]
pub struct Account {
    pub stack: StackId,
    pub weights: Weights,
    pub garbage: Blocks,
    pub holding: Holding,
    pub history: History,
    young: Option<Cohort>,
    marked: Option<Cohort>,
    retained: Estimate,
}

impl Account {
    pub fn new(stack: StackId) -> Self {
        Self { stack, ..Self::default() }
    }

    /// Whether these are its first young bytes. `allocated` is the VM's total, with them.
    #[inline]
    pub fn add_young(&mut self, bytes: Estimate, allocated: f64) -> bool {
        let is_first = self.young.is_none();
        let began = (allocated - bytes.value).max(0.0);
        let young =
            self.young.get_or_insert(Cohort { bytes: Estimate::default(), began, ended: began });
        young.bytes += bytes;
        young.ended = allocated;
        is_first
    }

    pub fn add_retained(&mut self, bytes: Estimate) {
        self.retained += bytes;
    }

    #[inline]
    pub fn remove(&mut self, bytes: Estimate, age: Age) {
        match (age, &mut self.young, &mut self.marked) {
            (Age::Young, Some(cohort), _) | (Age::Marked, _, Some(cohort)) => cohort.bytes -= bytes,
            _ => self.retained -= bytes,
        }
    }

    /// Whether it had no marked bytes before.
    pub fn marked(&mut self) -> bool {
        let is_first = self.marked.is_none();
        match (self.young.take(), &mut self.marked) {
            (Some(young), Some(marked)) => {
                marked.bytes += young.bytes;
                marked.ended = young.ended;
            }
            (young, marked) => *marked = young.or(*marked),
        }
        is_first
    }

    pub fn swept(&mut self, collections: f64) {
        if let Some(Cohort { bytes, began, ended }) = self.marked.take() {
            self.retained += bytes;
            let at = Moment { allocated: ended, collections };
            self.history.note(self.retained, bytes, began, at);
        }
    }

    /// What it retains now has come from a file, or from a time, that is not read.
    pub fn inherit(&mut self, now: Moment) {
        if now.collections == 0.0 {
            self.history = History::inherit(self.retained);
        } else {
            self.history.note(self.retained, Estimate::default(), now.allocated, now);
        }
    }

    /// Forgets when its blocks were made, since the VM's clocks start again.
    pub fn restart(&mut self) {
        for cohort in self.young.iter_mut().chain(&mut self.marked) {
            (cohort.began, cohort.ended) = (0.0, 0.0);
        }
        self.inherit(Moment::default());
    }
}
