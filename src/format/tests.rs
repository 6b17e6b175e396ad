use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::{CaptureReader, Encoder, MAGIC, chunk, limits, wire};
use crate::budget::{Budget, Cost, Rates};
use crate::event::HeapKind;
use crate::event::*;
use crate::jit::{Barrier, Counts, Settings};
use crate::source::{ReadError, Source};

/// Seals a chunk after every `chunk_events` events.
fn encode(meta: &Meta, events: &[Event], chunk_events: usize) -> Vec<u8> {
    let (mut encoder, mut file) = (Encoder::new(meta), Vec::new());
    for chunk in events.chunks(chunk_events) {
        chunk.iter().for_each(|event| encoder.push(event));
        encoder.seal(&mut file);
    }
    encoder.seal(&mut file);
    file
}

/// The events that can be read, and what stopped the reader.
fn decode(file: &[u8]) -> (Vec<Event>, Option<ReadError>) {
    let mut events = Vec::new();
    let outcome = CaptureReader::new(file).and_then(|mut reader| {
        loop {
            let before = events.len();
            reader.read(&mut events)?;
            if events.len() == before {
                return Ok(());
            }
        }
    });
    (events, outcome.err())
}

fn refusal(events: &[Event]) -> String {
    decode(&encode(&Meta::default(), events, usize::MAX)).1.expect("refused").to_string()
}

fn any_text() -> impl Strategy<Value = Text> {
    prop_oneof![Just(b"often".to_vec()), vec(any::<u8>(), 0..12)].prop_map(Text::from)
}

fn any_number() -> impl Strategy<Value = u64> {
    prop_oneof![0..300u64, any::<u64>(), Just(u64::MAX)]
}

fn any_block() -> impl Strategy<Value = Block> {
    (any_number(), prop_oneof![0..300u64, 0..=limits::BLOCK_BYTES])
        .prop_map(|(address, size)| Block { address, size })
}

fn any_meta() -> impl Strategy<Value = Meta> {
    let memory = prop_oneof![Just(Interval::All), (1..u64::MAX).prop_map(Interval::Mean)];
    let texts = ([any_text(), any_text(), any_text()], vec(any_text(), 0..4));
    (any::<(u32, u64, Option<u32>)>(), texts, proptest::option::of(memory)).prop_map(
        |((pid, started_unix_nanos, cpu_hz), (texts, arguments), memory)| {
            let [executable, directory, host_name] = texts;
            Meta {
                waits: true,
                pauses: true,
                snapshot: None,
                pid,
                executable,
                arguments,
                directory,
                host_name,
                started_unix_nanos,
                cpu_hz,
                memory,
                native: memory.filter(|_| pid % 3 == 0),
                budget: (pid % 2 == 0).then_some(Budget { millionths: pid }),
            }
        },
    )
}

fn any_function() -> impl Strategy<Value = Function> {
    let texts = [any_text(), any_text(), any_text()];
    // Only a profile has the other.
    let markers = Vec::from_iter(Marker::ALL.into_iter().filter(|&it| it != Marker::Idle));
    (texts, any::<[u32; 3]>(), any::<[u64; 2]>(), select(markers)).prop_flat_map(
        |([name, chunk, build_id], [number, line, start_line], [bias, offset], marker)| {
            let object = Arc::new(Object { path: chunk.clone(), build_id, bias });
            let lines = crate::jit::Lines::ALL[offset as usize % 4];
            let marks =
                crate::event::Marks { ordinal: number, digest: start_line, shows_digest: false };
            select(vec![
                Function::Lua { name: name.clone(), chunk: chunk.clone(), line, marks },
                Function::Builtin { name: name.clone(), number },
                Function::Native { name, object, offset, lua_name: chunk.clone() },
                Function::Trace { number, chunk, defined_line: line, start_line, lines },
                Function::Marker(marker),
            ])
        },
    )
}

/// Its function and stack numbers are arbitrary, until `define_before_use` mends them.
fn any_event() -> impl Strategy<Value = Event> {
    let ids = ((1..4u32).prop_map(VmId), any::<[u32; 3]>(), any::<bool>());
    let choices = (select(&wire::ROLES), select(&wire::TIMERS), select(&VmState::ALL));
    let values = ([any_number(), any_number()], [any_block(), any_block()], any_text());
    (ids, choices, values, any_function()).prop_flat_map(|(ids, choices, values, function)| {
        let ((vm, [id, stack, start], flag), (role, timer, state)) = (ids, choices);
        let ([number, other], [block, new], text) = values;
        let frame = Frame { function: FunctionId(id), position: start, role };
        let counts = Counts { root_traces: number, side_traces: other, flushes: [1, 2, 3, other] };
        let settings = Settings { is_on: !flag, limits: std::array::from_fn(|at| id ^ at as u32) };
        let (stack, start) = (StackId(stack), StackId(start));
        select(vec![
            Event::Function(Box::new(function.clone())),
            Event::Function(Box::new(function)),
            Event::Stack { parent: stack, frame },
            Event::Stack { parent: start, frame },
            Event::Renumber,
            Event::Clock { nanos: number },
            Event::Thread { id, name: text.clone(), timer },
            Event::VmStarted { vm, version: text.clone(), late: flag },
            Event::Unsampled { thread: id, name: text.clone(), nanos: number },
            Event::ChunkLoaded(ChunkLoad { chunk: text.clone(), directory: b"/srv"[..].into() }),
            Event::VmClosed { vm },
            Event::HeapWatched(HeapKind::Tuples),
            Event::NativeBlock {
                heap: HeapKind::Malloc,
                id: number,
                size: block.size,
                stack: StackId::EMPTY,
                doublings: 3,
                is_carried: flag,
            },
            Event::NativeFree { heap: HeapKind::Tuples, id: other },
            Event::Resident { bytes: number },
            Event::Continued { vm },
            Event::Sample { thread: id, vm: flag.then_some(vm), state, stack, nanos: number },
            Event::Alloc { vm, stack, block },
            Event::Realloc { vm, stack, old: block, new },
            Event::Free { vm, stack, block },
            Event::Carried { vm, stack, block, retained: flag },
            Event::BudgetedBlock {
                vm,
                stack,
                block,
                doublings: (id % 48) as u8,
                arrival: wire::ARRIVALS[other as usize % 3],
            },
            Event::Spending {
                rates: Rates { cpu_hz: id, doublings: (id % 48) as u8 },
                cost: Cost { nanos: number, process_nanos: other },
            },
            Event::OutOfMemory { vm, stack, size: number },
            Event::Marked { vm },
            Event::Swept { vm },
            Event::Heap { vm, bytes: number },
            Event::TraceAborted { vm, start, stack, reason: text, count: id },
            Event::Barrier { vm, barrier: Barrier::ALL[id as usize % 5], start, stack, count: id },
            Event::Compiler { vm, is_earlier: flag, status: Box::new((counts, settings)) },
            Event::Dropped { samples: number, memory_events: other },
            Event::Usage { process_nanos: number, profiler_nanos: other },
            Event::Complete,
        ])
    })
}

fn define_before_use(mut events: Vec<Event>) -> Vec<Event> {
    let (mut functions, mut stacks) = (0, 1);
    events.retain_mut(|event| {
        match event {
            Event::Function(_) => functions += 1,
            Event::Renumber => (functions, stacks) = (0, 1),
            Event::Stack { .. } if functions == 0 => return false,
            Event::Stack { parent, frame } => {
                parent.0 %= stacks;
                frame.function.0 %= functions;
                stacks += 1;
            }
            Event::TraceAborted { start, stack, .. } | Event::Barrier { start, stack, .. } => {
                (start.0, stack.0) = (start.0 % stacks, stack.0 % stacks);
            }
            Event::Sample { stack, .. }
            | Event::Alloc { stack, .. }
            | Event::Realloc { stack, .. }
            | Event::Free { stack, .. }
            | Event::Carried { stack, .. }
            | Event::BudgetedBlock { stack, .. }
            | Event::OutOfMemory { stack, .. } => stack.0 %= stacks,
            _ => {}
        }
        true
    });
    events
}

fn any_events() -> impl Strategy<Value = Vec<Event>> {
    vec(any_event(), 0..80).prop_map(define_before_use)
}

/// A file whose checksums are right, whatever its one chunk holds.
fn file_with_chunk(kind: u16, contents: &[u8]) -> Vec<u8> {
    let mut file = encode(&Meta::default(), &[], 1);
    chunk::write(&mut file, kind, &[contents], None);
    file
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(0x6c6a),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_is_written_is_read(meta in any_meta(), events in any_events(), each in 1..90usize) {
        let file = encode(&meta, &events, each);
        prop_assert_eq!(CaptureReader::new(&file[..])?.meta().clone(), meta);
        let (read, error) = decode(&file);
        prop_assert!(error.is_none(), "{error:?}");
        prop_assert_eq!(read, events);
    }

    #[test]
    fn a_cut_file_gives_its_whole_chunks(events in any_events(), cut in any::<usize>()) {
        let file = encode(&Meta::default(), &events, 8);
        let cut = 1 + cut % (file.len() - 1);
        let whole = |count: &usize| encode(&Meta::default(), &events[..*count], 8).len() <= cut;
        let kept = (0..events.len()).step_by(8).take_while(whole).last().unwrap_or(0);
        let (read, error) = decode(&file[..cut]);
        prop_assert_eq!(&read[..], &events[..kept]);
        match error {
            Some(ReadError::Cut { offset }) => prop_assert_eq!(offset, cut as u64),
            None => prop_assert_eq!(encode(&Meta::default(), &read, 8).len(), cut),
            Some(other) => prop_assert!(false, "{other}"),
        }
    }

    #[test]
    fn a_flipped_bit_is_noticed(events in any_events(), bit in any::<usize>()) {
        let mut file = encode(&Meta::default(), &events, 8);
        let chunks = &mut file[MAGIC.len() + 4..];
        chunks[bit / 8 % chunks.len()] ^= 1 << (bit % 8);
        let (read, error) = decode(&file);
        prop_assert!(events.starts_with(&read));
        prop_assert!(matches!(error, Some(ReadError::Damaged { .. })), "{error:?}");
    }

    #[test]
    fn nonsense_under_a_good_checksum_is_read_or_refused(
        columns in vec(vec(prop_oneof![0..4u8, 0..30u8, any::<u8>()], 0..40), 6),
    ) {
        let lengths = columns.iter().map(|column| column.len() as u8);
        let contents: Vec<u8> = [6].into_iter().chain(lengths).chain(columns.concat()).collect();
        let (read, error) = decode(&file_with_chunk(chunk::EVENTS, &contents));
        prop_assert_eq!(define_before_use(read.clone()), read);
        prop_assert!(matches!(error, None | Some(ReadError::Damaged { .. })), "{error:?}");
    }
}

#[test]
fn additions_from_a_later_release_are_skipped() {
    let (read, error) = decode(&file_with_chunk(900, b"a new kind of chunk"));
    assert!(read.is_empty() && error.is_none());

    // A seventh column, an event of kind 200, and a `Complete` that has gained a field.
    let contents = [7, 2, 0, 0, 0, 0, 5, 1, 200, wire::kind::COMPLETE, 2, 9, 9, 1, 9, 9];
    let (read, error) = decode(&file_with_chunk(chunk::EVENTS, &contents));
    assert_eq!(read, [Event::Complete]);
    assert!(error.is_none());
}

/// That release would scale each block that it saw by the interval under tag 8.
#[test]
fn a_budget_hides_the_interval_from_the_first_release() {
    let tags = |budget| {
        let meta = Meta { memory: Some(Interval::Mean(64)), budget, ..Meta::default() };
        let bytes = super::meta::encode(&meta);
        let mut fields = wire::Input(&bytes);
        let tags = std::iter::from_fn(|| fields.number().ok().inspect(|_| _ = fields.bytes()));
        tags.collect::<Vec<_>>()
    };
    assert!(tags(None).contains(&8) && !tags(Some(Budget { millionths: 1 })).contains(&8));
}

#[test]
fn undefined_numbers_and_excess_are_refused_by_name() {
    let (vm, block) = (VmId(1), Block { address: 8, size: 8 });
    assert!(refusal(&[Event::Alloc { vm, stack: StackId(1), block }]).contains("never defined"));
    let block = Block { size: limits::BLOCK_BYTES + 1, ..block };
    assert!(refusal(&[Event::Alloc { vm, stack: StackId::EMPTY, block }]).contains("128 TiB"));

    let frame = Frame { function: FunctionId(0), position: 0, role: Role::Plain };
    let mut deep = vec![Event::Function(Box::new(Function::Marker(Marker::Host)))];
    let parents = (0..=u32::from(limits::DEPTH)).map(StackId);
    deep.extend(parents.map(|parent| Event::Stack { parent, frame }));
    assert!(refusal(&deep[1..]).contains("function that was never defined"));
    assert!(refusal(&deep).contains("16,384 frames"));
}

#[test]
fn more_texts_than_the_table_holds_are_read_back() {
    let names = (0..limits::TEXTS + 10).map(|number| number.to_string().as_bytes().into());
    let events: Vec<_> =
        names.map(|name| Event::Thread { id: 1, name, timer: Timer::Perf }).collect();
    assert!(decode(&encode(&Meta::default(), &events, usize::MAX)).0 == events);
}

#[test]
fn a_text_over_the_limit_is_shortened() {
    let thread =
        |bytes| Event::Thread { id: 1, name: vec![b'x'; bytes].into(), timer: Timer::Perf };
    let file = encode(&Meta::default(), &[thread(limits::TEXT_BYTES + 1)], 1);
    assert!(decode(&file).0 == [thread(limits::TEXT_BYTES)]);
}
