//! Several files, selections, and limits.

use std::collections::BTreeMap;

use super::*;
use crate::analysis::limits::Limits;
use crate::analysis::observer::{Allocation, End};

const SECOND: u64 = 1_000_000_000;

/// Its VM is older than it, unless it starts at 0. It is complete.
fn part(pid: u32, start: u64, events: impl IntoIterator<Item = Event>) -> Listed {
    let meta = Meta {
        pid,
        started_unix_nanos: start * SECOND,
        memory: Some(Interval::All),
        ..Meta::default()
    };
    let started = Event::VmStarted { vm: VM, version: Text::default(), late: start > 0 };
    file(meta, [started].into_iter().chain(events).chain([Event::Complete]))
}

fn at(seconds: u64) -> Event {
    Event::Clock { nanos: seconds * SECOND }
}

/// What an observer makes of the events, in bytes.
#[derive(Default)]
struct Tally {
    allocated: f64,
    live: BTreeMap<(StackId, u64), f64>,
}

impl Observer for Tally {
    fn allocation(&mut self, Allocation { nanos, stack, weight, inherited, .. }: Allocation) {
        self.allocated += if inherited { 0.0 } else { weight.bytes.value };
        *self.live.entry((stack, nanos)).or_default() += weight.bytes.value;
    }

    fn end(&mut self, End { nanos, stack, weight, born_nanos, .. }: End) {
        assert!(born_nanos <= nanos);
        *self.live.get_mut(&(stack, born_nanos)).unwrap() -= weight.bytes.value;
    }
}

/// Also checks that an observer and the shares agree with the profile.
fn merge_with(selection: Selection, files: impl IntoIterator<Item = Listed>) -> Profile {
    let mut tally = Tally::default();
    let mut builder =
        ProfileBuilder::new(0, Selection { by_vm: true, ..selection }, Some(&mut tally));
    files.into_iter().for_each(|mut file| assert!(builder.read(&mut file).1.is_none()));
    let profile = builder.finish();
    assert_eq!(tally.allocated, profile.total(Metric::AllocBytes).value);
    assert_eq!(tally.live.values().sum::<f64>(), profile.total(Metric::LiveBytes).value);
    for metric in Metric::ALL {
        let shared: Estimate = profile.shares.iter().map(|share| share.weights[metric]).sum();
        assert_eq!(shared, profile.total(metric), "{metric:?}");
    }
    profile
}

fn merge(files: impl IntoIterator<Item = Listed>) -> Profile {
    merge_with(Selection::default(), files)
}

#[test]
fn a_recording_is_the_same_wherever_it_is_rotated() {
    let mut random = random_numbers();
    for _ in 0..100 {
        let (mut whole, mut parts) = (Vec::new(), vec![Vec::new()]);
        let mut live: Vec<(StackId, u64, u64, bool)> = Vec::new();
        for address in 1..100 {
            let events = match random() {
                ..0.5 => {
                    let (stack, size) = (if random() < 0.5 { A } else { B }, 1 + address % 7);
                    live.push((stack, address, size, false));
                    vec![alloc(stack, address, size)]
                }
                ..0.85 if !live.is_empty() => {
                    let (_, address, size, _) =
                        live.swap_remove((random() * live.len() as f64) as usize);
                    vec![free(address, size)]
                }
                ..0.95 => {
                    live.iter_mut().for_each(|block| block.3 = true);
                    vec![MARKED, SWEPT]
                }
                _ => {
                    let blocks = live
                        .iter()
                        .map(|&(stack, at, size, retained)| carried(stack, at, size, retained));
                    parts.push(blocks.collect());
                    continue;
                }
            };
            whole.extend(events.clone());
            parts.last_mut().unwrap().extend(events);
        }
        let whole = merge([part(1, 0, whole)]);
        let merged = merge((0..).zip(parts).map(|(start, events)| part(1, start, events)));
        for metric in Metric::ALL {
            assert_eq!(values(&merged, metric), values(&whole, metric), "{metric:?}");
        }
        assert_eq!(merged.garbage, whole.garbage);
        for (stack, growth) in &whole.growth {
            assert_eq!(merged.growth[stack].bytes, growth.bytes);
        }
        assert!(!merged.recording.began_late());
    }
}

#[test]
fn processes_add_up_each_with_its_own_peak() {
    let profile = merge([
        part(1, 0, [alloc(A, 100, 10), alloc(A, 200, 20), free(200, 20)]),
        part(2, 0, [alloc(B, 100, 40)]),
        // The same id again, but a new VM 1.
        part(2, 0, [alloc(B, 100, 80), free(100, 80)]),
    ]);
    assert_eq!(values(&profile, Metric::LiveBytes), [10.0, 40.0]);
    assert_eq!(values(&profile, Metric::PeakBytes), [30.0, 120.0]);
    assert_eq!(profile.recording.processes.len(), 3);
}

#[test]
fn what_a_later_file_does_not_carry_is_not_known_to_be_live() {
    let profile = merge([part(1, 0, [alloc(A, 100, 10)]), part(1, 5, [carried(B, 200, 20, true)])]);
    assert_eq!(values(&profile, Metric::LiveBytes), [0.0, 20.0]);
    assert_eq!(values(&profile, Metric::PeakBytes), [0.0, 20.0]);
    assert!(profile.garbage.is_empty() && profile.recording.began_late());
}

#[test]
fn a_file_cut_while_it_carries_over_loses_no_block() {
    let mut cut = part(1, 5, [carried(A, 100, 10, false)]);
    cut.1.pop();
    let profile = merge([part(1, 0, [alloc(A, 100, 10), alloc(B, 200, 20)]), cut]);
    assert_eq!(values(&profile, Metric::LiveBytes), [10.0, 20.0]);
}

#[test]
fn a_compiler_is_counted_once_and_its_past_apart() {
    let compiler = |root_traces, is_earlier| {
        let status = (crate::jit::Counts { root_traces, ..Default::default() }, Default::default());
        Event::Compiler { vm: VM, is_earlier, status: Box::new(status) }
    };
    let barrier = crate::jit::Barrier::MaxSide;
    let exits = |count| Event::Barrier { vm: VM, barrier, start: A, stack: B, count };
    let profile = merge([
        part(1, 0, [compiler(10, true), exits(2), compiler(15, false)]),
        part(1, 1, [compiler(15, true), exits(2), exits(1), compiler(17, false)]),
    ]);
    let vm = profile.recording.vms.values().next().unwrap().compiler.as_ref().unwrap();
    assert_eq!([vm.total.root_traces, vm.recorded.root_traces], [17, 7]);
    assert_eq!(profile.trace_barriers.into_values().collect::<Vec<_>>(), [3]);
}

#[test]
fn a_file_that_repeats_earlier_aborts_does_not_add_them() {
    let abort =
        |count| Event::TraceAborted { vm: VM, start: A, stack: B, reason: Text::default(), count };
    let profile =
        merge([part(1, 0, [abort(2)]), part(1, 1, [abort(2), abort(1)]), part(2, 0, [abort(4)])]);
    assert_eq!(profile.trace_aborts.into_values().collect::<Vec<_>>(), [7]);
}

#[test]
fn a_time_range_ends_with_what_was_live_then() {
    let tick = |nanos| sample(A, VmState::Trace, nanos);
    let files = [
        part(
            1,
            0,
            [alloc(A, 1, 1), alloc(A, 9, 900), free(9, 900), tick(1000), at(2), alloc(B, 2, 2)],
        ),
        part(1, 2, [carried(A, 1, 1, false), carried(B, 2, 2, false), alloc(B, 3, 4), tick(2000)]),
        part(
            1,
            3,
            [
                carried(A, 1, 1, false),
                carried(B, 2, 2, false),
                carried(B, 3, 4, false),
                free(3, 4),
                at(2),
                free(1, 1),
                alloc(B, 4, 80),
                tick(4000),
            ],
        ),
        part(2, 0, [alloc(A, 1, 5000)]),
    ];
    let selection =
        Selection { from_nanos: Some(SECOND), to_nanos: Some(4 * SECOND), ..Selection::default() };
    let profile = merge_with(selection, files);
    assert_eq!(values(&profile, Metric::Cpu), [2.0, 0.0]);
    assert_eq!(values(&profile, Metric::AllocBytes), [0.0, 6.0]);
    assert_eq!(values(&profile, Metric::LiveBytes), [1.0, 2.0]);
    assert_eq!(values(&profile, Metric::PeakBytes), [1.0, 6.0]);
    assert_eq!(profile.recording.duration_nanos, 3 * SECOND);
}

#[test]
fn what_a_closed_vm_held_at_the_peak_is_kept_until_a_higher_one() {
    let other =
        |size| Event::Alloc { vm: OTHER_VM, stack: B, block: Block { address: size, size } };
    let events = [alloc(A, 100, 20), other(1), Event::VmClosed { vm: VM }, other(2)];
    assert_eq!(values(&merge([part(1, 0, events)]), Metric::PeakBytes), [20.0, 1.0]);
}

#[test]
fn each_limit_stops_the_reading_and_is_named() {
    let full = Limits::default();
    let thread = |id| Event::Thread { id, name: b"name"[..].into(), timer: Timer::Perf };
    for (limits, name) in [
        (Limits { functions: 2, ..full }, "distinct functions"),
        (Limits { stacks: 2, ..full }, "distinct stacks"),
        (Limits { facts: 2, ..full }, "VMs, threads"),
        (Limits { text_bytes: 9, ..full }, "of names"),
        (Limits { heap_bytes: 10_000, ..full }, "live blocks"),
    ] {
        let blocks = (0..1000).map(|number| alloc(A, number * 64, 64));
        let mut builder = ProfileBuilder::new(0, Selection::default(), None);
        builder.limits = limits;
        let error = builder.read(&mut part(1, 0, blocks.chain([thread(1), thread(2)]))).1;
        assert!(error.is_some_and(|error| error.to_string().contains(name)), "{name}");
    }
}
