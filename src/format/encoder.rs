//! Events to bytes. Runs inside the host, on the writer thread; does no I/O of its own.

use crate::event::SnapshotPart;
use rustc_hash::FxHashMap;
use zstd_safe::CCtx;

use super::blocks::Guesses;
use super::wire::{self, Columns, delta, kind, place_in};
use super::{CHUNK_BYTES, MAGIC, VERSION, chunk, limits, meta};
use crate::event::{Block, Event, Function, Interval, Marker, Meta, StackId, Text, VmId};
use crate::jit::Lines;
use crate::labels::MOST_IN_SET;
use crate::latency::{Pause, Stall, Wait};
use crate::leb128::{number_bytes, put_bytes, put_number};

/// A shorter chunk shrinks by little, and would pay for warming the whole compressor.
const LEAST_COMPRESSED: usize = 512;

/// Gathers events, and turns them into a capture one chunk at a time.
pub struct Encoder {
    /// The start of the file, until the first chunk takes it along.
    file_header: Vec<u8>,
    columns: Columns<Vec<u8>>,
    compressor: Option<CCtx<'static>>,
    texts: FxHashMap<Text, u64>,
    text_bytes: usize,
    // These three start again in each chunk.
    guesses: Guesses,
    vm: Option<VmId>,
    clock: u64,
}

impl Encoder {
    pub fn new(meta: &Meta) -> Self {
        let mut file_header = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
        chunk::write(&mut file_header, chunk::META, &[&meta::encode(meta)], None);
        let mut columns = Columns::<Vec<u8>>::default();
        // Pages that are never written cost nothing, whereas growing would copy.
        // Samples seldom fill a page of a column, and the mappings would be most of their cost.
        if meta.memory == Some(Interval::All) {
            columns.each_mut().into_iter().for_each(|column| column.reserve_exact(CHUNK_BYTES / 2));
        }
        Self {
            file_header,
            columns,
            compressor: CCtx::try_create(),
            texts: FxHashMap::default(),
            text_bytes: 0,
            guesses: Guesses::default(),
            vm: None,
            clock: 0,
        }
    }

    /// Allocates only to remember a new text, or when a column is longer than ever before.
    #[inline(always)]
    pub fn push(&mut self, event: &Event) {
        match *event {
            Event::Alloc { vm, stack, block } => {
                self.begin_memory_event(kind::ALLOC, vm, stack);
                self.put_allocated(block);
            }
            Event::Free { vm, stack, block } => {
                self.begin_memory_event(kind::FREE, vm, stack);
                self.put_freed(block);
            }
            Event::Realloc { vm, stack, old, new } => {
                self.begin_memory_event(kind::REALLOC, vm, stack);
                self.put_freed(old);
                self.put_allocated(new);
            }
            _ => self.push_record(event),
        }
    }

    /// The uncompressed bytes not yet sealed. Seal when they reach `CHUNK_BYTES`: readers refuse
    /// a chunk over `limits::CHUNK_BYTES`.
    #[inline]
    pub fn pending(&self) -> usize {
        self.columns.each().iter().map(|column| column.len()).sum()
    }

    /// Appends the file's header the first time, and then a chunk, if any event is pending.
    pub fn seal(&mut self, out: &mut Vec<u8>) {
        out.extend_from_slice(&std::mem::take(&mut self.file_header));
        if self.pending() == 0 {
            return;
        }
        let columns = self.columns.each().map(Vec::as_slice);
        let mut lengths = Vec::new();
        put_number(&mut lengths, columns.len() as u64);
        columns.iter().for_each(|column| put_number(&mut lengths, column.len() as u64));
        let parts = [&[lengths.as_slice()][..], &columns].concat();
        let is_worth_it = columns.iter().map(|it| it.len()).sum::<usize>() >= LEAST_COMPRESSED;
        chunk::write(out, chunk::EVENTS, &parts, self.compressor.as_mut().filter(|_| is_worth_it));

        self.columns.each_mut().into_iter().for_each(Vec::clear);
        (self.guesses, self.vm, self.clock) = Default::default();
    }

    #[inline(always)]
    fn begin_memory_event(&mut self, kind: u8, vm: VmId, stack: StackId) {
        if self.vm != Some(vm) {
            self.vm = Some(vm);
            self.record(kind::SWITCH_VM, &[vm.0.into()]);
        }
        self.columns.kinds.push(kind);
        put_number(&mut self.columns.stacks, stack.0.into());
    }

    #[inline(always)]
    fn put_allocated(&mut self, block: Block) {
        put_number(&mut self.columns.sizes, block.size);
        put_number(&mut self.columns.allocated, self.guesses.encode_allocated(block));
    }

    #[inline(always)]
    fn put_freed(&mut self, block: Block) {
        put_number(&mut self.columns.sizes, block.size);
        put_number(&mut self.columns.freed, self.guesses.encode_freed(block));
    }

    #[inline(never)]
    fn push_record(&mut self, event: &Event) {
        match *event {
            // `push` takes these itself.
            Event::Alloc { .. } | Event::Free { .. } | Event::Realloc { .. } => {}
            Event::Function(ref function) => self.push_function(function),
            Event::Stack { parent, frame } => {
                let role = place_in(&wire::ROLES, &frame.role);
                let fields =
                    [parent.0.into(), frame.function.0.into(), frame.position.into(), role];
                self.record(kind::STACK, &fields);
            }
            Event::Renumber => {
                self.record(kind::RENUMBER, &[]);
                self.forget_texts();
            }
            Event::Clock { nanos } => {
                self.record(kind::CLOCK, &[delta(self.clock, nanos)]);
                self.clock = nanos;
            }
            Event::Thread { id, ref name, timer } => {
                let [name] = self.number_texts([name]);
                self.record(kind::THREAD, &[id.into(), name, place_in(&wire::TIMERS, &timer)]);
            }
            Event::Unsampled { thread, ref name, nanos } => {
                let [name] = self.number_texts([name]);
                self.record(kind::UNSAMPLED, &[thread.into(), name, nanos]);
            }
            Event::VmStarted { vm, ref version, late } => {
                let [version] = self.number_texts([version]);
                self.record(kind::VM_STARTED, &[vm.0.into(), version, late.into()]);
            }
            Event::Continued { vm } => self.record(kind::CONTINUED, &[vm.0.into()]),
            Event::ChunkLoaded(ref load) => {
                let texts = self.number_texts([&load.chunk, &load.directory]);
                self.record(kind::CHUNK_LOADED, &texts);
            }
            Event::VmClosed { vm } => self.record(kind::VM_CLOSED, &[vm.0.into()]),
            Event::Sample { thread, vm, state, stack, nanos } => {
                let vm = vm.map_or(0, |vm| vm.0.into());
                self.record(
                    kind::SAMPLE,
                    &[thread.into(), vm, state as u64, stack.0.into(), nanos],
                );
            }
            Event::Carried { vm, stack, block, retained } => {
                let address = self.guesses.encode_allocated(block);
                let fields = [vm.0.into(), stack.0.into(), block.size, address, retained.into()];
                self.record(kind::CARRIED, &fields);
            }
            // Its address moves no guess, since an older reader skips it.
            Event::BudgetedBlock {
                vm,
                stack,
                block: Block { address, size },
                doublings,
                arrival,
            } => {
                let (doublings, arrival) = (doublings.into(), place_in(&wire::ARRIVALS, &arrival));
                let fields = [vm.0.into(), stack.0.into(), size, address, doublings, arrival];
                self.record(kind::BUDGETED_BLOCK, &fields);
            }
            Event::Spending { rates, cost } => {
                let (hz, doublings) = (rates.cpu_hz.into(), rates.doublings.into());
                self.record(kind::SPENDING, &[hz, doublings, cost.nanos, cost.process_nanos]);
            }
            Event::OutOfMemory { vm, stack, size } => {
                self.record(kind::OUT_OF_MEMORY, &[vm.0.into(), stack.0.into(), size]);
            }
            Event::Marked { vm } => self.record(kind::MARKED, &[vm.0.into()]),
            Event::Swept { vm } => self.record(kind::SWEPT, &[vm.0.into()]),
            Event::Heap { vm, bytes } => self.record(kind::HEAP, &[vm.0.into(), bytes]),
            Event::TraceAborted { vm, start, stack, ref reason, count } => {
                let [reason] = self.number_texts([reason]);
                let fields = [vm.0.into(), start.0.into(), stack.0.into(), reason, count.into()];
                self.record(kind::TRACE_ABORTED, &fields);
            }
            Event::Barrier { vm, barrier, start, stack, count } => {
                let fields =
                    [vm.0.into(), barrier as u64, start.0.into(), stack.0.into(), count.into()];
                self.record(kind::BARRIER, &fields);
            }
            Event::Compiler { vm, is_earlier, ref status } => {
                let (counts, settings) = **status;
                let head = [vm.0.into(), is_earlier.into(), counts.root_traces, counts.side_traces];
                let (is_on, limits) = ([settings.is_on.into()], settings.limits.map(u64::from));
                let fields = [&head[..], &counts.flushes, &is_on, &limits].concat();
                self.record(kind::COMPILER, &fields);
            }
            Event::Wait { thread, vm, stack, wait } => {
                let Wait { kind, nanos, earlier_nanos, weight, is_open } = wait;
                let head =
                    [thread.into(), vm.0.into(), stack.0.into(), place_in(&wire::WAITS, &kind)];
                let rest = [nanos, earlier_nanos, weight.into(), is_open.into()];
                self.record(kind::WAIT, [head, rest].as_flattened());
            }
            Event::Stall {
                thread,
                vm,
                stack,
                stall: Stall { kind, nanos, cpu_nanos, is_open },
            } => {
                let (vm, kind) = (vm.map_or(0, |vm| vm.0.into()), place_in(&wire::STALLS, &kind));
                let fields =
                    [thread.into(), vm, stack.0.into(), kind, nanos, cpu_nanos, is_open.into()];
                self.record(kind::STALL, &fields);
            }
            Event::Pause { vm, stack, pause: Pause { cause, nanos, weight } } => {
                let cause = place_in(&wire::PAUSES, &cause);
                self.record(
                    kind::PAUSE,
                    &[vm.0.into(), stack.0.into(), cause, nanos, weight.into()],
                );
            }
            Event::Snapshot(ref part) => match **part {
                SnapshotPart::Objects(ref bytes) => {
                    self.columns.kinds.push(kind::OBJECTS);
                    put_bytes(&mut self.columns.records, bytes);
                }
                SnapshotPart::Origin { object, stack, bytes } => {
                    self.record(kind::ORIGIN, &[object.into(), stack.0.into(), bytes])
                }
                SnapshotPart::End { vm, counted } => {
                    self.record(kind::OBJECTS_END, &[vm.0.into(), counted])
                }
            },
            Event::HeapWatched(heap) => self.record(kind::HEAP_WATCHED, &[heap as u64]),
            Event::NativeBlock { heap, id, size, stack, doublings, is_carried } => {
                let fields =
                    [heap as u64, id, size, stack.0.into(), doublings.into(), is_carried.into()];
                self.record(kind::NATIVE_BLOCK, &fields);
            }
            Event::NativeFree { heap, id } => self.record(kind::NATIVE_FREE, &[heap as u64, id]),
            Event::Resident { bytes } => self.record(kind::RESIDENT, &[bytes]),
            Event::LoopWatched => self.record(kind::LOOP_WATCHED, &[]),
            Event::Gap(ref text) => {
                let text = self.number_texts([text]);
                self.record(kind::GAP, &text);
            }
            Event::Dropped { samples, memory_events } => {
                self.record(kind::DROPPED, &[samples, memory_events]);
            }
            Event::Usage { process_nanos, profiler_nanos } => {
                self.record(kind::USAGE, &[process_nanos, profiler_nanos]);
            }
            Event::Complete => self.record(kind::COMPLETE, &[]),
        }
    }

    fn push_function(&mut self, function: &Function) {
        match *function {
            Function::Lua { ref name, ref chunk, line, marks } => {
                let [name, chunk] = self.number_texts([name, chunk]);
                let fields = [name, chunk, line.into(), marks.ordinal.into(), marks.digest.into()];
                self.record(kind::LUA_FUNCTION, &fields);
            }
            Function::Builtin { ref name, number } => {
                let [name] = self.number_texts([name]);
                self.record(kind::BUILTIN, &[name, number.into()]);
            }
            Function::Native { ref name, ref object, offset, ref lua_name } => {
                let [name, path, id, lua_name] =
                    self.number_texts([name, &object.path, &object.build_id, lua_name]);
                self.record(
                    kind::NATIVE_FUNCTION,
                    &[name, path, id, object.bias, offset, lua_name],
                );
            }
            Function::Trace { number, ref chunk, defined_line, start_line, lines } => {
                let [chunk] = self.number_texts([chunk]);
                let fields = [
                    number.into(),
                    chunk,
                    defined_line.into(),
                    start_line.into(),
                    (lines == Lines::Known).into(),
                    (lines as u64).saturating_sub(1),
                ];
                self.record(kind::TRACE, &fields);
            }
            Function::Labels(ref labels) => {
                let labels = &labels[..labels.len().min(MOST_IN_SET)];
                self.make_room_for_texts(2 * labels.len(), function.text_bytes());
                let mut fields = vec![labels.len() as u64];
                let texts = labels.iter().flat_map(|label| [&label.key, &label.value]);
                fields.extend(texts.map(|text| self.number_text(text)));
                self.record(kind::LABELS, &fields);
            }
            Function::Group(_) | Function::Holder { .. } => {
                self.push_function(&Function::Marker(Marker::Unknown))
            }
            Function::Marker(Marker::Folded) => {
                self.record(kind::MARKER, &[place_in(&wire::MARKERS, &Marker::Truncated), 1]);
            }
            Function::Marker(marker) => {
                self.record(kind::MARKER, &[place_in(&wire::MARKERS, &marker)]);
            }
        }
    }

    #[inline(never)]
    fn record(&mut self, kind: u8, fields: &[u64]) {
        self.columns.kinds.push(kind);
        let records = &mut self.columns.records;
        put_number(records, fields.iter().map(|&field| number_bytes(field)).sum());
        fields.iter().for_each(|&field| put_number(records, field));
    }

    /// Takes all the texts of one event, so that the table never starts again between two of them.
    fn number_texts<const N: usize>(&mut self, texts: [&Text; N]) -> [u64; N] {
        self.make_room_for_texts(N, N * limits::TEXT_BYTES);
        texts.map(|text| self.number_text(text))
    }

    fn make_room_for_texts(&mut self, count: usize, bytes: usize) {
        if self.texts.len() + count > limits::TEXTS
            || self.text_bytes + bytes > limits::TEXT_TABLE_BYTES
        {
            self.record(kind::FORGET_TEXTS, &[]);
            self.forget_texts();
        }
    }

    fn number_text(&mut self, text: &Text) -> u64 {
        let kept = &text[..text.len().min(limits::TEXT_BYTES)];
        if let Some(&number) = self.texts.get(kept) {
            return number;
        }
        self.columns.kinds.push(kind::TEXT);
        put_bytes(&mut self.columns.records, kept);
        let number = self.texts.len() as u64;
        self.texts
            .insert(if kept.len() == text.len() { text.clone() } else { kept.into() }, number);
        self.text_bytes += kept.len();
        number
    }

    fn forget_texts(&mut self) {
        self.texts.clear();
        self.text_bytes = 0;
    }
}
