//! CPU samples to a sysprof file, version 2.

use super::stream::Stream;
use crate::event::{Event, Frame, Function, Role, StackId, Text, VmState};
use crate::format::limits::DEPTH;
use crate::leb128::put_number;
use crate::tarantool::wire::{
    CPU_HEADER, END, GAPS, INTERPRETER, cpu, has_lua_stack, state_number,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SysprofMode {
    /// The top frame of the Lua stack, and that of the host's.
    Leaf,
    Callgraph,
}

/// Writes one record for each `Event::Sample`, whatever time it stands for.
pub struct SysprofEncoder {
    stream: Stream,
    mode: SysprofMode,
    /// The first is `StackId(1)`.
    nodes: Vec<(StackId, Frame)>,
    interpreter: Text,
    host_stack: Option<StackId>,
    // A record is put together apart, because its symbols have to come before it.
    frames: Vec<Frame>,
    record: Vec<u8>,
}

impl SysprofEncoder {
    pub fn new(mode: SysprofMode) -> Self {
        Self {
            stream: Stream::new(CPU_HEADER, cpu::SYMBOLS),
            mode,
            nodes: Vec::new(),
            interpreter: INTERPRETER.into(),
            host_stack: None,
            frames: Vec::new(),
            record: Vec::new(),
        }
    }

    /// Ignores what the format cannot hold, `Event::Dropped` included.
    pub fn push(&mut self, event: &Event) {
        match *event {
            Event::Sample { state, stack, .. } => self.sample(state, stack),
            Event::Function(ref function) => self.stream.define(function),
            Event::Stack { parent, frame } => self.nodes.push((parent, frame)),
            Event::Renumber => {
                self.stream.renumber();
                self.nodes.clear();
                self.host_stack = None;
            }
            _ => {}
        }
    }

    /// The samples that follow take their host stacks from `stack`, or with `None` from their own.
    pub fn set_host_stack(&mut self, stack: Option<StackId>) {
        self.host_stack = stack;
    }

    /// The bytes not yet sealed. There is no limit to them but the caller's memory.
    pub fn pending(&self) -> usize {
        self.stream.bytes.len()
    }

    /// Appends the file's headers the first time, and then whatever is pending.
    pub fn seal(&mut self, out: &mut Vec<u8>) {
        self.stream.seal(out);
    }

    /// Seals, and ends the file. Nothing is appended after it.
    pub fn finish(&mut self, out: &mut Vec<u8>) {
        self.stream.finish(out);
    }

    fn list(&self, mut stack: StackId, frames: &mut Vec<Frame>) {
        let leaf_first = std::iter::from_fn(|| {
            let &(parent, frame) = self.nodes.get((stack.0 as usize).checked_sub(1)?)?;
            stack = parent;
            Some(frame)
        });
        frames.clear();
        let is_labels =
            |it: &Frame| matches!(self.stream.function(it.function), Some(Function::Labels(_)));
        frames.extend(leaf_first.skip_while(is_labels).take(DEPTH.into()));
    }

    fn sample(&mut self, state: VmState, stack: StackId) {
        let mut frames = std::mem::take(&mut self.frames);
        self.list(stack, &mut frames);

        self.record.clear();
        self.record.push(state_number(state));
        if state == VmState::Trace {
            self.put_trace(&frames);
        } else {
            if has_lua_stack(state) {
                self.put_lua_stack(&frames);
            }
            if let Some(stack) = self.host_stack {
                self.list(stack, &mut frames);
            }
            self.put_host_stack(&frames);
        }
        self.stream.bytes.extend_from_slice(&self.record);
        self.frames = frames;
    }

    /// A trace that is not known is all zeros, which readers show as INTERNAL.
    fn put_trace(&mut self, frames: &[Frame]) {
        let trace = frames.iter().find_map(|frame| match self.stream.function(frame.function) {
            Some(&Function::Trace { defined_line, .. }) => Some((frame.function, defined_line)),
            _ => None,
        });
        let fields = trace.map_or([0; 3], |(id, line)| {
            [self.stream.trace_number(id), self.stream.address(id), line.into()]
        });
        fields.into_iter().for_each(|field| put_number(&mut self.record, field));
    }

    fn put_lua_stack(&mut self, frames: &[Frame]) {
        for &Frame { function: id, role, .. } in frames {
            let (kind, key, line) = match self.stream.function(id) {
                Some(&Function::Lua { line, .. }) => {
                    (cpu::LUA_FRAME, self.stream.address(id), Some(line))
                }
                Some(Function::Builtin { number: 0, .. }) => {
                    (cpu::LUA_FRAME, self.stream.address(id), Some(0))
                }
                Some(&Function::Builtin { number, .. }) => {
                    (cpu::BUILTIN_FRAME, number.into(), None)
                }
                Some(Function::Native { .. }) if role == Role::CFunction => {
                    (cpu::NATIVE_FRAME, self.stream.address(id), None)
                }
                _ => continue,
            };
            self.record.push(kind);
            put_number(&mut self.record, key);
            line.into_iter().for_each(|line| put_number(&mut self.record, line.into()));
            if self.mode == SysprofMode::Leaf {
                break;
            }
        }
        self.record.push(END);
    }

    fn put_host_stack(&mut self, frames: &[Frame]) {
        let mut was_lua = false;
        for frame in frames {
            let function = self.stream.function(frame.function);
            let is_lua = matches!(function, Some(Function::Lua { .. } | Function::Builtin { .. }));
            let address = match function {
                // Its start, since a return address can lie just past its end.
                Some(Function::Native { .. }) => self.stream.address(frame.function),
                Some(&Function::Marker(marker)) if GAPS.contains(&marker) => {
                    self.stream.address_of_name(marker.text().as_bytes().into())
                }
                _ if is_lua && !was_lua => self.stream.address_of_name(self.interpreter.clone()),
                _ => continue,
            };
            was_lua = is_lua;
            put_number(&mut self.record, address);
            if self.mode == SysprofMode::Leaf {
                break;
            }
        }
        self.record.push(0);
    }
}
