//! Walks and sends the stack of a sampled block.
//!
//! Any thread can allocate, even one that is ending. So none is given anything to keep: each
//! borrows a sampler for as long as one sample takes.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use ljprof_core::event::HeapKind;
use ljprof_core::luajit::walk::{self, Code, Machine, NativeFrame, Registers, Start, Step};

use crate::pipeline::records::{self, NativeBlock};
use crate::pipeline::{Pipeline, Stopwatch};
use crate::registry::context::{InVm, Walking};
use crate::registry::spares::Spares;
use crate::registry::tasks::Tasks;
use crate::registry::threads;
use crate::sources::lua_heap;
use crate::sources::stacks::{SHALLOW_DEPTH, StackSender, View, Workspace};
use crate::sys::stack::Stack;
use crate::sys::{arch, clock, guard};

const STACK_BYTES: usize = 2 << 20;
const RING_BYTES: usize = 2 << 20;
/// So many threads can be in the middle of a sample.
const MOST_SAMPLERS: usize = 256;
/// The deepest that a VM's allocator is looked for below `malloc`.
const ALLOCATOR_DEPTH: usize = 16;

#[derive(Clone, Copy)]
pub struct Chosen {
    pub heap: HeapKind,
    pub size: u64,
    pub interval: u64,
}

#[derive(Default)]
pub struct Samplers {
    idle: Spares<Seat, MOST_SAMPLERS>,
    count: AtomicUsize,
}

struct Seat {
    /// For a thread that runs no Lua, and so has no stack of ours.
    stack: Stack,
    /// It is too large to be made on the host's stack.
    sampler: Option<Box<Sampler>>,
}

struct Sampler {
    stacks: StackSender,
    workspace: Box<Workspace>,
    /// Holds the name of a thread that has no tasks.
    stranger: Tasks,
}

impl Samplers {
    /// Gives the block's id, if it has been recorded.
    #[inline(never)]
    pub fn record(&self, pipeline: &'static Pipeline, chosen: Chosen) -> Option<u64> {
        let mut seat = self.idle.take().or_else(|| guard::contain(|| self.new_seat(pipeline))?)?;
        let Seat { stack, sampler } = &mut *seat;
        let mut send = |registers, known: Option<(Walking, &Tasks)>| {
            if sampler.is_none() {
                *sampler = Sampler::new(pipeline);
            }
            sampler.as_mut()?.send(pipeline, chosen, registers, known)
        };
        let mut id = None;
        if let Some(thread) = threads::current() {
            // SAFETY: a walk asks only for the VMs that are on this thread's stack.
            let in_vm = unsafe { InVm::assume() };
            id = thread.detour(in_vm, |context| {
                send(context.caller, Some((context.walking(), &*thread.tasks)))
            });
        } else {
            let registers = arch::registers();
            // SAFETY: the seat is this thread's alone, and `contain` stops every panic.
            guard::contain(|| unsafe {
                stack.run(|| id = guard::contain(|| send(registers, None)))
            });
        }
        self.idle.keep(seat, MOST_SAMPLERS);
        id.flatten()
    }

    fn new_seat(&self, pipeline: &Pipeline) -> Option<Box<Seat>> {
        if self.count.fetch_add(1, Relaxed) >= MOST_SAMPLERS {
            pipeline.native.dropped.fetch_add(1, Relaxed);
            return None;
        }
        Some(Box::new(Seat { stack: Stack::new(STACK_BYTES).ok()?, sampler: None }))
    }
}

impl Sampler {
    fn new(pipeline: &'static Pipeline) -> Option<Box<Self>> {
        let (writer, reader) = records::channel(RING_BYTES, &pipeline.waker).ok()?;
        pipeline.native.add_ring(reader);
        Some(Box::new(Self {
            stacks: StackSender::small(writer),
            workspace: Workspace::new(),
            stranger: Tasks::default(),
        }))
    }

    /// `known` is given on a thread that runs Lua.
    fn send(
        &mut self,
        pipeline: &Pipeline,
        chosen: Chosen,
        registers: Registers,
        known: Option<(Walking, &Tasks)>,
    ) -> Option<u64> {
        let _cost = Stopwatch::for_allocation();
        let (Chosen { heap, size, interval }, (walking, tasks)) = (chosen, known.unzip());
        let Workspace { frames, pages, unwinding } = &mut *self.workspace;
        // Only the signals of a thread that runs Lua are followed.
        if known.is_some() {
            pages.doubt()
        } else {
            pages.forget()
        }
        let view = View::new(pages, unwinding, walking);
        if is_for_lua(&view, registers) {
            return None;
        }
        self.stacks.grow_if_crowded();
        self.stacks.records.set_patient(interval < records::DENSE_INTERVAL);
        let depth = if self.stacks.is_folding() { SHALLOW_DEPTH } else { walk::MAX_DEPTH };
        let outcome =
            walk::walk_to_depth(&view, Start::Called { registers, cframe: 0 }, true, depth, frames);
        self.stacks.send(&view, frames);
        match tasks {
            Some(tasks) => self.stacks.labels.follow_thread_name(tasks),
            None => self.stranger.read_thread_name(),
        }
        let tasks = tasks.unwrap_or(&self.stranger);
        self.stacks.label(&view, tasks, tasks.current(), outcome);
        let (id, time, stack) = (pipeline.native.next_id(), clock::now(), Default::default());
        self.stacks
            .records
            .native(NativeBlock { heap, id, size, interval, time, stack })
            .then_some(id)
    }
}

/// Whether the caller is a VM's allocator, whose blocks belong to the Lua heap. Its stub has no
/// time to mark the thread, but leaves its return address on the stack.
fn is_for_lua(view: &View, registers: Registers) -> bool {
    let mut frame = NativeFrame::new(registers, true);
    for _ in 0..ALLOCATOR_DEPTH {
        let is_native = matches!(view.code(frame.address()), Code::Native | Code::Profiler);
        if !is_native || !matches!(view.step(view, &mut frame), Step::Caller) {
            break;
        }
        if lua_heap::is_in_stub(frame.address()) {
            return true;
        }
    }
    false
}
