//! One ring of samples, and the thread that has it.

use ljprof_core::event::{Event, Text, VmState};
use ljprof_core::latency::{SHORTEST_STALL_NANOS, StallKind};
use ljprof_core::stacks::{Renumbering, Stacks};

use crate::pipeline::recording::Recording;
use crate::pipeline::records::{CpuTick, Names, Record, SampledThread, Span, SpanKind};
use crate::pipeline::source::{Activity, ThreadSource};
use crate::pipeline::spans::{Blocked, Stalls, Steps};
use crate::sys::clock;

pub struct ThreadInput {
    pub source: ThreadSource,
    /// As of the records being read.
    pub thread: Option<SampledThread>,
    /// Whether every open file knows of it.
    pub is_introduced: bool,
    /// That of the last thread to have the ring.
    id: u32,
    pub stalls: Stalls,
    pub blocked: Blocked,
    steps: Steps,
}

/// Where samples go.
pub struct Reading<'a> {
    pub stacks: &'a mut Stacks,
    pub names: &'a mut Names,
    pub recordings: &'a mut [Recording],
    pub has_vms: bool,
}

impl ThreadInput {
    pub fn new(source: ThreadSource) -> Self {
        let (stalls, blocked, steps) = Default::default();
        Self { source, thread: None, is_introduced: false, id: 0, stalls, blocked, steps }
    }

    pub fn drain(&mut self, period: Option<u64>, reading: &mut Reading) {
        let (now, activity) = (clock::now(), self.source.tasks.activity());
        self.id = self.source.tasks.thread().unwrap_or(self.id);
        let mut spans = Vec::new();
        let Reading { stacks, names, recordings, has_vms } = reading;
        self.source.records.drain(stacks, names, |records, stacks| {
            for &record in records {
                if let Record::Thread(next) = record {
                    end(self.thread.replace(next).filter(|last| last.id != next.id), recordings);
                    self.is_introduced = false;
                } else if let Record::Span(span) = record {
                    spans.push(span);
                // With no VM open, a file is complete, and stays so.
                } else if let Some(thread) = self.thread.filter(|_| *has_vms) {
                    if !std::mem::replace(&mut self.is_introduced, true) {
                        introduce(thread, recordings);
                    }
                    if let Record::Cpu(tick @ CpuTick { vm, state, stack, time, nanos, .. }) =
                        record
                    {
                        spans.extend(self.steps.see(tick));
                        let kind = if state == VmState::Collector {
                            StallKind::Gc
                        } else {
                            StallKind::Cpu
                        };
                        self.stalls.see((time, nanos), kind, vm, stack);
                    }
                    for Recording { subscriber, output, .. } in recordings.iter_mut() {
                        subscriber.cpu(output, thread.id, period.unwrap_or(0), record, stacks);
                    }
                }
            }
        });
        let dropped = self.source.records.take_dropped();
        recordings.iter_mut().for_each(|it| it.output.count_dropped(dropped, 0));
        for mut span in spans {
            if matches!(span.kind, SpanKind::Run { .. }) {
                span = self.stalls.explain(span, false, reading.stacks);
            }
            self.tell_span(span, reading);
        }
        match activity {
            Activity::InTask { since } => {
                self.stalls.forget_before(since, self.source.tasks.activity() == activity)
            }
            _ => self.stalls.forget_before(now, false),
        }
    }

    /// Reports what is under way, as far as `until`. The ring must have been drained since then.
    pub fn end_spans(&mut self, (until, activity): (u64, Activity), reading: &mut Reading) {
        let cpu = self.source.tasks.thread().map(|id| clock::read(clock::of_thread(id)));
        let is_blocked = cpu.and_then(|cpu| self.blocked.call_at(cpu)).is_some();
        let spans = [self.steps.end(), self.blocked.report(is_blocked)];
        spans.into_iter().flatten().for_each(|span| self.tell_span(span, reading));
        if let Activity::InTask { since } = activity
            && until.saturating_sub(since) >= SHORTEST_STALL_NANOS
        {
            let kind = SpanKind::Run { kind: StallKind::Unseen, cpu_nanos: 0, is_open: true };
            let started = reading.recordings.iter().map(|it| it.output.started).min().unwrap_or(0);
            let run = Span {
                vm: None,
                stack: Default::default(),
                start: since.max(started),
                end: until,
                kind,
            };
            let span = self.stalls.explain(run, true, reading.stacks);
            self.tell_span(span, reading);
        }
    }

    pub fn tell_span(&self, span: Span, reading: &mut Reading) {
        if reading.has_vms {
            tell_span(self.id, span, reading.stacks, reading.recordings);
        }
    }

    pub fn renumber(&mut self, renumbering: &mut Renumbering) {
        self.source.records.renumber(renumbering);
        self.stalls.renumber(renumbering);
        self.blocked.renumber(renumbering);
        self.steps.renumber(renumbering);
    }
}

pub fn introduce(SampledThread { id, timer, name }: SampledThread, recordings: &mut [Recording]) {
    tell(&Event::Thread { id, name: unpadded(&name), timer }, recordings);
}

pub fn unpadded(name: &[u8]) -> Text {
    name.split(|&byte| byte == 0).next().unwrap_or_default().into()
}

pub fn tell(event: &Event, recordings: &mut [Recording]) {
    recordings.iter_mut().for_each(|it| it.subscriber.of_thread(&mut it.output, event));
}

pub fn end(thread: Option<SampledThread>, recordings: &mut [Recording]) {
    if let Some(thread) = thread {
        recordings.iter_mut().for_each(|recording| recording.subscriber.thread_ended(thread.id));
    }
}

pub fn tell_span(thread: u32, span: Span, stacks: &Stacks, recordings: &mut [Recording]) {
    recordings.iter_mut().for_each(|it| it.subscriber.span(&mut it.output, thread, span, stacks));
}
