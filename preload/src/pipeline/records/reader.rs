//! Reads records, and numbers the stacks that they describe. Runs on the pipeline's thread.

use super::labelled::Labelled;
use super::names::Names;
use arrayvec::ArrayVec;
use ljprof_core::event::{
    Block, Frame, Function, FunctionId, HeapKind, Marker, Marks, Role, StackId, Text, Timer, VmId,
    VmState,
};
use ljprof_core::jit::Lines;
use ljprof_core::latency::{PauseCause, StallKind, WaitKind};
use ljprof_core::luajit::heap::GcState;
use ljprof_core::stacks::{Renumbering, Stacks};

use super::allowance::Ledger;
use super::natives::{Kind, Side, Whereabouts, is_same_code};
use super::record::{CpuTick, NativeBlock, Record, Sampled, SampledThread, Span, SpanKind};
use super::wire::{SLOT_BITS, SLOTS, Tag};
use crate::sys::elf::identity::ObjectFile;
use crate::sys::ring::Consumer;

/// Small enough to stay in the first-level cache.
type Batch = ArrayVec<Record, 256>;

#[derive(Clone, Copy)]
struct Slot {
    function: FunctionId,
    shape: Shape,
}

#[derive(Clone, Copy)]
enum Shape {
    Lua,
    Builtin,
    Native { position: u32, kind: Kind },
    Other,
}

#[derive(Clone, Copy)]
struct Level {
    stack: StackId,
    side: Side,
}

const ROOT: Level = Level { stack: StackId::EMPTY, side: Side::Host };

pub struct RecordReader {
    ring: Consumer,
    ledger: Ledger,
    slots: Vec<Option<Slot>>,
    /// The current stack, at each depth.
    levels: Vec<Level>,
    nodes: Vec<Level>,
    labelled: Labelled,
}

impl RecordReader {
    pub(super) fn new(ring: Consumer, ledger: Ledger) -> Self {
        Self {
            ring,
            ledger,
            slots: Vec::new(),
            levels: Vec::new(),
            nodes: vec![ROOT],
            labelled: Labelled::default(),
        }
    }

    /// See [`Consumer::give_pages_back`].
    pub fn give_pages_back(&mut self) {
        self.ring.give_pages_back();
    }

    pub fn take_dropped(&self) -> u64 {
        self.ring.take_dropped()
    }

    pub fn is_empty(&mut self) -> bool {
        !self.ring.refill()
    }

    pub fn renumber(&mut self, renumbering: &mut Renumbering) {
        self.labelled.renumber(renumbering);
        self.levels
            .iter_mut()
            .chain(&mut self.nodes)
            .for_each(|level| level.stack = renumbering.stack(level.stack));
        self.slots
            .iter_mut()
            .flatten()
            .for_each(|slot| slot.function = renumbering.function(slot.function));
    }

    /// Gives `take` every event that has been published, some at a time.
    pub fn drain(
        &mut self,
        stacks: &mut Stacks,
        names: &mut Names,
        mut take: impl FnMut(&[Record], &Stacks),
    ) {
        if self.is_empty() {
            return self.ledger.settle(0);
        }
        let known = stacks.nodes().len();
        let collector = stacks.intern_function(&Function::Marker(Marker::Collector));
        let collector = stacks
            .push(StackId::EMPTY, Frame { function: collector, position: 0, role: Role::Plain });
        let mut batch = Batch::new();
        while self.ring.has_more() {
            batch.clear();
            self.fill(&mut batch, stacks, names, collector);
            self.ring.release();
            take(&batch, stacks);
        }
        self.ledger.settle(stacks.nodes().len() - known);
    }

    #[inline(never)]
    fn fill(
        &mut self,
        batch: &mut Batch,
        stacks: &mut Stacks,
        names: &mut Names,
        collector: StackId,
    ) {
        while self.ring.has_more() && !batch.is_full() {
            let header = self.ring.take();
            let (flags, value) = ((header >> 8) as u8, header >> 16);
            // SAFETY: only `RecordWriter` fills the ring, in whole records that each begin with a tag.
            let tag = unsafe { std::mem::transmute::<u8, Tag>(header as u8) };
            match tag {
                Tag::Alloc => {
                    let block = Block { address: self.ring.take(), size: value };
                    batch.push(Record::Alloc {
                        stack: self.stack(stacks),
                        block,
                        is_sampled: flags & 1 != 0,
                    });
                }
                Tag::Free => {
                    let block = Block { address: self.ring.take(), size: value };
                    let stack = if flags & 2 != 0 { self.stack(stacks) } else { collector };
                    batch.push(Record::Free { stack, block, was_sampled: flags & 1 != 0 });
                }
                Tag::Use => {
                    if flags & 1 != 0 {
                        self.nodes.truncate(1);
                        self.labelled.forget_nodes();
                    }
                    self.levels.clear();
                    self.levels.push(self.nodes[value as usize]);
                    self.labelled.use_node(value as usize);
                }
                _ => batch.extend(self.rarer(stacks, names, tag, flags, value)),
            }
        }
    }

    fn bare_stack(&self) -> StackId {
        self.levels.last().unwrap_or(&ROOT).stack
    }

    /// The current one, with the current labels.
    #[inline(always)]
    fn stack(&mut self, stacks: &mut Stacks) -> StackId {
        self.labelled.stack.unwrap_or_else(|| self.labelled.apply(self.bare_stack(), stacks))
    }

    #[inline(never)]
    fn rarer(
        &mut self,
        stacks: &mut Stacks,
        names: &mut Names,
        tag: Tag,
        flags: u8,
        value: u64,
    ) -> Option<Record> {
        let stack = match tag {
            Tag::Sample
            | Tag::NativeBlock
            | Tag::Realloc
            | Tag::OutOfMemory
            | Tag::Wait
            | Tag::Run
            | Tag::Pause => self.stack(stacks),
            _ => self.bare_stack(),
        };
        if matches!(tag, Tag::Keep | Tag::Push) {
            self.labelled.stack_changed();
        }
        let vm = (value as u32 != 0).then_some(VmId(value as u32));
        let flag = |bit: u8| flags & bit != 0;
        let ring = &mut self.ring;
        match tag {
            Tag::Keep => self.levels.truncate(value as usize),
            Tag::Bind => self.nodes.push(*self.levels.last().unwrap_or(&ROOT)),
            // `fill` takes these itself.
            Tag::Alloc | Tag::Free | Tag::Use => {}
            Tag::Push => self.push(stacks, flags, value),
            Tag::Lua | Tag::Builtin | Tag::Native | Tag::Trace | Tag::Marker => {
                self.define(stacks, names, tag, flags, value);
            }
            Tag::Sample => {
                let state = VmState::ALL[usize::from(flags)];
                return Some(Record::Cpu(CpuTick {
                    vm,
                    state,
                    stack,
                    time: ring.take(),
                    nanos: ring.take(),
                    intervals: (value >> 32) as u16,
                    step: ring.take(),
                }));
            }
            Tag::Thread => {
                let name = (u128::from(ring.take()) | u128::from(ring.take()) << 64).to_le_bytes();
                let timer = if flag(1) { Timer::Perf } else { Timer::Posix };
                return Some(Record::Thread(SampledThread { id: value as u32, timer, name }));
            }
            Tag::Backtrace => return Some(Record::Backtrace(stack)),
            Tag::Realloc => {
                let new = Block { address: ring.take(), size: value };
                let old = Block { address: ring.take(), size: ring.take() };
                return Some(Record::Realloc {
                    stack,
                    old,
                    new,
                    sampled: Sampled { new: flag(1), old: flag(2) },
                });
            }
            Tag::OutOfMemory => return Some(Record::OutOfMemory { stack, size: ring.take() }),
            Tag::Gc => {
                let (time, estimate) = (ring.take(), ring.take());
                let state = GcState {
                    bytes: value,
                    white: flags & 3,
                    sweeping: flag(4),
                    paused: flag(8),
                    estimate,
                };
                return Some(Record::Gc { time, state });
            }
            Tag::NativeBlock => {
                let (heap, [id, interval, time]) =
                    (HeapKind::ALL[usize::from(flags)], [(); 3].map(|()| ring.take()));
                return Some(Record::Native(NativeBlock {
                    heap,
                    id,
                    size: value,
                    interval,
                    time,
                    stack,
                }));
            }
            Tag::Interval => return Some(Record::Interval(ring.take())),
            Tag::Labels => {
                let labels = Function::Labels(names.labels.admit(self.text()));
                self.labelled.set_labels(stacks.intern_function(&labels));
            }
            Tag::Wait | Tag::Run | Tag::Pause => {
                let [start, end, began, weight] = [(); 4].map(|()| ring.take());
                let (weight, is_open) = (weight as u32, flag(2));
                let kind = if flag(1) { WaitKind::Blocked } else { WaitKind::Suspended };
                let kind = match tag {
                    Tag::Wait => SpanKind::Wait { kind, began, weight, is_open },
                    Tag::Run => SpanKind::Run { kind: StallKind::Unseen, cpu_nanos: 0, is_open },
                    _ => SpanKind::Pause { cause: PauseCause::Requested, weight },
                };
                return Some(Record::Span(Span { vm, stack, start, end, kind }));
            }
        }
        None
    }

    fn push(&mut self, stacks: &mut Stacks, role: u8, value: u64) {
        let Some(&Some(Slot { mut function, shape })) = self.slots.get(value as usize % SLOTS)
        else {
            return;
        };
        let Level { stack: mut parent, side: caller } = *self.levels.last().unwrap_or(&ROOT);
        let (position, role, side) = match shape {
            Shape::Lua if role == Role::Compiled as u8 => {
                ((value >> SLOT_BITS) as u32, Role::Compiled, Side::Border)
            }
            Shape::Lua => ((value >> SLOT_BITS) as u32, Role::Plain, Side::Border),
            Shape::Builtin => (0, Role::Plain, Side::Vm),
            Shape::Other => (0, Role::Plain, Side::Border),
            Shape::Native { .. } if role == Role::CFunction as u8 => {
                (0, Role::CFunction, Side::Host)
            }
            Shape::Native { position, kind } => match stacks.split(parent) {
                // Both stacks show a C function that Lua has called, and it is one frame.
                Some((above, lua_frame))
                    if (lua_frame.position, lua_frame.role) == (0, Role::CFunction)
                        && is_same_code(
                            stacks.function(lua_frame.function),
                            stacks.function(function),
                        ) =>
                {
                    (parent, function) = (above, lua_frame.function);
                    (position, Role::CFunction, Side::Host)
                }
                _ => {
                    let (role, side) = kind.called_from(caller);
                    (position, role, side)
                }
            },
        };
        self.levels
            .push(Level { stack: stacks.push(parent, Frame { function, position, role }), side });
    }

    #[cold]
    fn define(&mut self, stacks: &mut Stacks, names: &mut Names, tag: Tag, flags: u8, value: u64) {
        let number = (value >> SLOT_BITS) as u32;
        let (function, shape) = match tag {
            Tag::Lua => {
                let word = self.ring.take();
                let marks = Marks {
                    ordinal: word as u32,
                    digest: (word >> 32) as u32,
                    shows_digest: false,
                };
                (
                    Function::Lua { name: self.text(), chunk: self.text(), line: number, marks },
                    Shape::Lua,
                )
            }
            Tag::Builtin => (Function::Builtin { name: self.text(), number }, Shape::Builtin),
            Tag::Native => {
                // SAFETY: the writer put the address of a file there, and files are never freed.
                let file = unsafe { &*(self.ring.take() as *const ObjectFile) };
                let [bias, address, start, low, high] = [(); 5].map(|()| self.ring.take());
                let interpreter = (flags != 0).then_some(low..high);
                let (function, position, kind) = names
                    .natives
                    .resolve(Whereabouts { file, bias, address, start, interpreter }, self.text());
                (function, Shape::Native { position, kind })
            }
            Tag::Trace => {
                let (defined_line, start_line) = (self.ring.take() as u32, self.ring.take() as u32);
                (
                    Function::Trace {
                        number,
                        defined_line,
                        start_line,
                        chunk: self.text(),
                        lines: Lines::ALL[usize::from(flags)],
                    },
                    Shape::Other,
                )
            }
            _ => (Function::Marker(Marker::ALL[usize::from(flags)]), Shape::Other),
        };
        let slot = value as usize % SLOTS;
        self.slots.resize(self.slots.len().max((slot + 1).next_power_of_two()), None);
        self.slots[slot] = Some(Slot { function: stacks.intern_function(&function), shape });
    }

    fn text(&mut self) -> Text {
        let length = self.ring.take() as usize;
        let bytes: Vec<_> =
            (0..length.div_ceil(8)).flat_map(|_| self.ring.take().to_le_bytes()).collect();
        bytes[..length].into()
    }
}
