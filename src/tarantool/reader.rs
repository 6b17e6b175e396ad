//! A file of Tarantool's as a `Source`. Offline.

use std::io::Read;
use std::sync::Arc;

use super::bytes::ByteReader;
use super::cpu_stream::{self, Call, SysprofSample, enters_lua};
use super::memory_stream::{Change, MemoryStream, Record};
use super::symbols::{Location, Resolved, Symbols};
use super::wire::{CPU_HEADER, GAPS, INTERPRETER};
use crate::event::{
    Event, Frame, Function, Interval, Marker, Meta, Object, Role, StackId, Text, VmId, VmState,
};
use crate::jit::Lines;
use crate::source::{ReadError, Source};
use crate::stacks::Stacks;

/// A sysprof file does not hold its interval. This is Tarantool's default.
pub const ASSUMED_HZ: u32 = 100;

const VM: VmId = VmId(1);
const BATCH: usize = 1024;
const MOST_REMEMBERED_FRAMES: usize = 1 << 22;
/// Each new stack hashes the names of its frames. For those over this length, that is rationed.
const LONG_NAME_BYTES: usize = 64 << 10;
const MOST_LONG_NAME_BYTES: usize = 4 << 30;

pub struct DumpReader<R> {
    bytes: ByteReader<R>,
    symbols: Symbols,
    meta: Meta,
    /// `None` for a CPU stream.
    memory: Option<MemoryStream>,
    started: bool,
    ended: bool,
    definitions: Definitions,
    /// The frames in the keys of `of_sample`, at most.
    remembered_frames: usize,
    of_location: Resolved<(Location, bool), StackId>,
    of_sample: Resolved<SysprofSample, StackId>,
}

/// A frame before its function has a number.
type Unnumbered = (Function, u32, Role);

impl<R: Read> DumpReader<R> {
    /// Reads as far as the stream's header.
    pub fn new(input: R) -> Result<Self, ReadError> {
        let mut bytes = ByteReader::new(input);
        let symbols = Symbols::parse(&mut bytes)?;
        let (meta, memory) = if bytes.is_at(CPU_HEADER)? {
            cpu_stream::open(&mut bytes)?;
            (Meta { cpu_hz: Some(ASSUMED_HZ), ..Meta::default() }, None)
        } else {
            let stream = MemoryStream::open(&mut bytes)?;
            (Meta { memory: Some(Interval::All), ..Meta::default() }, Some(stream))
        };
        let (started, ended, definitions, remembered_frames, of_location, of_sample) =
            Default::default();
        Ok(Self {
            bytes,
            symbols,
            meta,
            memory,
            started,
            ended,
            definitions,
            remembered_frames,
            of_location,
            of_sample,
        })
    }

    fn memory_event(&mut self, record: Record, events: &mut Vec<Event>) -> Event {
        let Record { location, is_lua, change } = record;
        let stack = self.of_location.get(&self.symbols, &(location, is_lua), || {
            self.definitions.define(location_frames(&self.symbols, location, is_lua), events)
        });
        match change {
            Change::Alloc(block) => Event::Alloc { vm: VM, stack, block },
            Change::Free(block) => Event::Free { vm: VM, stack, block },
            Change::Realloc { old, new } => Event::Realloc { vm: VM, stack, old, new },
        }
    }

    fn sample_event(&mut self, sample: SysprofSample, events: &mut Vec<Event>) -> Event {
        if self.remembered_frames > MOST_REMEMBERED_FRAMES {
            (self.remembered_frames, self.of_sample) = Default::default();
        }
        let stack = self.of_sample.get(&self.symbols, &sample, || {
            let frames = sample_frames(&self.symbols, &sample);
            self.remembered_frames += frames.len() + 1;
            self.definitions.define(frames, events)
        });
        let is_host = sample.state == VmState::CFunction && sample.lua.is_empty();
        let state = if is_host { VmState::Host } else { sample.state };
        let nanos = 1_000_000_000 / u64::from(ASSUMED_HZ);
        Event::Sample { thread: 0, vm: Some(VM), state, stack, nanos }
    }
}

impl<R: Read> Source for DumpReader<R> {
    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn read(&mut self, events: &mut Vec<Event>) -> Result<(), ReadError> {
        let full = events.len() + BATCH;
        if !std::mem::replace(&mut self.started, true) {
            // Tarantool's profilers can only be started from a running VM.
            events.push(Event::VmStarted { vm: VM, version: Text::default(), late: true });
        }
        while !self.ended && events.len() < full {
            let (bytes, symbols) = (&mut self.bytes, &mut self.symbols);
            let event = match self.memory {
                Some(stream) => stream.next(bytes, symbols)?.map(|r| self.memory_event(r, events)),
                None => cpu_stream::next(bytes, symbols)?.map(|s| self.sample_event(s, events)),
            };
            if self.definitions.is_spent() {
                return Err(ReadError::TooLarge("4 GiB of long names in stacks"));
            }
            self.ended = event.is_none();
            events.push(event.unwrap_or(Event::Complete));
        }
        Ok(())
    }
}

#[derive(Default)]
struct Definitions {
    stacks: Stacks,
    long_name_bytes: usize,
}

impl Definitions {
    /// Appends those that are new. Its answer is void once `is_spent`.
    fn define(&mut self, frames: Vec<Unnumbered>, events: &mut Vec<Event>) -> StackId {
        let names = frames.iter().map(|(function, ..)| function.text_bytes());
        self.long_name_bytes += names.filter(|&bytes| bytes > LONG_NAME_BYTES).sum::<usize>();
        if self.is_spent() {
            return StackId::EMPTY;
        }
        let stacks = &mut self.stacks;
        frames.into_iter().fold(StackId::EMPTY, |parent, (function, position, role)| {
            let (functions, nodes) = (stacks.functions().len(), stacks.nodes().len());
            let frame = Frame { function: stacks.intern_function(&function), position, role };
            let stack = stacks.push(parent, frame);
            if stacks.functions().len() > functions {
                events.push(Event::Function(Box::new(function)));
            }
            if stacks.nodes().len() > nodes {
                events.push(Event::Stack { parent, frame });
            }
            stack
        })
    }

    fn is_spent(&self) -> bool {
        self.long_name_bytes > MOST_LONG_NAME_BYTES
    }
}

fn location_frames(symbols: &Symbols, location: Location, is_lua: bool) -> Vec<Unnumbered> {
    let Location { address, line, trace: number } = location;
    if number != 0 {
        // The line that allocated is not known, only the one at which the trace starts.
        let start = symbols.traces.get(&number);
        let start = start.map(|start| (lua(symbols, start.address), 0, Role::Compiled));
        start.into_iter().chain([trace(symbols, number)]).collect()
    } else if address == 0 {
        Vec::new()
    } else if is_lua {
        vec![(lua(symbols, address), narrow(line), Role::Plain)]
    } else {
        vec![native(symbols, address, Role::CFunction)]
    }
}

fn sample_frames(symbols: &Symbols, sample: &SysprofSample) -> Vec<Unnumbered> {
    let marker = |marker| (Function::Marker(marker), 0, Role::Plain);
    let lua_role = if sample.state == VmState::Trace { Role::Compiled } else { Role::Plain };
    let frame = |call| match call {
        Call::Lua { address, .. } => (lua(symbols, address), 0, lua_role),
        Call::CFunction(address) => native(symbols, address, Role::CFunction),
        Call::Builtin(number) => {
            (Function::Builtin { name: Text::default(), number: narrow(number) }, 0, Role::Plain)
        }
        Call::Trace(number) => trace(symbols, number),
        Call::Host(address) => {
            let name = symbols.native_at(address).map_or(&[][..], |(_, name)| name);
            match GAPS.into_iter().find(|gap| gap.text().as_bytes() == name) {
                Some(gap) => marker(gap),
                None if name == INTERPRETER => native(symbols, address, Role::Plain),
                None if name.starts_with(b"lj_") || enters_lua(name) => {
                    native(symbols, address, Role::Plumbing)
                }
                None => native(symbols, address, Role::Plain),
            }
        }
    };
    let leaf = match sample.state {
        VmState::Collector => Some(Marker::Collector),
        VmState::TraceExit => Some(Marker::TraceExit),
        VmState::Recording | VmState::Optimizing | VmState::Assembling => Some(Marker::Compiler),
        // Lua code was running, but the file does not say which.
        VmState::Interpreter => Some(Marker::Unknown),
        _ => None,
    };
    sample.calls(symbols).into_iter().map(frame).chain(leaf.map(marker)).collect()
}

fn chunk_and_line(symbols: &Symbols, address: u64) -> (Text, u32) {
    match symbols.lua.get(&address) {
        Some(symbol) => (symbol.chunk.clone(), narrow(symbol.first_line)),
        None => (format!("={address:#x}").as_bytes().into(), 0),
    }
}

fn lua(symbols: &Symbols, address: u64) -> Function {
    let (chunk, line) = chunk_and_line(symbols, address);
    Function::Lua { name: Text::default(), chunk, line, marks: Default::default() }
}

fn trace(symbols: &Symbols, number: u64) -> Unnumbered {
    let start = symbols.traces.get(&number).copied().unwrap_or_default();
    let (chunk, defined_line) = chunk_and_line(symbols, start.address);
    let (number, start_line) = (narrow(number), narrow(start.line));
    (
        Function::Trace { number, chunk, defined_line, start_line, lines: Lines::Unknown },
        0,
        Role::Plain,
    )
}

/// The file does not say which object a symbol is from.
fn native(symbols: &Symbols, address: u64, role: Role) -> Unnumbered {
    let symbol = symbols.native_at(address).map(|(start, name)| (start, name.clone()));
    let (offset, name) = symbol.unwrap_or((address, Text::default()));
    let object = Arc::new(Object { path: b"C"[..].into(), build_id: Text::default(), bias: 0 });
    (
        Function::Native { name, object, offset, lua_name: Text::default() },
        narrow(address - offset),
        role,
    )
}

/// A number too large to be true is unknown.
fn narrow(number: u64) -> u32 {
    number.try_into().unwrap_or(0)
}
