//! The samples of a sysprof stream, one at a time, and their two stacks made into one.

use std::io::Read;

use super::bytes::ByteReader;
use super::symbols::Symbols;
use super::wire::{CPU_HEADER, END, INTERPRETER, SymbolKind, cpu, has_lua_stack};
use crate::event::VmState;
use crate::source::ReadError;

/// LuaJIT's own limit on a Lua stack is lower.
const FRAMES: usize = 1 << 16;

/// Each goes through the rest of a host stack, so a deep sample could take quadratic time.
const FAILED_SEARCHES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Call {
    /// `line` is the function's first, or 0.
    Lua {
        address: u64,
        line: u32,
    },
    CFunction(u64),
    Builtin(u64),
    Trace(u64),
    Host(u64),
}

/// Both stacks are root first.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SysprofSample {
    pub state: VmState,
    pub lua: Vec<Call>,
    host: Vec<u64>,
}

pub fn open(reader: &mut ByteReader<impl Read>) -> Result<(), ReadError> {
    reader.header(CPU_HEADER, "CPU stream", &[2]).map(drop)
}

/// `None` at the stream's end. New symbols on the way go to `symbols`.
pub fn next(
    reader: &mut ByteReader<impl Read>,
    symbols: &mut Symbols,
) -> Result<Option<SysprofSample>, ReadError> {
    let state = loop {
        let byte = reader.begin_record()?;
        match SymbolKind::of_event(cpu::SYMBOLS, byte) {
            Some(kind) => symbols.read_entry(reader, kind)?,
            None if byte <= VmState::Trace as u8 => break VmState::ALL[usize::from(byte)],
            None if byte >= END => return reader.end_stream().map(|()| None),
            None => return Err(reader.damaged("a CPU event is of no known kind")),
        }
    };
    let mut sample = SysprofSample { state, lua: Vec::new(), host: Vec::new() };
    if state == VmState::Trace {
        let (number, start) = (reader.number()?, read_lua_call(reader)?);
        if number != 0 {
            sample.lua = vec![start, Call::Trace(number)];
        }
        return Ok(Some(sample));
    }
    if has_lua_stack(state) {
        sample.lua = read_stack(reader, |reader| match reader.octet()? {
            cpu::LUA_FRAME => read_lua_call(reader).map(Some),
            cpu::NATIVE_FRAME => Ok(Some(Call::CFunction(reader.number()?))),
            cpu::BUILTIN_FRAME => Ok(Some(Call::Builtin(reader.number()?))),
            END => Ok(None),
            _ => Err(reader.damaged("a Lua frame is of no known kind")),
        })?;
    }
    sample.host = read_stack(reader, |reader| Ok(Some(reader.number()?).filter(|&at| at != 0)))?;
    Ok(Some(sample))
}

fn read_lua_call(reader: &mut ByteReader<impl Read>) -> Result<Call, ReadError> {
    Ok(Call::Lua { address: reader.number()?, line: reader.number()?.try_into().unwrap_or(0) })
}

fn read_stack<R: Read, T>(
    reader: &mut ByteReader<R>,
    read_frame: impl Fn(&mut ByteReader<R>) -> Result<Option<T>, ReadError>,
) -> Result<Vec<T>, ReadError> {
    let mut frames = Vec::new();
    while let Some(frame) = read_frame(reader)? {
        if frames.len() == FRAMES {
            return Err(reader.damaged("a stack has no end"));
        }
        frames.push(frame);
    }
    frames.reverse();
    Ok(frames)
}

/// Whether C enters the VM through the function of this name.
pub fn enters_lua(name: &[u8]) -> bool {
    matches!(name, b"lua_call" | b"lua_pcall" | b"lua_cpcall" | b"lua_resume" | INTERPRETER)
}

impl SysprofSample {
    /// Every frame of both stacks, root first. The file does not say how they interleave. A C
    /// function that is on both ties them together, and the Lua frames between two such go where
    /// the host last entered the VM.
    pub fn calls(&self, symbols: &Symbols) -> Vec<Call> {
        let start = |address| symbols.native_at(address).map_or(address, |(start, _)| start);
        let starts: Vec<_> = self.host.iter().map(|&address| start(address)).collect();
        let mut calls = Vec::new();
        let (mut lua_done, mut host_done) = (0, 0);
        let mut searches_left = FAILED_SEARCHES;
        for (index, &call) in self.lua.iter().enumerate() {
            let Call::CFunction(address) = call else { continue };
            // One with no symbol of its own could match any of its neighbours.
            if searches_left == 0 || start(address) != address {
                continue;
            }
            let Some(distance) = starts[host_done..].iter().position(|&at| at == address) else {
                searches_left -= 1;
                continue;
            };
            let host = &self.host[host_done..host_done + distance];
            self.interleave(&mut calls, host, &self.lua[lua_done..index], symbols);
            calls.push(call);
            (lua_done, host_done) = (index + 1, host_done + distance + 1);
        }
        self.interleave(&mut calls, &self.host[host_done..], &self.lua[lua_done..], symbols);
        calls
    }

    fn interleave(&self, calls: &mut Vec<Call>, host: &[u64], lua: &[Call], symbols: &Symbols) {
        let name = |address| symbols.native_at(address).map_or(&[][..], |(_, name)| name);
        let place = match host.iter().rposition(|&address| enters_lua(name(address))) {
            Some(entry) => entry + 1,
            // Leaf mode has only the top frame.
            None if self.host.len() == 1 => 0,
            // Tarantool's unwinder often loses the top of a stack, and the way in with it.
            None => host.iter().position(|&at| name(at).starts_with(b"lj_")).unwrap_or(host.len()),
        };
        let (below, above) = host.split_at(place);
        // Our own stand-in gives way to the frames that it stands for.
        let shown = below.iter().filter(|&&address| lua.is_empty() || name(address) != INTERPRETER);
        calls.extend(shown.copied().map(Call::Host));
        calls.extend(lua);
        calls.extend(above.iter().copied().map(Call::Host));
    }
}
