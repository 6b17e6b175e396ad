//! The objects of a snapshot.

use super::ProfileBuilder;
use crate::analysis::holders::Pending;
use crate::analysis::{Metric, Selection, Share, Sizes, VmKey, Weights};
use crate::event::{Function, SnapshotPart, VmId};
use crate::source::ReadError;

impl ProfileBuilder<'_> {
    pub(super) fn push_objects(&mut self, part: &SnapshotPart) -> Result<(), ReadError> {
        let (pending, damaged) =
            (&mut self.reading.snapshot, |cause| ReadError::Damaged { offset: 0, cause });
        match *part {
            SnapshotPart::Objects(ref bytes) => {
                pending.reader.read(bytes, &mut pending.graph).map_err(damaged)?;
                pending
                    .graph
                    .is_within_limits()
                    .then_some(())
                    .ok_or(ReadError::TooLarge("2,147,483,648 objects or references in one VM"))?;
            }
            SnapshotPart::Origin { object, stack, bytes } => {
                pending.origins.push((object, self.tree.slot(stack).stack, bytes))
            }
            SnapshotPart::End { vm, counted } => {
                let pending = std::mem::take(pending);
                pending
                    .graph
                    .is_whole()
                    .then_some(())
                    .ok_or(damaged("a reference leads to no object"))?;
                if self.selection.has_vm(Some(vm)) {
                    self.add_holders(vm, counted, pending);
                }
            }
        }
        Ok(())
    }

    fn add_holders(&mut self, id: VmId, counted: u64, pending: Pending) {
        let (Selection { focus, ignore, by_vm, .. }, process) =
            (self.selection.clone(), self.reading.file.process);
        let marks = |function: &Function| {
            [focus.is_none_or(|it| it(function)), ignore.is_some_and(|it| it(function))]
        };
        let holdings = &mut self.profile.holdings;
        holdings.counted = holdings.counted.saturating_add(counted);
        for (stack, amount) in pending
            .add_to(holdings, &marks, |below, function| self.tree.push_holder(below, function))
        {
            let mut weights = Weights::default();
            (weights[Metric::HeldBytes].value, weights[Metric::HeldCount].value) =
                (amount.bytes as f64, amount.objects as f64);
            self.profile.add(Share { process, vm: Some(id), stack, weights }, by_vm);
        }
        Sizes::note(&mut self.vm(id).heap, counted);
        if let Some(observer) = &mut self.heaps.scope.observer {
            observer.objects(VmKey { process, id }, pending.graph);
        }
    }
}
