//! Memory events to a memprof file, version 3.

use rustc_hash::FxHashSet;

use super::stream::Stream;
use crate::event::{Block, Event, Frame, Function, FunctionId, Role, StackId, Text};
use crate::leb128::put_number;
use crate::tarantool::wire::{MEMORY_HEADER, memory};

/// Whom Tarantool charges for what a stack allocates.
#[derive(Clone, Copy, Default)]
enum Charge {
    #[default]
    Internal,
    Line(FunctionId, u32),
    Native(FunctionId),
    Trace(FunctionId),
}

#[derive(Clone, Copy, Default)]
struct Leaf {
    charge: Charge,
    /// Lua code is running, so a builtin called from here has the same charge.
    is_lua: bool,
}

/// Takes every event of a recording made under `Interval::All`.
pub struct MemprofEncoder {
    stream: Stream,
    /// By stack number.
    leaves: Vec<Leaf>,
    /// Main chunks seen with a line. Nothing else tells them from stripped code.
    chunks_with_lines: FxHashSet<Text>,
}

impl Default for MemprofEncoder {
    fn default() -> Self {
        Self::new()
    }
}

impl MemprofEncoder {
    pub fn new() -> Self {
        Self {
            stream: Stream::new(MEMORY_HEADER, memory::SYMBOLS),
            leaves: vec![Leaf::default()],
            chunks_with_lines: FxHashSet::default(),
        }
    }

    /// Ignores what the format cannot hold, `Event::Dropped` included.
    #[inline(always)]
    pub fn push(&mut self, event: &Event) {
        match *event {
            Event::Alloc { stack, block, .. } => self.record(memory::ALLOC, stack, [block]),
            Event::Free { stack, block, .. } => self.record(memory::FREE, stack, [block]),
            Event::Realloc { stack, old, new, .. } => {
                self.record(memory::REALLOC, stack, [old, new]);
            }
            Event::Function(ref function) => self.stream.define(function),
            Event::Stack { parent, frame } => {
                let leaf = self.call(self.leaf(parent), frame);
                self.leaves.push(leaf);
            }
            Event::Renumber => {
                self.stream.renumber();
                self.leaves.truncate(1);
                self.chunks_with_lines.clear();
            }
            _ => {}
        }
    }

    /// The bytes not yet sealed. There is no limit to them but the caller's memory.
    #[inline]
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

    #[inline]
    fn leaf(&self, stack: StackId) -> Leaf {
        self.leaves.get(stack.0 as usize).copied().unwrap_or_default()
    }

    fn call(&mut self, caller: Leaf, frame: Frame) -> Leaf {
        let Frame { function: id, position, role } = frame;
        let lua = |charge| Leaf { charge, is_lua: true };
        let native = Leaf { charge: Charge::Native(id), is_lua: false };
        match self.stream.function(id) {
            Some(Function::Lua { chunk, line, .. }) => {
                if *line == 0 && position != 0 {
                    self.chunks_with_lines.insert(chunk.clone());
                }
                let line_is_lost =
                    position == 0 && (*line != 0 || self.chunks_with_lines.contains(chunk));
                lua(if line_is_lost { Charge::Internal } else { Charge::Line(id, position) })
            }
            Some(Function::Trace { .. }) => lua(Charge::Trace(id)),
            Some(Function::Builtin { number: 0, .. }) => lua(Charge::Line(id, 0)),
            Some(Function::Builtin { .. }) if caller.is_lua => Leaf { is_lua: false, ..caller },
            Some(Function::Builtin { .. }) => native,
            Some(Function::Native { .. }) if role == Role::CFunction => native,
            Some(
                Function::Native { .. }
                | Function::Labels(_)
                | Function::Group(_)
                | Function::Holder { .. },
            ) => caller,
            Some(Function::Marker(_)) | None => Leaf::default(),
        }
    }

    #[inline(always)]
    fn record<const BLOCKS: usize>(&mut self, kind: u8, stack: StackId, blocks: [Block; BLOCKS]) {
        let charge = self.leaf(stack).charge;
        let stream = &mut self.stream;
        let (source, key) = match charge {
            Charge::Internal => (memory::INTERNAL, None),
            Charge::Line(id, _) => (memory::LUA, Some(stream.address(id))),
            Charge::Native(id) => (memory::NATIVE, Some(stream.address(id))),
            Charge::Trace(id) => (memory::TRACE, Some(stream.trace_number(id))),
        };
        stream.bytes.push(kind | source);
        if let Some(key) = key {
            put_number(&mut stream.bytes, key);
        }
        if let Charge::Line(_, line) = charge {
            put_number(&mut stream.bytes, line.into());
        }
        for block in blocks {
            put_number(&mut stream.bytes, block.address);
            put_number(&mut stream.bytes, block.size);
        }
    }
}
