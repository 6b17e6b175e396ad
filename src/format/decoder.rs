//! The contents of chunks to events, with every number checked. Offline.

use crate::event::SnapshotPart;
use std::ops::Range;
use std::sync::Arc;

use super::blocks::Guesses;
use super::limits;
use super::wire::{self, Columns, Damage, Input, apply_delta, kind};
use crate::budget::{Cost, Rates};
use crate::event::{
    Block, ChunkLoad, Event, Frame, Function, FunctionId, HeapKind, Marker, Marks, Object, StackId,
    Text, VmId, VmState,
};
use crate::jit::{Barrier, Counts, Lines, Settings};
use crate::labels::{Label, Labels, MOST_IN_SET};
use crate::latency::{Pause, Stall, Wait};

/// Few enough to stay in the processor's cache until they are used.
const BATCH_EVENTS: usize = 512;

#[derive(Default)]
pub struct Decoder {
    /// What is left of each column of the current chunk.
    unread: Columns<Range<usize>>,
    guesses: Guesses,
    vm: Option<VmId>,
    clock: u64,
    // The rest outlives a chunk.
    texts: Vec<Text>,
    text_bytes: usize,
    functions: usize,
    /// Of each stack, from `StackId(1)`.
    depths: Vec<u16>,
}

impl Decoder {
    pub fn begin_chunk(&mut self, chunk: &[u8]) -> Result<(), Damage> {
        let mut input = Input(chunk);
        let count = input.number32()? as usize;
        let mut lengths = input;
        if count < Columns::<()>::COUNT {
            return Err("a chunk lacks some of its columns");
        }
        for _ in 0..count {
            input.number()?;
        }
        for column in self.unread.each_mut() {
            let start = chunk.len() - input.0.len();
            *column = start..start + input.take(lengths.number32()? as usize)?.len();
        }
        (self.guesses, self.vm, self.clock) = Default::default();
        Ok(())
    }

    pub fn chunk_is_done(&self) -> bool {
        self.unread.kinds.is_empty()
    }

    /// The latest clock of the chunk last given to `begin_chunk`, and whether it ends a recording.
    /// Neither takes the chunks before it.
    pub fn skim(&self, chunk: &[u8]) -> Result<(Option<u64>, bool), Damage> {
        let kinds = &chunk[self.unread.kinds.clone()];
        let (mut records, mut clock, mut latest) =
            (Input(&chunk[self.unread.records.clone()]), 0, None);
        for &kind in kinds.iter().filter(|&&kind| kind > kind::REALLOC) {
            let mut fields = Input(records.bytes()?);
            if kind == kind::CLOCK {
                clock = apply_delta(clock, fields.number()?);
                latest = latest.max(Some(clock));
            }
        }
        Ok((latest, kinds.last() == Some(&kind::COMPLETE)))
    }

    /// Appends some more events of the chunk last given to `begin_chunk`.
    pub fn decode(&mut self, chunk: &[u8], events: &mut Vec<Event>) -> Result<(), Damage> {
        let mut columns = Columns::<Input>::default();
        for (column, unread) in columns.each_mut().into_iter().zip(self.unread.each()) {
            *column = Input(&chunk[unread.clone()]);
        }
        for _ in 0..BATCH_EVENTS {
            let Some(kind) = columns.kinds.byte() else { break };
            if kind <= kind::REALLOC {
                events.push(self.memory_event(kind, &mut columns)?);
            } else {
                events.extend(self.record(kind, Input(columns.records.bytes()?))?);
            }
        }
        for (column, unread) in columns.each().into_iter().zip(self.unread.each_mut()) {
            unread.start = unread.end - column.0.len();
        }
        Ok(())
    }

    #[inline]
    fn memory_event(&mut self, kind: u8, columns: &mut Columns<Input>) -> Result<Event, Damage> {
        let vm = self.vm.ok_or("a memory event has no VM")?;
        let stack = self.stack(&mut columns.stacks)?;
        let size = block_size(&mut columns.sizes)?;
        if kind == kind::ALLOC {
            let block = self.guesses.decode_allocated(columns.allocated.number()?, size);
            return Ok(Event::Alloc { vm, stack, block });
        }
        let old = self.guesses.decode_freed(columns.freed.number()?, size);
        if kind == kind::FREE {
            return Ok(Event::Free { vm, stack, block: old });
        }
        let size = block_size(&mut columns.sizes)?;
        let new = self.guesses.decode_allocated(columns.allocated.number()?, size);
        Ok(Event::Realloc { vm, stack, old, new })
    }

    /// Gives `None` for the format's own bookkeeping, and for a kind from a later release.
    fn record(&mut self, kind: u8, mut fields: Input) -> Result<Option<Event>, Damage> {
        let fields = &mut fields;
        match kind {
            kind::SWITCH_VM => self.vm = Some(vm(fields)?),
            kind::TEXT => self.define_text(fields.0)?,
            kind::FORGET_TEXTS => self.forget_texts(),
            _ => return self.event(kind, fields),
        }
        Ok(None)
    }

    fn event(&mut self, kind: u8, fields: &mut Input) -> Result<Option<Event>, Damage> {
        Ok(Some(match kind {
            kind::RENUMBER => {
                self.forget_texts();
                self.functions = 0;
                self.depths.clear();
                Event::Renumber
            }
            kind::LUA_FUNCTION..=kind::MARKER | kind::LABELS => {
                self.define_function(kind, fields)?
            }
            kind::STACK => self.define_stack(fields)?,
            kind::CLOCK => {
                self.clock = apply_delta(self.clock, fields.number()?);
                Event::Clock { nanos: self.clock }
            }
            kind::THREAD => Event::Thread {
                id: fields.number32()?,
                name: self.text(fields)?,
                timer: fields.one_of(&wire::TIMERS)?,
            },
            kind::UNSAMPLED => Event::Unsampled {
                thread: fields.number32()?,
                name: self.text(fields)?,
                nanos: fields.number()?,
            },
            kind::VM_STARTED => Event::VmStarted {
                vm: vm(fields)?,
                version: self.text(fields)?,
                late: fields.flag()?,
            },
            kind::CONTINUED => Event::Continued { vm: vm(fields)? },
            kind::CHUNK_LOADED => Event::ChunkLoaded(ChunkLoad {
                chunk: self.text(fields)?,
                directory: self.text(fields)?,
            }),
            kind::VM_CLOSED => Event::VmClosed { vm: vm(fields)? },
            kind::SAMPLE => Event::Sample {
                thread: fields.number32()?,
                vm: Some(vm(fields)?).filter(|vm| vm.0 != 0),
                state: fields.one_of(&VmState::ALL)?,
                stack: self.stack(fields)?,
                nanos: fields.number()?,
            },
            kind::CARRIED => {
                let (vm, stack, size) = (vm(fields)?, self.stack(fields)?, block_size(fields)?);
                let block = self.guesses.decode_allocated(fields.number()?, size);
                Event::Carried { vm, stack, block, retained: fields.flag()? }
            }
            kind::BUDGETED_BLOCK => Event::BudgetedBlock {
                vm: vm(fields)?,
                stack: self.stack(fields)?,
                block: Block { size: block_size(fields)?, address: fields.number()? },
                doublings: doublings(fields)?,
                arrival: fields.one_of(&wire::ARRIVALS)?,
            },
            kind::SPENDING => Event::Spending {
                rates: Rates { cpu_hz: fields.number32()?, doublings: doublings(fields)? },
                cost: Cost { nanos: fields.number()?, process_nanos: fields.number()? },
            },
            kind::OUT_OF_MEMORY => Event::OutOfMemory {
                vm: vm(fields)?,
                stack: self.stack(fields)?,
                size: fields.number()?,
            },
            kind::MARKED => Event::Marked { vm: vm(fields)? },
            kind::SWEPT => Event::Swept { vm: vm(fields)? },
            kind::HEAP => Event::Heap { vm: vm(fields)?, bytes: fields.number()? },
            kind::TRACE_ABORTED => Event::TraceAborted {
                vm: vm(fields)?,
                start: self.stack(fields)?,
                stack: self.stack(fields)?,
                reason: self.text(fields)?,
                count: fields.number32()?,
            },
            kind::BARRIER => Event::Barrier {
                vm: vm(fields)?,
                barrier: fields.one_of(&Barrier::ALL)?,
                start: self.stack(fields)?,
                stack: self.stack(fields)?,
                count: fields.number32()?,
            },
            kind::COMPILER => compiler(fields)?,
            kind::WAIT => Event::Wait {
                thread: fields.number32()?,
                vm: vm(fields)?,
                stack: self.stack(fields)?,
                wait: Wait {
                    kind: fields.one_of(&wire::WAITS)?,
                    nanos: fields.number()?,
                    earlier_nanos: fields.number()?,
                    weight: fields.number32()?,
                    is_open: fields.flag()?,
                },
            },
            kind::STALL => Event::Stall {
                thread: fields.number32()?,
                vm: Some(vm(fields)?).filter(|vm| vm.0 != 0),
                stack: self.stack(fields)?,
                stall: Stall {
                    kind: fields.one_of(&wire::STALLS)?,
                    nanos: fields.number()?,
                    cpu_nanos: fields.number()?,
                    is_open: fields.flag()?,
                },
            },
            kind::PAUSE => Event::Pause {
                vm: vm(fields)?,
                stack: self.stack(fields)?,
                pause: Pause {
                    cause: fields.one_of(&wire::PAUSES)?,
                    nanos: fields.number()?,
                    weight: fields.number32()?,
                },
            },
            kind::OBJECTS => Event::Snapshot(Box::new(SnapshotPart::Objects(fields.0.to_vec()))),
            kind::ORIGIN => Event::Snapshot(Box::new(SnapshotPart::Origin {
                object: fields.number32()?,
                stack: self.stack(fields)?,
                bytes: fields.number()?,
            })),
            kind::OBJECTS_END => Event::Snapshot(Box::new(SnapshotPart::End {
                vm: vm(fields)?,
                counted: fields.number()?,
            })),
            kind::HEAP_WATCHED..=kind::NATIVE_FREE => return self.native_event(kind, fields),
            kind::RESIDENT => Event::Resident { bytes: fields.number()? },
            kind::LOOP_WATCHED => Event::LoopWatched,
            kind::GAP => Event::Gap(self.text(fields)?),
            kind::DROPPED => {
                Event::Dropped { samples: fields.number()?, memory_events: fields.number()? }
            }
            kind::USAGE => {
                Event::Usage { process_nanos: fields.number()?, profiler_nanos: fields.number()? }
            }
            kind::COMPLETE => Event::Complete,
            _ => return Ok(None),
        }))
    }

    /// `None` for a heap from a later release.
    fn native_event(&self, kind: u8, fields: &mut Input) -> Result<Option<Event>, Damage> {
        let Some(&heap) = HeapKind::ALL.get(fields.number32()? as usize) else { return Ok(None) };
        Ok(Some(match kind {
            _ if heap == HeapKind::Lua => return Err("a native event is of the Lua heap"),
            kind::HEAP_WATCHED => Event::HeapWatched(heap),
            kind::NATIVE_FREE => Event::NativeFree { heap, id: fields.number()? },
            _ => Event::NativeBlock {
                heap,
                id: fields.number()?,
                size: block_size(fields)?,
                stack: self.stack(fields)?,
                doublings: doublings(fields)?,
                is_carried: fields.flag()?,
            },
        }))
    }

    fn define_function(&mut self, kind: u8, fields: &mut Input) -> Result<Event, Damage> {
        if self.functions == limits::FUNCTIONS {
            return Err("the functions are over the limit of 4,194,304");
        }
        let function = match kind {
            kind::LUA_FUNCTION => Function::Lua {
                name: self.text(fields)?,
                chunk: self.text(fields)?,
                line: fields.number32()?,
                marks: marks(fields)?,
            },
            kind::BUILTIN => {
                Function::Builtin { name: self.text(fields)?, number: fields.number32()? }
            }
            kind::NATIVE_FUNCTION => Function::Native {
                name: self.text(fields)?,
                object: Arc::new(Object {
                    path: self.text(fields)?,
                    build_id: self.text(fields)?,
                    bias: fields.number()?,
                }),
                offset: fields.number()?,
                lua_name: if fields.0.is_empty() { Text::default() } else { self.text(fields)? },
            },
            kind::TRACE => Function::Trace {
                number: fields.number32()?,
                chunk: self.text(fields)?,
                defined_line: fields.number32()?,
                start_line: fields.number32()?,
                lines: match fields.0.is_empty() || fields.flag()? {
                    true => Lines::Known,
                    false if fields.0.is_empty() => Lines::Unknown,
                    // A later version may know more reasons.
                    false => {
                        *Lines::ALL[1..].get(fields.number32()? as usize).unwrap_or(&Lines::Unknown)
                    }
                },
            },
            kind::LABELS => Function::Labels(self.labels(fields)?),
            _ => Function::Marker(match wire::MARKERS.get(fields.number32()? as usize) {
                Some(Marker::Truncated) if !fields.0.is_empty() && fields.flag()? => Marker::Folded,
                marker => *marker.unwrap_or(&Marker::Unknown),
            }),
        };
        self.functions += 1;
        Ok(Event::Function(Box::new(function)))
    }

    fn labels(&self, fields: &mut Input) -> Result<Labels, Damage> {
        let count = fields.number()?;
        if count > MOST_IN_SET as u64 {
            return Err("a set of labels is over the limit of 64");
        }
        (0..count)
            .map(|_| Ok(Label { key: self.text(fields)?, value: self.text(fields)? }))
            .collect()
    }

    fn define_stack(&mut self, fields: &mut Input) -> Result<Event, Damage> {
        let parent = self.stack(fields)?;
        let frame = Frame {
            function: FunctionId(fields.number32()?),
            position: fields.number32()?,
            role: fields.one_of(&wire::ROLES)?,
        };
        if frame.function.0 as usize >= self.functions {
            return Err("a stack names a function that was never defined");
        }
        if self.depths.len() == limits::STACKS {
            return Err("the stacks are over the limit of 16,777,216");
        }
        let parent_depth = parent.0.checked_sub(1).map_or(0, |index| self.depths[index as usize]);
        if parent_depth == limits::DEPTH {
            return Err("a stack is over the limit of 16,384 frames");
        }
        self.depths.push(parent_depth + 1);
        Ok(Event::Stack { parent, frame })
    }

    fn define_text(&mut self, text: &[u8]) -> Result<(), Damage> {
        if text.len() > limits::TEXT_BYTES {
            return Err("a text is over the limit of 1 MiB");
        }
        self.text_bytes += text.len();
        if self.texts.len() == limits::TEXTS || self.text_bytes > limits::TEXT_TABLE_BYTES {
            return Err("the texts are over the limit of 65,536, or of 16 MiB");
        }
        self.texts.push(text.into());
        Ok(())
    }

    fn forget_texts(&mut self) {
        self.texts.clear();
        self.text_bytes = 0;
    }

    fn text(&self, input: &mut Input) -> Result<Text, Damage> {
        let text = self.texts.get(input.number32()? as usize);
        text.cloned().ok_or("an event names a text that was never defined")
    }

    #[inline]
    fn stack(&self, input: &mut Input) -> Result<StackId, Damage> {
        let number = input.number()?;
        if number > self.depths.len() as u64 {
            return Err("an event names a stack that was never defined");
        }
        Ok(StackId(number as u32))
    }
}

fn marks(input: &mut Input) -> Result<Marks, Damage> {
    let mut next = || if input.0.is_empty() { Ok(0) } else { input.number32() };
    Ok(Marks { ordinal: next()?, digest: next()?, shows_digest: false })
}

fn compiler(fields: &mut Input) -> Result<Event, Damage> {
    let (vm, is_earlier) = (vm(fields)?, fields.flag()?);
    let (root_traces, side_traces) = (fields.number()?, fields.number()?);
    let mut counts = Counts { root_traces, side_traces, ..Counts::default() };
    for count in &mut counts.flushes {
        *count = fields.number()?;
    }
    let mut settings = Settings { is_on: fields.flag()?, ..Settings::default() };
    for limit in &mut settings.limits {
        *limit = fields.number32()?;
    }
    Ok(Event::Compiler { vm, is_earlier, status: Box::new((counts, settings)) })
}

fn doublings(input: &mut Input) -> Result<u8, Damage> {
    let times = u8::try_from(input.number()?).ok().filter(|&times| times <= limits::DOUBLINGS);
    times.ok_or("the doublings of an interval are over the limit of 63")
}

fn vm(input: &mut Input) -> Result<VmId, Damage> {
    input.number32().map(VmId)
}

#[inline]
fn block_size(input: &mut Input) -> Result<u64, Damage> {
    let size = input.number()?;
    if size > limits::BLOCK_BYTES {
        return Err("a block is over the limit of 128 TiB");
    }
    Ok(size)
}
