//! Makes the events of waits, stalls and pauses.

use ljprof_core::event::Event;
use ljprof_core::latency::{Pause, Stall, Wait};
use ljprof_core::stacks::Stacks;

use crate::pipeline::recording::Output;
use crate::pipeline::records::{Span, SpanKind};

/// Only the part within the recording counts.
pub fn record(output: &mut Output, thread: u32, span: Span, stacks: &Stacks) {
    let Span { vm, stack, end, .. } = span;
    let start = span.start.max(output.started);
    let nanos = end.saturating_sub(start);
    if nanos == 0 || !output.terms.has_spans() {
        return;
    }
    match (span.kind, vm) {
        (SpanKind::Wait { kind, began, weight, is_open }, Some(vm))
            if output.terms.options.waits =>
        {
            let earlier_nanos = if began == 0 { 0 } else { start.saturating_sub(began) };
            let wait = Wait { kind, nanos, earlier_nanos, weight, is_open };
            output.span(end, stack, stacks, |stack| Event::Wait { thread, vm, stack, wait });
            output.saw_lua();
        }
        (SpanKind::Run { kind, cpu_nanos, is_open }, _) => {
            let stall = Stall { kind, nanos, cpu_nanos: cpu_nanos.min(nanos), is_open };
            output.span(end, stack, stacks, |stack| Event::Stall { thread, vm, stack, stall });
        }
        (SpanKind::Pause { cause, weight }, Some(vm)) => {
            let pause = Pause { cause, nanos, weight };
            output.span(end, stack, stacks, |stack| Event::Pause { vm, stack, pause });
        }
        _ => {}
    }
}
