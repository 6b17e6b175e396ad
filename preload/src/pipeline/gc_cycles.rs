//! Infers a VM's collections from occasional looks at its collector.

use arrayvec::ArrayVec;
use ljprof_core::luajit::heap::GcState;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Milestone {
    Marked,
    Swept,
}

/// One look at a VM's collector.
pub struct GcReport {
    pub time: u64,
    pub bytes: u64,
    /// What has happened since the last look. Collections that leave no sign are not counted.
    pub milestones: ArrayVec<Milestone, 3>,
}

#[derive(Default)]
pub struct Cycles {
    last: Option<GcState>,
    /// The estimate when it was last not sweeping.
    settled_estimate: Option<u64>,
    is_marked: bool,
}

impl Cycles {
    pub fn report(&mut self, time: u64, now: GcState) -> GcReport {
        GcReport { time, bytes: now.bytes, milestones: self.look(now) }
    }

    fn look(&mut self, now: GcState) -> ArrayVec<Milestone, 3> {
        let mut milestones = ArrayVec::new();
        let has_flipped = self.last.replace(now).is_some_and(|last| last.white != now.white);
        // Two collections in a row flip the white back, but leave a new estimate.
        let has_run_twice = !self.is_marked
            && !now.sweeping
            && self.settled_estimate.is_some_and(|e| e != now.estimate);
        if has_flipped || has_run_twice {
            milestones.extend(self.is_marked.then_some(Milestone::Swept));
            milestones.push(Milestone::Marked);
            self.is_marked = true;
        }
        if !now.sweeping {
            milestones.extend(std::mem::take(&mut self.is_marked).then_some(Milestone::Swept));
            self.settled_estimate = Some(now.estimate);
        }
        milestones
    }
}

#[cfg(test)]
mod tests {
    use super::Milestone::{Marked, Swept};
    use super::*;

    #[test]
    fn each_kind_of_gap_between_looks_gives_its_milestones() {
        let mut cycles = Cycles::default();
        let looks: [(u8, bool, u64, &[Milestone]); 8] = [
            (1, false, 100, &[]),
            (1, false, 100, &[]),
            (2, true, 900, &[Marked]),
            (2, true, 500, &[]),
            (1, true, 700, &[Swept, Marked]),
            (1, false, 200, &[Swept]),
            (2, false, 200, &[Marked, Swept]),
            (2, false, 300, &[Marked, Swept]),
        ];
        for (white, sweeping, estimate, expected) in looks {
            let now = GcState { white, sweeping, estimate, ..GcState::default() };
            assert_eq!(&cycles.look(now)[..], expected, "{now:?}");
        }
    }
}
