//! Looks for the threads that are blocked in a system call, and for the waits that have not ended.
//! It sends no signal, so no call of the host's is cut short.

use std::io::ErrorKind;
use std::time::Duration;

use ljprof_core::latency::{LOOK_NANOS, SHORTEST_STALL_NANOS, StallKind};
use ljprof_core::stacks::Renumbering;

use super::thread::{self, Reading, ThreadInput};
use crate::pipeline::coverage;
use crate::pipeline::records::Span;
use crate::pipeline::source::{Activity, TaskControl};
use crate::pipeline::spans::Visitor;
use crate::sys::errno::describe;
use crate::sys::{background, clock, system_calls};

/// With many threads, looks are rarer, so that they take one part in so many of a core.
const THRIFT: u64 = 50;
/// The first sight of a library reads its symbols, which must not cost the looks that follow.
const LONGEST_SAVING: u64 = 10 * clock::SECOND;

#[derive(Default)]
pub struct Watchdog {
    next_look: u64,
    /// The time by which the looks so far have been earned.
    paid_until: u64,
    /// `None` inside if there can be none.
    visitor: Option<Option<Visitor>>,
    is_refused: bool,
    asker: system_calls::Asker,
}

/// A thread that is off the CPU.
struct Suspect<'a> {
    input: &'a mut ThreadInput,
    id: u32,
    cpu: u64,
    /// The start of the time that this look stands for.
    since: u64,
}

fn cpu_of(thread: u32) -> u64 {
    clock::read(clock::of_thread(thread))
}

impl Watchdog {
    /// Gives the time to the next look, if waits are recorded. If not, it looks only into long runs.
    pub fn watch<'a>(
        &mut self,
        inputs: impl Iterator<Item = &'a mut ThreadInput>,
        reading: &mut Reading,
    ) -> Option<Duration> {
        let terms = || reading.recordings.iter().map(|it| it.terms());
        (reading.has_vms && !self.is_refused && terms().any(|it| it.has_spans())).then_some(())?;
        let (now, has_waits) = (clock::now(), terms().any(|it| it.options.waits));
        if now >= self.next_look {
            let used = || if has_waits { clock::own_cpu() + background::cpu_used() } else { 0 };
            let before = used();
            let suspects =
                inputs.filter_map(|input| suspect(input, now, has_waits, reading)).collect();
            self.examine(suspects, now, reading);
            // Uneven gaps cannot keep step with the host.
            let gap = fastrand::Rng::with_seed(now).u64(LOOK_NANOS * 4 / 5..LOOK_NANOS * 6 / 5);
            let saved = self.paid_until.max(now.saturating_sub(LONGEST_SAVING));
            self.paid_until = saved + THRIFT * used().saturating_sub(before);
            self.next_look = self.paid_until.clamp(now + gap, now + clock::SECOND);
        }
        has_waits.then(|| Duration::from_nanos(self.next_look.saturating_sub(clock::now())))
    }

    fn examine(&mut self, suspects: Vec<Suspect>, now: u64, reading: &mut Reading) {
        if suspects.is_empty() {
            return;
        }
        let places = self.asker.places_of(suspects.iter().map(|it| it.id).collect());
        for (Suspect { input, id, cpu, since }, place) in suspects.into_iter().zip(places) {
            let tasks = &*input.source.tasks;
            match place {
                Ok(Some(registers)) => {
                    let place = (registers, &(|| cpu_of(id) == cpu) as _);
                    let call = self.visitor(tasks).and_then(|visitor| {
                        let walked = visitor.blocked(tasks, place, reading.stacks, reading.names);
                        // If it has not moved, the next look tries again.
                        walked.or_else(|| {
                            (cpu_of(id) != cpu).then(|| input.blocked.unwalked(reading.stacks))
                        })
                    });
                    if let Some(call) = call {
                        input.blocked.begin(Span { start: since, end: now, ..call });
                        input.stalls.see(
                            (now, now - since),
                            StallKind::Blocked,
                            call.vm,
                            call.stack,
                        );
                    }
                }
                // A thread that has just ended has no such file either.
                Err(error)
                    if error.kind() == ErrorKind::PermissionDenied
                        || error.kind() == ErrorKind::NotFound && cpu_of(id) == cpu =>
                {
                    self.is_refused = true;
                    coverage::note_gap(&format!(
                        "blocked calls are not recorded: /proc/self/task/*/syscall cannot be read ({})",
                        describe(&error)
                    ));
                }
                _ => {}
            }
        }
    }

    pub fn report_open_waits(
        &mut self,
        tasks: &dyn TaskControl,
        until: u64,
        reading: &mut Reading,
    ) {
        let Reading { stacks, names, recordings, has_vms } = reading;
        let is_wanted = *has_vms && recordings.iter().any(|it| it.terms().options.waits);
        if is_wanted
            && tasks.activity() != Activity::NoLoop
            && let Some(id) = tasks.thread()
            && let Some(visitor) = self.visitor(tasks)
        {
            let take = |span, stacks: &_| thread::tell_span(id, span, stacks, recordings);
            let left_out = visitor.open_waits(tasks, until, (stacks, names), take);
            recordings.iter_mut().for_each(|it| it.output.count_dropped_waits(left_out));
        }
    }

    fn visitor(&mut self, tasks: &dyn TaskControl) -> Option<&mut Visitor> {
        self.visitor.get_or_insert_with(|| Visitor::new(tasks)).as_mut()
    }

    pub fn renumber(&mut self, renumbering: &mut Renumbering) {
        self.visitor.iter_mut().flatten().for_each(|it| it.records.renumber(renumbering));
    }
}

/// Keeps up with the call that a thread was last found in. Gives the thread if it may be in another.
fn suspect<'a>(
    input: &'a mut ThreadInput,
    now: u64,
    has_waits: bool,
    reading: &mut Reading,
) -> Option<Suspect<'a>> {
    let earliest = match input.source.tasks.activity() {
        Activity::InTask { since }
            if has_waits || now.saturating_sub(since) >= SHORTEST_STALL_NANOS =>
        {
            Some(since)
        }
        Activity::NoLoop if has_waits => Some(0),
        _ => None,
    };
    let id = input.source.tasks.thread().filter(|_| earliest.is_some());
    let cpu = id.map_or(0, cpu_of);
    let same_call = input.blocked.call_at(cpu);
    let since = now.saturating_sub(input.blocked.look(now, cpu));
    if let Some(call) = same_call {
        input.blocked.extend_to(now);
        input.stalls.see((now, now - since), StallKind::Blocked, call.vm, call.stack);
        return None;
    }
    if let Some(ended) = input.blocked.report(false) {
        input.tell_span(ended, reading);
    }
    let id = id.filter(|&id| cpu != 0 && cpu_of(id) == cpu)?;
    Some(Suspect { input, id, cpu, since: since.max(earliest?).min(now) })
}
