//! Sums a capture's events, and gives the profiles of those since it last did.

use std::cell::RefCell;
use std::rc::Rc;

use ljprof_core::analysis::observer::{Allocation, CpuSample, End, WaitSample};
use ljprof_core::analysis::{Metric, Observer, ProfileBuilder, Selection};
use ljprof_core::event::{Event, HeapKind, Meta};
use ljprof_core::source::ReadError;

use crate::debug_files::DebugFolders;
use crate::export::pprof::{self, Tally, message};
use crate::view::{View, ViewOptions, namesakes};

pub struct Sums(Vec<Part>);

/// One heap. Lua's has the times too.
struct Part {
    builder: ProfileBuilder<'static>,
    tally: SharedTally,
    /// With the names that they have in Pyroscope.
    metrics: Vec<(&'static str, Metric)>,
}

#[derive(Clone, Default)]
struct SharedTally(Rc<RefCell<Tally>>);

impl Sums {
    pub fn new(meta: &Meta) -> Self {
        let part = |heap: HeapKind| {
            let mut metrics = vec![
                ("process_cpu", Metric::Cpu),
                ("memory", Metric::LiveBytes),
                ("wait", Metric::Wait),
            ];
            metrics.retain(|(_, metric)| metric.is_recorded(meta));
            if heap != HeapKind::Lua {
                metrics = vec![(heap.name(), meta.native.map(|_| Metric::LiveBytes)?)];
            }
            let (selection, tally) = (
                Selection { heap, keeps_labels: true, ..Selection::default() },
                SharedTally::default(),
            );
            Some(Part {
                builder: ProfileBuilder::growing(meta.clone(), selection, Box::new(tally.clone())),
                tally,
                metrics,
            })
        };
        Self(HeapKind::ALL.into_iter().filter_map(part).collect())
    }

    pub fn add(&mut self, events: &[Event]) -> Result<(), ReadError> {
        self.0.iter_mut().try_for_each(|part| part.builder.add(events))
    }

    /// Forgets all but the live blocks.
    pub fn discard(&mut self) {
        for Part { builder, tally, .. } in &mut self.0 {
            builder.settle_waits();
            builder.so_far(|profile| tally.0.borrow_mut().take(&profile.recording));
        }
    }

    /// As `discard`, but gives each profile that has any samples.
    pub fn take(
        &mut self,
        options: ViewOptions,
        debug: &DebugFolders,
    ) -> std::io::Result<Vec<(&'static str, message::Profile)>> {
        let mut profiles = Vec::new();
        for Part { builder, tally, metrics } in &mut self.0 {
            builder.settle_waits();
            builder.so_far(|profile| {
                namesakes::tell_apart(&mut profile.stacks);
                let (tally, view) = (
                    tally.0.borrow_mut().take(&profile.recording),
                    View::new(profile, options, debug),
                );
                metrics.iter().try_for_each(|&(name, metric)| {
                    let mut samples = Vec::new();
                    let rest = pprof::build(&view, metric, tally.clone(), |it| {
                        samples.push(it);
                        Ok(())
                    })?;
                    profiles.extend(
                        (!samples.is_empty())
                            .then_some((name, message::Profile { samples, ..rest })),
                    );
                    std::io::Result::Ok(())
                })
            })?;
        }
        Ok(profiles)
    }
}

impl Observer for SharedTally {
    fn sample(&mut self, sample: CpuSample) {
        self.0.borrow_mut().sample(sample);
    }

    fn wait(&mut self, wait: WaitSample) {
        self.0.borrow_mut().wait(wait);
    }

    fn allocation(&mut self, allocation: Allocation) {
        self.0.borrow_mut().allocation(allocation);
    }

    fn end(&mut self, end: End) {
        self.0.borrow_mut().end(end);
    }
}
