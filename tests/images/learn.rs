//! A layout is learned wherever a build keeps its fields, or the missing one is named.

use ljprof_core::luajit::heap::Heap;
use ljprof_core::luajit::layout::{Global, Layout, Strings, kind};
use ljprof_core::luajit::learn::{self, Evidence, Snapshot};
use proptest::prelude::*;

use crate::image::Image;
use crate::process::{INTERPRETER, Process};

const ALLOCATOR: (u64, u64) = (0x55_0000, 0x66_0000);
/// An offset in the global state that the usual layout leaves free.
const SPARE: u64 = 800;

#[derive(Clone, Copy, PartialEq)]
enum Moment {
    OnMain,
    InCoroutine,
    Nested,
    Collecting,
}

/// The VM at one moment, for a test to change before the probe looks.
struct Scene {
    image: Image,
    moment: Moment,
    global: u64,
    thread: u64,
    cframe: u64,
}

fn usual(gc64: bool) -> Layout {
    let mut layout = Process::new(gc64).layout;
    layout.global.traces = None;
    layout.global.jit_base = layout.global.current_thread + layout.objects.reference;
    layout
}

fn scene(layout: &Layout, moment: Moment) -> Scene {
    let (objects, offsets) = (layout.objects, layout.global);
    let mut image = Image::new(objects.gc64);
    let (main, global, outer) = (image.origin(), image.origin() + 0x70, 0x7ff0_0000_0800);
    let (thread, cframe, state) = match moment {
        Moment::OnMain => (main, outer, offsets.c_state),
        Moment::InCoroutine => (main + 0x2000, outer - layout.cframe_size, offsets.c_state),
        Moment::Nested => (main, outer - 0x400, offsets.c_state),
        Moment::Collecting => (main, outer, offsets.c_state + 1),
    };
    // The other fields: never null, and some that always look like a state or the running thread.
    for at in (0..1024).step_by(8) {
        let filler = [0x0123_4567_89ab_cdef, u64::from(!offsets.c_state) | 1 << 32, main | 1 << 52];
        image.put(global + at, 8, filler[at as usize / 8 % 3]);
    }
    image.put_kind(thread, kind::THREAD);
    image.put_reference(thread + objects.thread_global, global);
    image.put(thread + objects.thread_cframe, 8, cframe | u64::from(thread != main));
    image.put(cframe + layout.cframe_previous, 8, if moment == Moment::Nested { outer } else { 0 });
    image.put(global + offsets.collector - 16, 8, ALLOCATOR.0);
    image.put(global + offsets.collector - 8, 8, ALLOCATOR.1);
    image.put(global + offsets.vmstate, 4, (!state).into());
    image.put_reference(global + offsets.current_thread, thread);
    image.put_reference(global + offsets.jit_base, 0);
    Scene { image, moment, global, thread, cframe }
}

fn learned(layout: &Layout, change: impl Fn(&mut Scene)) -> Result<Layout, &'static str> {
    let first = scene(layout, Moment::OnMain);
    let objects = learn::objects(&first.image, first.thread).unwrap();
    let look = |moment| {
        let mut scene = scene(layout, moment);
        change(&mut scene);
        Snapshot::take(&scene.image, &objects, scene.thread).unwrap()
    };
    learn::layout(&Evidence {
        objects,
        on_main: look(Moment::OnMain),
        in_coroutine: look(Moment::InCoroutine),
        nested: look(Moment::Nested),
        collecting: look(Moment::Collecting),
        allocator: ALLOCATOR,
        strings: layout.strings,
        interpreter: INTERPRETER,
    })
}

proptest! {
    #![proptest_config(crate::seeded(100))]

    #[test]
    fn fields_are_found_in_any_order(
        gc64: bool,
        places in Just((0..32_u64).map(|cell| cell * 32).collect::<Vec<_>>()).prop_shuffle(),
        (shift, gap, c_state) in (0..2_u64, 1..=2_u64, 1..7_u32),
        (previous, size) in (4..8_u64, 4..=16_u64),
    ) {
        let mut layout = usual(gc64);
        let reference = layout.objects.reference;
        let current_thread = places[2] + shift * reference;
        layout.global = Global {
            collector: places[0] + shift * 8 + 16,
            vmstate: places[1] + shift * 4,
            current_thread,
            jit_base: current_thread + gap * reference,
            c_state,
            traces: None,
        };
        (layout.cframe_previous, layout.cframe_size) = (previous * 8, size * 16);
        prop_assert_eq!(learned(&layout, |_| {}), Ok(layout));
    }
}

#[test]
fn a_field_that_is_missing_is_named() {
    for layout in [true, false].map(usual) {
        let offsets = layout.global;
        for (offset, name) in [
            (offsets.collector - 8, "the allocator"),
            (offsets.current_thread, "the running coroutine"),
            (offsets.jit_base, "the base of compiled code"),
            (offsets.vmstate, "the VM's state"),
        ] {
            assert_eq!(learned(&layout, |s| s.image.put(s.global + offset, 4, 0x1234)), Err(name));
        }
        let unchained = |s: &mut Scene| s.image.put(s.cframe + layout.cframe_previous, 8, 0);
        assert_eq!(learned(&layout, unchained), Err("the chain of C frames"));
        let huge = Layout { cframe_size: 512, ..layout };
        assert_eq!(learned(&huge, |_| {}), Err("the size of a C frame"));
    }
}

#[test]
fn a_field_that_is_there_twice_is_named() {
    for layout in [true, false].map(usual) {
        let allocator = |s: &mut Scene| {
            s.image.put(s.global + SPARE, 8, ALLOCATOR.0);
            s.image.put(s.global + SPARE + 8, 8, ALLOCATOR.1);
        };
        let thread = |s: &mut Scene| s.image.put_reference(s.global + SPARE, s.thread);
        let state = |s: &mut Scene| {
            s.image.put(s.global + SPARE, 4, if s.moment == Moment::Collecting { !2 } else { !1 });
        };
        assert_eq!(learned(&layout, allocator), Err("the allocator"));
        assert_eq!(learned(&layout, thread), Err("the running coroutine"));
        assert_eq!(learned(&layout, state), Err("the VM's state"));
    }
}

#[test]
fn only_a_main_thread_tells_the_width_of_references() {
    for layout in [true, false].map(usual) {
        let coroutine = scene(&layout, Moment::InCoroutine);
        assert_eq!(learn::objects(&coroutine.image, coroutine.thread), None);
    }
}

#[test]
fn a_string_is_measured_with_either_header() {
    for layout in [true, false].map(usual) {
        for truth in [Strings { header: 16, length: 12 }, Strings { header: 24, length: 20 }] {
            let Scene { mut image, thread, .. } = scene(&layout, Moment::OnMain);
            let (objects, base, string) = (layout.objects, thread + 0x3000, thread + 0x4000);
            image.put_reference(thread + objects.thread_base, base);
            image.put_reference(base, string | !u64::from(kind::STRING) << 47);
            image.put(string + truth.length, 4, 35);
            let text = (string + truth.header, 35);
            assert_eq!(learn::strings(&image, &objects, thread, text), Some(truth));
        }
    }
}

#[test]
fn the_array_of_traces_is_found_unless_two_fields_could_be_it() {
    for mut process in [true, false].map(Process::new) {
        let (global, offset) = (process.global(), process.layout.global.traces.take().unwrap());
        let found = |p: &Process| learn::traces(Heap { memory: p, layout: &p.layout }, global, 2);
        assert_eq!(found(&process), Some(offset));
        let array = Heap { memory: &process, layout: &process.layout }.pointer(global + offset);
        process.image.put(global + SPARE, 8, array.unwrap());
        assert_eq!(found(&process), None);
    }
}
