use std::collections::BTreeMap;
use std::io::{self, Read};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::report::{Units, write_heap_summary};
use super::*;
use crate::analysis::Profile;
use crate::event::*;
use crate::source::{ReadError, Source};

const VM: VmId = VmId(1);
const DEPTH: u32 = 4;

/// Gives its bytes a few at a time, as a pipe may.
struct Trickle<'a>(&'a [u8], usize);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.by_ref().take(self.1 as u64).read(buffer)
    }
}

/// Starts a numbering in which stack `n` is `n` frames deep. Its leaf is the function defined at
/// line `10 * n` of `chunk`, running the next line.
fn definitions(chunk: u8) -> Vec<Event> {
    let call = |depth| {
        let (chunk, line) = (format!("@{chunk}").as_bytes().into(), 10 * (depth + 1));
        let function =
            Function::Lua { name: Text::default(), chunk, line, marks: Default::default() };
        let frame = Frame { function: FunctionId(depth), position: line + 1, role: Role::Plain };
        [Event::Function(Box::new(function)), Event::Stack { parent: StackId(depth), frame }]
    };
    [Event::Renumber].into_iter().chain((0..DEPTH).flat_map(call)).collect()
}

/// Numberings, each with its chunk, and its events with their stacks.
type Script<T> = Vec<(u8, Vec<(u32, T)>)>;

fn any_script<T: Strategy>(event: T) -> impl Strategy<Value = Script<T::Value>> {
    vec((0..3u8, vec((1..=DEPTH, event), 0..30)), 1..5)
}

fn any_number() -> impl Strategy<Value = u64> {
    (any::<u64>(), 0..64u32).prop_map(|(bits, shift)| bits >> shift)
}

fn any_change() -> impl Strategy<Value = (u8, Block, Block)> {
    let block = || {
        (any_number(), any_number()).prop_map(|(address, size)| Block { address, size: size >> 17 })
    };
    (0..3u8, block(), block())
}

fn memory_event(stack: StackId, (kind, old, new): (u8, Block, Block)) -> Event {
    match kind {
        0 => Event::Alloc { vm: VM, stack, block: new },
        1 => Event::Free { vm: VM, stack, block: old },
        _ => Event::Realloc { vm: VM, stack, old, new },
    }
}

fn sample(stack: u32, state: VmState) -> Event {
    Event::Sample { thread: 1, vm: Some(VM), state, stack: StackId(stack), nanos: 1 }
}

fn memprof(script: &Script<(u8, Block, Block)>) -> Vec<u8> {
    let (mut encoder, mut file) = (MemprofEncoder::new(), Vec::new());
    for (chunk, changes) in script {
        definitions(*chunk).iter().for_each(|event| encoder.push(event));
        changes.iter().for_each(|&(at, change)| encoder.push(&memory_event(StackId(at), change)));
        encoder.seal(&mut file);
        assert_eq!(encoder.pending(), 0);
    }
    encoder.finish(&mut file);
    file
}

fn sysprof(script: &Script<VmState>, mode: SysprofMode) -> Vec<u8> {
    let (mut encoder, mut file) = (SysprofEncoder::new(mode), Vec::new());
    for (chunk, samples) in script {
        definitions(*chunk).iter().for_each(|event| encoder.push(event));
        samples.iter().for_each(|&(stack, state)| encoder.push(&sample(stack, state)));
        encoder.seal(&mut file);
    }
    encoder.finish(&mut file);
    file
}

fn parse<'a, T>(
    file: &'a [u8],
    step: impl Fn(&mut ByteReader<&'a [u8]>, &mut Symbols) -> (T, Option<ReadError>),
) -> Result<T, ReadError> {
    let mut reader = ByteReader::new(file);
    let mut symbols = Symbols::parse(&mut reader)?;
    let (parsed, error) = step(&mut reader, &mut symbols);
    error.map_or(Ok(parsed), Err)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(0x6c6a),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn memory_events_come_back(script in any_script(any_change()), piece in 1..40usize) {
        let file = memprof(&script);
        let (mut reader, mut events) = (DumpReader::new(Trickle(&file, piece))?, Vec::new());
        while events.last() != Some(&Event::Complete) {
            reader.read(&mut events)?;
        }
        let mut read = events.iter().filter_map(|event| match *event {
            Event::Alloc { stack, .. } | Event::Free { stack, .. } | Event::Realloc { stack, .. } => {
                Some((stack, event))
            }
            _ => None,
        });
        for &(_, change) in script.iter().flat_map(|(_, changes)| changes) {
            let (stack, event) = read.next().unwrap();
            prop_assert_eq!(event, &memory_event(stack, change));
        }
        prop_assert_eq!(read.next(), None);
    }

    #[test]
    fn a_place_has_one_row_in_every_numbering(script in any_script(any_change())) {
        let mut expected = BTreeMap::<Vec<u8>, u64>::new();
        for (chunk, changes) in &script {
            for (stack, (_, _, new)) in changes.iter().filter(|(_, change)| change.0 == 0) {
                *expected.entry(format!("@{chunk}:{stack}1").into()).or_default() += new.size;
            }
        }
        let rows = parse(&memprof(&script), MemoryEvents::parse)?.alloc;
        let mut rows: Vec<_> = rows.iter().map(|row| (row.place.to_vec(), row.allocated)).collect();
        rows.sort();
        prop_assert_eq!(rows, Vec::from_iter(expected));
    }

    #[test]
    fn lua_stacks_come_back(script in any_script(Just(VmState::LuaFunction)), leaf: bool) {
        let mut expected = BTreeMap::<Vec<u8>, u64>::new();
        for (chunk, samples) in &script {
            for &(depth, _) in samples {
                let frames = (if leaf { depth } else { 1 }..=depth).map(|n| format!("@{chunk}:{n}0;"));
                *expected.entry(frames.collect::<String>().into()).or_default() += 1;
            }
        }
        let file = sysprof(&script, if leaf { SysprofMode::Leaf } else { SysprofMode::Callgraph });
        prop_assert_eq!(parse(&file, CpuStacks::parse)?.counts, expected);
    }

    #[test]
    fn every_state_is_counted(script in any_script(prop::sample::select(&VmState::ALL[..10]))) {
        let file = sysprof(&script, SysprofMode::Callgraph);
        let (profile, error) = Profile::read(&mut DumpReader::new(&file[..])?);
        prop_assert!(error.is_none());
        for state in VmState::ALL {
            let written = script.iter().flat_map(|(_, all)| all).filter(|one| one.1 == state);
            let read = profile.recording.cpu_by_state[state as usize].samples;
            prop_assert_eq!(read, written.count() as u64);
        }
    }

    #[test]
    fn any_cut_is_noticed(script in any_script(any_change()), at: prop::sample::Index) {
        let file = memprof(&script);
        let length = 1 + at.index(file.len() - 1);
        let error = parse(&file[..length], MemoryEvents::parse).unwrap_err();
        prop_assert!(matches!(error, ReadError::Cut { offset } if offset == length as u64), "{error}");
    }

    #[test]
    fn both_readers_judge_damage_alike(
        memory in any_script(any_change()),
        cpu in any_script(prop::sample::select(&VmState::ALL[..])),
        damage in vec(any::<(prop::sample::Index, u8)>(), 1..4),
    ) {
        for mut file in [memprof(&memory), sysprof(&cpu, SysprofMode::Callgraph)] {
            let length = file.len();
            damage.iter().for_each(|(at, byte)| file[at.index(length)] = *byte);
            let as_source = DumpReader::new(&file[..]).is_ok_and(|mut it| Profile::read(&mut it).1.is_none());
            let by_steps = parse(&file, MemoryEvents::parse).is_ok() || parse(&file, CpuStacks::parse).is_ok();
            prop_assert_eq!(as_source, by_steps);
        }
    }
}

#[test]
fn what_was_never_defined_is_internal() {
    let frame = Frame { function: FunctionId(9), position: 1, role: Role::Plain };
    let block = Block { address: 16, size: 8 };
    let (mut memory, mut cpu) =
        (MemprofEncoder::new(), SysprofEncoder::new(SysprofMode::Callgraph));
    for event in [
        Event::Stack { parent: StackId(1), frame },
        Event::Alloc { vm: VM, stack: StackId(1), block },
        Event::Alloc { vm: VM, stack: StackId(7), block },
        sample(1, VmState::Trace),
        sample(7, VmState::LuaFunction),
    ] {
        memory.push(&event);
        cpu.push(&event);
    }
    let (mut memory_file, mut cpu_file) = (Vec::new(), Vec::new());
    memory.finish(&mut memory_file);
    cpu.finish(&mut cpu_file);
    let rows = parse(&memory_file, MemoryEvents::parse).unwrap().alloc;
    assert_eq!((&rows[0].place[..], rows[0].count), (&b"INTERNAL"[..], 2));
    assert_eq!(parse(&cpu_file, CpuStacks::parse).unwrap().counts[&b"INTERNAL;"[..]], 2);
}

#[test]
fn sizes_are_worded_as_luajit_words_them() {
    let cases = [
        (1023, "1023B"),
        (1024, "1KiB"),
        (1152, "1.13KiB"),
        (1025, "1.00KiB"),
        (3 << 40, "3072GiB"),
    ];
    for (bytes, text) in cases {
        let delta = HeapDelta::from([(b"x"[..].into(), Held { bytes, allocs: 1, frees: 0 })]);
        let mut out = Vec::new();
        write_heap_summary(&mut out, &delta, Units::HumanReadable).unwrap();
        let expected = format!("HEAP SUMMARY:\nx holds {text}: 1 allocs, 0 frees\n\n");
        assert_eq!(String::from_utf8(out).unwrap(), expected);
    }
}
