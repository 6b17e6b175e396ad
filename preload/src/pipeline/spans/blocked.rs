//! Follows one thread in and out of system calls, from one look to the next.

use ljprof_core::event::{Function, Marker, VmId};
use ljprof_core::latency::{LOOK_NANOS, WaitKind};
use ljprof_core::stacks::{Renumbering, Stacks};

use crate::pipeline::records::{Span, SpanKind};

#[derive(Default)]
pub struct Blocked {
    /// The time and the thread's CPU time at the last look.
    last_look: Option<(u64, u64)>,
    /// What has not been reported of the call that it was in then.
    call: Option<Span>,
    began: u64,
    /// That of the last call to be found, if it was under Lua code.
    vm: Option<VmId>,
}

impl Blocked {
    /// The call that the thread is still in, as it is if it has used no CPU time since.
    pub fn call_at(&self, cpu: u64) -> Option<Span> {
        self.call.filter(|_| self.last_look.is_some_and(|(_, last)| last == cpu))
    }

    /// Gives the time that this look stands for, which a late one has no CPU time in.
    pub fn look(&mut self, now: u64, cpu: u64) -> u64 {
        let Some((then, cpu_then)) = self.last_look.replace((now, cpu)) else {
            return LOOK_NANOS / 2;
        };
        let passed = now.saturating_sub(then);
        // It is 0 where the clock was not read.
        let used = if cpu_then == 0 { 0 } else { cpu.saturating_sub(cpu_then) };
        passed.saturating_sub(used).max(passed.min(2 * LOOK_NANOS))
    }

    pub fn begin(&mut self, call: Span) {
        (self.call, self.began, self.vm) = (Some(call), call.start, call.vm);
    }

    /// Stands for a call that has ended before its stack was walked, so that the total stays right.
    pub fn unwalked(&self, stacks: &mut Stacks) -> Span {
        let unknown = stacks.intern_function(&Function::Marker(Marker::Unknown));
        let kind = SpanKind::Wait { kind: WaitKind::Blocked, began: 0, weight: 1, is_open: false };
        Span {
            vm: self.vm,
            stack: stacks.push_plain(Default::default(), unknown),
            start: 0,
            end: 0,
            kind,
        }
    }

    pub fn extend_to(&mut self, now: u64) {
        self.call.iter_mut().for_each(|call| call.end = now);
    }

    /// Gives what has not been reported of the call, which goes on if `is_open`.
    pub fn report(&mut self, is_open: bool) -> Option<Span> {
        let call = self.call.take()?;
        self.call = is_open.then_some(Span { start: call.end, ..call });
        let kind =
            SpanKind::Wait { kind: WaitKind::Blocked, began: self.began, weight: 1, is_open };
        Some(Span { kind, ..call })
    }

    pub fn renumber(&mut self, renumbering: &mut Renumbering) {
        self.call.iter_mut().for_each(|call| call.stack = renumbering.stack(call.stack));
    }
}
