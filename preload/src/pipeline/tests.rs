//! From raw records to a capture, with no host.

use super::source::{Activity, TaskControl};
use ljprof_core::luajit::walk::Registers;
use std::any::Any;
use std::fs::File;
use std::sync::{Arc, Mutex};

use ljprof_core::event::{Block, Event, Function, Role, StackId, Timer, VmId, VmState};
use ljprof_core::format::CaptureReader;
use ljprof_core::luajit::heap::GcState;
use ljprof_core::settings::Options;
use ljprof_core::source::Source;
use tempfile::TempDir;

use super::records::{self, RecordWriter, SampledThread};
use super::*;

const VM: VmId = VmId(1);
const MS: u64 = 1_000_000;

/// What the pipeline last asked of its sources.
#[derive(Clone, Default)]
struct Asked(Arc<Mutex<(Demand, Option<u64>)>>);

impl VmControl for Asked {
    fn set_demand(&self, demand: Demand) {
        self.0.lock().unwrap().0 = demand;
    }

    fn gc_state(&self) -> Option<GcState> {
        None
    }

    fn beats(&self) -> u64 {
        0
    }
}

impl ThreadControl for Asked {
    fn restart_silence(&self) {}

    fn hasten_first_tick(&self) {}

    fn unsampled(&self, _: u64) -> Option<Unsampled> {
        None
    }

    fn allow_perf(&self) -> Box<dyn Send> {
        Box::new(())
    }

    fn first_thread(&self) -> Option<SampledThread> {
        None
    }

    fn measure_interrupt(&self) -> Option<u64> {
        None
    }

    fn give_way_from(&self, _: Option<u64>) {}

    fn set_period(&self, period: Option<u64>, _: bool) {
        self.0.lock().unwrap().1 = period;
    }
}

fn thread(id: u32) -> SampledThread {
    SampledThread { id, timer: Timer::Perf, name: *b"main\0\0\0\0\0\0\0\0\0\0\0\0" }
}

struct Alone;

impl super::NativeControl for Alone {
    fn watch(&self) -> Vec<Event> {
        Vec::new()
    }

    fn unwatch(&self) {}
}

impl Companion for Alone {
    fn start(&mut self) {}

    fn stop(&mut self) {}
}

impl TaskControl for Alone {
    fn thread(&self) -> Option<u32> {
        None
    }

    fn activity(&self) -> Activity {
        Activity::NoLoop
    }

    fn new_visitor(&self, _: RecordWriter) -> Option<Box<dyn Any + Send>> {
        None
    }

    fn send_blocked(&self, _: &mut dyn Any, _: Registers, _: &dyn Fn() -> bool) {}

    fn send_open_waits(&self, _: &mut dyn Any, _: u64, _: &mut dyn FnMut() -> bool) -> u64 {
        0
    }
}

/// A pipeline with one VM and one thread, whose records the test writes.
struct Rig {
    pipeline: &'static Pipeline,
    asked: Asked,
    heap: RecordWriter,
    cpu: RecordWriter,
    folder: TempDir,
}

impl Rig {
    fn new() -> Self {
        let pipeline: &Pipeline = Box::leak(Box::default());
        pipeline.launch(Launch {
            first: None,
            is_after_fork: false,
            allocators: Box::new(Alone),
            companion: Box::new(Alone),
        });
        let asked = Asked::default();
        let (version, control) = (b"LuaJIT"[..].into(), Box::new(asked.clone()));
        pipeline.tell(News::VmOpened(VmSource {
            id: VM,
            version,
            is_late: false,
            control,
            jit: None,
        }));
        let (mut heap, records) = records::channel(1 << 16, &pipeline.waker).unwrap();
        heap.set_patient(true);
        pipeline.tell(News::VmRecords(VM, records));
        let (mut cpu, records) = records::channel(1 << 16, &pipeline.waker).unwrap();
        cpu.thread(thread(7));
        let control = Box::new(asked.clone());
        pipeline.tell(News::ThreadStarted(Box::new(ThreadSource {
            key: 1,
            records,
            control,
            tasks: Box::new(Alone),
        })));
        Self { pipeline, asked, heap, cpu, folder: TempDir::new().unwrap() }
    }

    fn start(&self, name: &'static str, choices: &[(&str, &str)]) {
        let mut options = Options::default();
        for (key, value) in [("out", ".")].iter().chain(choices) {
            options.set(key, value.as_ref(), self.folder.path()).unwrap();
        }
        self.pipeline.start(self.pipeline.capture_plan(name, options)).unwrap();
    }

    /// Waits for the pipeline to finish what it is doing.
    fn asked(&self) -> (Demand, Option<u64>) {
        assert!(self.pipeline.status("none").is_err());
        *self.asked.0.lock().unwrap()
    }
}

fn set_stack(writer: &mut RecordWriter, frames: &[(&str, u32)]) {
    writer.keep(0);
    for (slot, (name, line)) in frames.iter().enumerate() {
        writer.define_lua(slot, name.as_bytes(), b"@app.lua", 1, Default::default());
        writer.push(slot, Role::Plain, *line);
    }
}

fn block(number: u64, size: u64) -> Block {
    Block { address: number << 12, size }
}

/// The events of a complete file, each with its stack as text.
fn read(answer: Answer) -> Vec<(Event, String)> {
    let mut reader = CaptureReader::new(File::open(answer.unwrap().path).unwrap()).unwrap();
    let mut events = Vec::new();
    let mut length = usize::MAX;
    while std::mem::replace(&mut length, events.len()) != events.len() {
        reader.read(&mut events).unwrap();
    }
    assert_eq!(events.last(), Some(&Event::Complete));
    let (mut names, mut stacks) = (Vec::new(), vec![String::new()]);
    let with_stack = |event: Event| {
        let mut own = StackId::EMPTY;
        match &event {
            Event::Function(function) => names.push(match &**function {
                Function::Lua { name, .. } => String::from_utf8_lossy(name).into_owned(),
                other => format!("{other:?}"),
            }),
            Event::Stack { parent, frame } => {
                let (above, name) = (&stacks[parent.0 as usize], &names[frame.function.0 as usize]);
                stacks.push(format!("{above}/{name}:{}", frame.position));
            }
            Event::Renumber => (names, stacks) = (Vec::new(), vec![String::new()]),
            Event::Sample { stack, .. }
            | Event::Alloc { stack, .. }
            | Event::Carried { stack, .. } => own = *stack,
            _ => {}
        }
        (event, stacks[own.0 as usize].clone())
    };
    events.into_iter().map(with_stack).collect()
}

fn samples(events: &[(Event, String)]) -> Vec<(u64, &str)> {
    let samples = events.iter().filter_map(|(event, stack)| match event {
        Event::Sample { thread: 7, vm: Some(VM), nanos, .. } => Some((*nanos, &stack[..])),
        _ => None,
    });
    samples.collect()
}

fn allocations(events: &[(Event, String)]) -> Vec<(Block, &str)> {
    let allocations = events.iter().filter_map(|(event, stack)| match event {
        Event::Alloc { vm: VM, block, .. } => Some((*block, &stack[..])),
        _ => None,
    });
    allocations.collect()
}

#[test]
fn records_reach_the_capture_with_their_stacks() {
    let mut rig = Rig::new();
    rig.start("one", &[("hz", "1000"), ("mem_interval", "all")]);
    assert_eq!(rig.asked(), (Demand { every: true, whole_stacks: true, interval: 0 }, Some(MS)));
    set_stack(&mut rig.cpu, &[("main", 3), ("spin", 9)]);
    rig.cpu.cpu((Some(VM), VmState::LuaFunction), 0, MS, 0, 0);
    rig.cpu.keep(1);
    rig.cpu.cpu((Some(VM), VmState::LuaFunction), 0, 2 * MS, 0, 0);
    set_stack(&mut rig.heap, &[("main", 4), ("build", 20)]);
    rig.heap.alloc(block(1, 64), false);
    rig.heap.free(block(1, 64), false, false);

    let events = read(rig.pipeline.stop("one"));
    assert_eq!(samples(&events), [(MS, "/main:3/spin:9"), (2 * MS, "/main:3")]);
    assert_eq!(allocations(&events), [(block(1, 64), "/main:4/build:20")]);
    assert_eq!(events.iter().filter(|(event, _)| matches!(event, Event::Free { .. })).count(), 1);
    assert_eq!(rig.asked(), (Demand::default(), None));
}

#[test]
fn a_ring_passes_from_thread_to_thread_and_a_file_names_those_with_samples() {
    let mut rig = Rig::new();
    rig.start("one", &[]);
    let threads = |answer| -> Vec<_> {
        let told = read(answer).into_iter().filter_map(|(event, _)| match event {
            Event::Thread { id, name, .. } if *name == *b"main" => Some(("named", id)),
            Event::Sample { thread, .. } => Some(("sampled", thread)),
            _ => None,
        });
        told.collect()
    };
    for id in [8, 9] {
        rig.cpu.thread(thread(id));
        rig.cpu.cpu((Some(VM), VmState::Trace), 0, MS, 0, 0);
    }
    let first = threads(rig.pipeline.rotate("one"));
    assert_eq!(first, [("named", 8), ("sampled", 8), ("named", 9), ("sampled", 9)]);
    rig.cpu.cpu((Some(VM), VmState::Trace), 0, MS, 0, 0);
    assert_eq!(threads(rig.pipeline.stop("one")), [("named", 9), ("sampled", 9)]);
}

#[test]
fn a_sparser_recording_takes_its_share_of_a_denser_one() {
    let mut rig = Rig::new();
    rig.start("dense", &[("hz", "1000"), ("mem_interval", "4KiB")]);
    rig.start("sparse", &[("hz", "100"), ("mem_interval", "32KiB")]);
    assert_eq!(rig.asked(), (Demand { interval: 4096, ..Demand::default() }, Some(MS)));
    set_stack(&mut rig.cpu, &[("spin", 1)]);
    (0..1000).for_each(|_| rig.cpu.cpu((Some(VM), VmState::Trace), 0, MS, 0, 0));
    rig.heap.interval(4096);
    set_stack(&mut rig.heap, &[("build", 2)]);
    (1..=16_000).for_each(|number| rig.heap.alloc(block(number, 16), true));

    let [dense, sparse] = ["dense", "sparse"].map(|name| read(rig.pipeline.stop(name)));
    assert_eq!(samples(&dense), [(MS, "/spin:1"); 1000]);
    assert_eq!(samples(&sparse), [(10 * MS, "/spin:1"); 100]);
    assert_eq!(allocations(&dense).len(), 16_000);
    // Seven standard deviations.
    assert!(allocations(&sparse).len().abs_diff(2000) < 300, "{}", allocations(&sparse).len());
}

#[test]
fn a_new_file_carries_the_live_blocks_and_knows_the_survivors() {
    let mut rig = Rig::new();
    rig.start("one", &[("mode", "mem"), ("mem_interval", "all")]);
    let look = |white| GcState { white, ..GcState::default() };
    rig.heap.gc(0, look(1));
    set_stack(&mut rig.heap, &[("keep", 5)]);
    [1, 2].into_iter().for_each(|number| rig.heap.alloc(block(number, 32), false));
    rig.heap.free(block(2, 32), false, false);
    rig.heap.gc(0, look(2));
    set_stack(&mut rig.heap, &[("young", 6)]);
    rig.heap.alloc(block(3, 48), false);

    assert_eq!(allocations(&read(rig.pipeline.rotate("one"))).len(), 3);
    let second = read(rig.pipeline.stop("one"));
    let carried = second.iter().filter_map(|(event, stack)| match event {
        Event::Carried { block, retained, .. } => Some((block.size, *retained, &stack[..])),
        _ => None,
    });
    let mut carried: Vec<_> = carried.collect();
    carried.sort();
    assert_eq!(carried, [(32, true, "/keep:5"), (48, false, "/young:6")]);
}

#[test]
fn stacks_keep_their_names_while_the_tables_are_renumbered() {
    let mut rig = Rig::new();
    rig.start("one", &[("mode", "mem"), ("mem_interval", "all")]);
    for number in 1..=25_000 {
        set_stack(&mut rig.heap, &[("main", 1), (&format!("f{number}"), 2)]);
        rig.heap.alloc(block(number, 16), false);
        rig.heap.free(block(number, 16), false, false);
    }
    let events = read(rig.pipeline.stop("one"));
    assert!(events.iter().any(|(event, _)| *event == Event::Renumber));
    assert_eq!(allocations(&events).len(), 25_000);
    for (block, stack) in allocations(&events) {
        assert_eq!(stack, format!("/main:1/f{}:2", block.address >> 12));
    }
}

#[test]
fn a_name_has_one_recording_and_remembers_its_last() {
    let rig = Rig::new();
    assert!(matches!(rig.pipeline.previous("one"), Err(Refusal::Idle)));
    rig.start("one", &[]);
    let second = rig.pipeline.capture_plan("one", Options::default());
    assert!(matches!(rig.pipeline.start(second), Err(Refusal::Running)));
    let path = rig.pipeline.stop("one").unwrap().path;
    assert!(matches!(rig.pipeline.stop("one"), Err(Refusal::Idle)));
    assert_eq!(rig.pipeline.previous("one").unwrap().path, path);
}
