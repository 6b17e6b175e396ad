//! Finds the collector's long steps: those in which two ticks or more fall.

use ljprof_core::latency::PauseCause;
use ljprof_core::stacks::Renumbering;

use crate::pipeline::records::{CpuTick, Span, SpanKind};

#[derive(Default)]
pub struct Steps {
    /// The ticks of the step so far, as one, and how many they are.
    current: Option<(CpuTick, u32)>,
}

impl Steps {
    /// Gives the long step that this tick is the first to follow.
    pub fn see(&mut self, tick: CpuTick) -> Option<Span> {
        if let Some((all, count)) = &mut self.current
            && (all.vm, all.step) == (tick.vm, tick.step)
        {
            (all.time, all.nanos, *count) = (tick.time, all.nanos + tick.nanos, *count + 1);
            return None;
        }
        let ended = self.end();
        self.current = (tick.step != 0).then_some((tick, 1));
        ended
    }

    pub fn end(&mut self) -> Option<Span> {
        let (CpuTick { vm, stack, time, nanos, .. }, _) =
            self.current.take().filter(|it| it.1 > 1)?;
        let kind = SpanKind::Pause { cause: PauseCause::Automatic, weight: 1 };
        Some(Span { vm, stack, start: time.saturating_sub(nanos), end: time, kind })
    }

    pub fn renumber(&mut self, renumbering: &mut Renumbering) {
        self.current.iter_mut().for_each(|(tick, _)| tick.stack = renumbering.stack(tick.stack));
    }
}
