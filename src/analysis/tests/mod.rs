mod folding;
mod growth;
mod merging;

use super::*;
use crate::event::*;
use crate::source::{ReadError, Source};

const VM: VmId = VmId(1);
const VM_KEY: VmKey = VmKey { process: 0, id: VM };
const OTHER_VM: VmId = VmId(2);
const A: StackId = StackId(1);
const B: StackId = StackId(2);

/// Defines `function` and, with it alone, a stack.
fn define(number: u32, function: Function) -> [Event; 2] {
    let frame = Frame { function: FunctionId(number), position: 0, role: Role::Plain };
    [Event::Function(Box::new(function)), Event::Stack { parent: StackId::EMPTY, frame }]
}

fn named(name: &str) -> Function {
    Function::Builtin { name: name.as_bytes().into(), number: 0 }
}

/// The stacks `A` and `B` are defined, as the functions "a" and "b".
fn build_with(interval: Interval, events: impl IntoIterator<Item = Event>) -> Profile {
    Profile::read(&mut file(
        Meta { cpu_hz: Some(997), memory: Some(interval), ..Meta::default() },
        events,
    ))
    .0
}

struct Listed(Meta, Vec<Event>);

impl Source for Listed {
    fn meta(&self) -> &Meta {
        &self.0
    }

    fn read(&mut self, events: &mut Vec<Event>) -> Result<(), ReadError> {
        events.append(&mut self.1);
        Ok(())
    }
}

fn file(meta: Meta, events: impl IntoIterator<Item = Event>) -> Listed {
    let definitions = [define(0, named("a")), define(1, named("b"))].concat();
    Listed(meta, definitions.into_iter().chain(events).collect())
}

fn build(events: impl IntoIterator<Item = Event>) -> Profile {
    build_with(Interval::All, events)
}

/// What "a" and "b" have of `metric`.
fn values(profile: &Profile, metric: Metric) -> [f64; 2] {
    ["a", "b"].map(|name| {
        let leaf = |stack| profile.stacks.function(profile.stacks.split(stack).unwrap().1.function);
        let weights = profile.weights(metric).filter(|&(stack, _)| *leaf(stack) == named(name));
        weights.map(|(_, weight)| weight).sum::<Estimate>().value
    })
}

fn alloc(stack: StackId, address: u64, size: u64) -> Event {
    Event::Alloc { vm: VM, stack, block: Block { address, size } }
}

fn free(address: u64, size: u64) -> Event {
    Event::Free { vm: VM, stack: StackId::EMPTY, block: Block { address, size } }
}

fn carried(stack: StackId, address: u64, size: u64, retained: bool) -> Event {
    Event::Carried { vm: VM, stack, block: Block { address, size }, retained }
}

fn sample(stack: StackId, state: VmState, nanos: u64) -> Event {
    Event::Sample { thread: 7, vm: Some(VM), state, stack, nanos }
}

const MARKED: Event = Event::Marked { vm: VM };
const SWEPT: Event = Event::Swept { vm: VM };

/// A seeded xorshift generator, uniform in `0..1`.
fn random_numbers() -> impl FnMut() -> f64 {
    let mut state = 0x2545_f491_4f6c_dd1du64;
    move || {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        (state >> 11) as f64 / (1u64 << 53) as f64
    }
}

#[test]
fn samples_weigh_the_time_that_they_stand_for() {
    let profile = build([
        sample(A, VmState::Trace, 1_000_000),
        sample(A, VmState::Trace, 500_000),
        sample(B, VmState::Collector, 4_000_000),
    ]);
    assert_eq!(values(&profile, Metric::Cpu), [1500.0, 4000.0]);
    let recording = profile.recording;
    let in_traces = recording.cpu_by_state[VmState::Trace as usize];
    assert_eq!(in_traces, CpuTime { samples: 2, nanos: 1_500_000 });
    assert_eq!(recording.cpu, CpuTime { samples: 3, nanos: 5_500_000 });
    assert_eq!(
        (recording.threads[&ThreadKey { process: 0, id: 7 }].cpu, recording.vms[&VM_KEY].cpu),
        (recording.cpu, recording.cpu)
    );
}

#[test]
fn a_missing_or_partly_walked_stack_is_unknown() {
    let frame = Frame { function: FunctionId(0), position: 0, role: Role::Plain };
    let profile = build(define(2, Function::Marker(Marker::Unknown)).into_iter().chain([
        Event::Stack { parent: StackId(3), frame },
        sample(StackId(4), VmState::Trace, 1000),
        sample(StackId::EMPTY, VmState::Trace, 2000),
        sample(B, VmState::Trace, 4000),
    ]));
    assert_eq!(profile.recording.unknown_cpu, CpuTime { samples: 2, nanos: 3000 });
    assert_eq!(profile.total(Metric::Cpu).value, 7.0);
}

#[test]
fn a_free_ends_a_life_but_undoes_no_allocation() {
    let older_than_the_recording = free(900, 50);
    let profile = build([
        alloc(A, 100, 10),
        alloc(A, 200, 20),
        alloc(B, 300, 40),
        free(100, 10),
        older_than_the_recording,
    ]);
    assert_eq!(values(&profile, Metric::AllocBytes), [30.0, 40.0]);
    assert_eq!(values(&profile, Metric::AllocCount), [2.0, 1.0]);
    assert_eq!(values(&profile, Metric::LiveBytes), [20.0, 40.0]);
    assert_eq!(values(&profile, Metric::LiveCount), [1.0, 1.0]);
    assert!(Metric::ALL.iter().all(|&metric| profile.total(metric).variance == 0.0));
}

#[test]
fn a_reallocation_is_a_free_and_an_allocation() {
    let (old, new) = (Block { address: 100, size: 10 }, Block { address: 100, size: 30 });
    let whole = build([alloc(A, 100, 10), Event::Realloc { vm: VM, stack: B, old, new }]);
    let halves = build([alloc(A, 100, 10), free(100, 10), alloc(B, 100, 30)]);
    assert_eq!(values(&whole, Metric::LiveBytes), [0.0, 30.0]);
    for metric in Metric::ALL {
        assert_eq!(values(&whole, metric), values(&halves, metric), "{metric:?}");
    }
}

#[test]
fn a_reused_address_ends_the_block_that_had_it() {
    let profile = build([alloc(A, 100, 10), alloc(B, 100, 20)]);
    assert_eq!(values(&profile, Metric::LiveBytes), [0.0, 20.0]);
    assert_eq!(values(&profile, Metric::PeakBytes), [0.0, 20.0]);
}

#[test]
fn the_peak_is_that_of_a_copy_taken_at_each_new_height() {
    let mut random = random_numbers();
    for _ in 0..200 {
        let (mut events, mut live) = (Vec::new(), Vec::new());
        let (mut now, mut at_peak) = ([0.0; 2], [0.0; 2]);
        for address in 0..60 {
            if random() < 0.5 || live.is_empty() {
                let (owner, size) = (usize::from(random() < 0.5), (random() * 99.0).ceil());
                events.push(alloc([A, B][owner], address, size as u64));
                live.push((address, owner, size));
                now[owner] += size;
            } else {
                let index = (random() * live.len() as f64) as usize;
                let (address, owner, size) = live.swap_remove(index);
                events.push(free(address, size as u64));
                now[owner] -= size;
            }
            if now[0] + now[1] > at_peak[0] + at_peak[1] {
                at_peak = now;
            }
        }
        let profile = build(events);
        assert_eq!(values(&profile, Metric::PeakBytes), at_peak);
        assert_eq!(values(&profile, Metric::LiveBytes), now);
    }
}

#[test]
fn a_closed_vm_stays_live_but_adds_to_no_later_peak() {
    let later = Event::Alloc { vm: OTHER_VM, stack: B, block: Block { address: 100, size: 30 } };
    let profile = build([alloc(A, 100, 20), Event::VmClosed { vm: VM }, free(100, 20), later]);
    assert_eq!(values(&profile, Metric::LiveBytes), [20.0, 30.0]);
    assert_eq!(values(&profile, Metric::PeakBytes), [0.0, 30.0]);
}

#[test]
fn only_what_a_completed_collection_judged_is_retained() {
    let profile = build([
        alloc(A, 100, 1),
        alloc(A, 200, 2),
        MARKED,
        alloc(B, 300, 4),
        free(200, 2),
        SWEPT,
        alloc(B, 400, 8),
        MARKED,
        Event::Marked { vm: OTHER_VM },
        Event::Swept { vm: OTHER_VM },
    ]);
    assert_eq!(values(&profile, Metric::RetainedBytes), [1.0, 0.0]);
    assert_eq!(values(&profile, Metric::LiveBytes), [1.0, 12.0]);
    assert_eq!(profile.recording.vms[&VM_KEY].collections, 1);
    assert_eq!(profile.recording.collections(), 2);
}

#[test]
fn a_sweep_whose_marking_was_not_seen_retains_nothing() {
    let profile = build([alloc(A, 100, 1), SWEPT]);
    assert_eq!(values(&profile, Metric::RetainedBytes), [0.0, 0.0]);
    assert_eq!(profile.recording.collections(), 0);
}

#[test]
fn a_carried_block_is_live_but_was_not_allocated_here() {
    let profile = build([carried(A, 100, 10, true), carried(B, 200, 20, false)]);
    assert_eq!(values(&profile, Metric::AllocBytes), [0.0, 0.0]);
    assert_eq!(values(&profile, Metric::LiveBytes), [10.0, 20.0]);
    assert_eq!(values(&profile, Metric::RetainedBytes), [10.0, 0.0]);
}

#[test]
fn blocks_keep_their_stacks_when_numbers_start_again() {
    let before = [alloc(A, 100, 1), alloc(B, 200, 2), Event::Renumber];
    let profile = build([&before[..], &define(0, named("b")), &[alloc(A, 300, 4)]].concat());
    assert_eq!(values(&profile, Metric::LiveBytes), [1.0, 6.0]);
    assert_eq!(profile.weights(Metric::LiveBytes).count(), 2);
}

#[test]
fn estimates_have_no_bias_and_their_margins_hold_95_times_in_100() {
    const RUNS: usize = 400;
    let (interval, mut random) = (Interval::Mean(1024), random_numbers());
    let sizes = [[40; 2000].as_slice(), &[1500; 40]].concat();
    let profiles: Vec<_> = (0..RUNS)
        .map(|_| {
            let sampled = (0..).zip(&sizes).filter(|&(_, &size)| random() < interval.chance(size));
            build_with(interval, sampled.map(|(address, &size)| alloc(A, address, size)))
        })
        .collect();

    let (bytes, count) = (sizes.iter().sum::<u64>() as f64, sizes.len() as f64);
    for (metric, truth) in [
        (Metric::AllocBytes, bytes),
        (Metric::AllocCount, count),
        (Metric::LiveBytes, bytes),
        (Metric::LiveCount, count),
        (Metric::PeakBytes, bytes),
    ] {
        let totals = || profiles.iter().map(|profile| profile.total(metric));
        let mean = totals().sum::<Estimate>().value / RUNS as f64;
        assert!((mean / truth - 1.0).abs() < 0.02, "{metric:?}: {mean} for {truth}");
        let held = totals().filter(|total| (total.value - truth).abs() <= total.margin()).count();
        assert!((91..=98).contains(&(100 * held / RUNS)), "{metric:?}: {held} of {RUNS}");
    }
}

#[test]
fn unseen_time_is_judged_at_the_last_reading() {
    let usage = Event::Usage { process_nanos: 100, profiler_nanos: 10 };
    let events = [sample(A, VmState::Trace, 50), usage, sample(A, VmState::Trace, 30)];
    let unseen = |profile: Profile| profile.recording.usage.unwrap().unseen_nanos();
    assert_eq!(unseen(build(events.clone())), 40);
    assert_eq!(unseen(build(events.into_iter().chain([Event::Complete]))), 10);
}

#[test]
fn only_a_last_complete_makes_a_recording_complete() {
    assert!(build([MARKED, Event::Complete]).recording.complete);
    assert!(!build([Event::Complete, MARKED]).recording.complete);
}

#[test]
fn trace_aborts_add_up_by_place_and_reason() {
    let abort = |reason: &[u8], count| Event::TraceAborted {
        vm: VM,
        start: A,
        stack: B,
        reason: reason.into(),
        count,
    };
    let profile = build([abort(b"NYI", 2), abort(b"loop", 1), abort(b"NYI", 3)]);
    let mut counts: Vec<_> = profile.trace_aborts.into_values().collect();
    counts.sort();
    assert_eq!(counts, [1, 5]);
}
