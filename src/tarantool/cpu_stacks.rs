//! CPU samples counted by stack, with frames worded as Tarantool words them.

use std::collections::BTreeMap;
use std::io::Read;

use rustc_hash::FxHashMap;

use super::bytes::ByteReader;
use super::cpu_stream::{self, Call, SysprofSample};
use super::symbols::{Location, Resolved, Symbols, describe_c, describe_trace};
use crate::event::{Event, Frame, Function, StackId};
use crate::source::ReadError;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuStacks {
    /// By the stack's frames from the root, each followed by `;`.
    pub counts: BTreeMap<Vec<u8>, u64>,
}

impl CpuStacks {
    /// Counts as much as can be read, and gives the error that stopped it, if any.
    pub fn parse(
        reader: &mut ByteReader<impl Read>,
        symbols: &mut Symbols,
    ) -> (Self, Option<ReadError>) {
        let (mut numbers, mut counts) = (FxHashMap::default(), Vec::new());
        let mut current = Resolved::<SysprofSample, usize>::default();
        let outcome = cpu_stream::open(reader).and_then(|()| {
            while let Some(sample) = cpu_stream::next(reader, symbols)? {
                let number = current.get(symbols, &sample, || {
                    let calls = sample.calls(symbols);
                    let stack = fold(calls.into_iter().map(|call| describe(call, symbols)));
                    *numbers.entry(stack).or_insert_with(|| {
                        counts.push(0);
                        counts.len() - 1
                    })
                });
                counts[number] += 1;
            }
            Ok(())
        });
        let counts = numbers.into_iter().map(|(stack, number)| (stack, counts[number])).collect();
        (Self { counts }, outcome.err())
    }
}

fn describe(call: Call, symbols: &Symbols) -> Vec<u8> {
    match call {
        Call::Lua { address, line } if symbols.lua.contains_key(&address) => {
            symbols.describe(Location::at(address, line.into()))
        }
        Call::Lua { address, line } => format!("LFUNC {address:#x}:{line}").into(),
        Call::CFunction(address) | Call::Host(address) => symbols.describe_native(address),
        Call::Builtin(number) => format!("builtin#{number}").into(),
        Call::Trace(number) => symbols.describe(Location::of_trace(number)),
    }
}

fn fold(frames: impl Iterator<Item = Vec<u8>>) -> Vec<u8> {
    let mut stack = Vec::new();
    for frame in frames {
        stack.extend(frame.split(|&byte| byte == b';').collect::<Vec<_>>().join(&br"\x3b"[..]));
        stack.push(b';');
    }
    if stack.is_empty() { b"INTERNAL;".into() } else { stack }
}

/// Counts the samples of a `Source`, keeping the frames and names that a sysprof file would lose.
#[derive(Default)]
pub struct EventFolder {
    stacks: CpuStacks,
    aliases: Symbols,
    /// `None` for labels, which Tarantool's stacks do not have.
    functions: Vec<Option<Vec<u8>>>,
    nodes: Vec<(StackId, Frame)>,
    counts: FxHashMap<StackId, u64>,
}

impl EventFolder {
    /// # Panics
    ///
    /// If the event names a function or a stack that was not defined. No `Source` gives one.
    pub fn push(&mut self, event: &Event) {
        match *event {
            Event::Sample { stack, .. } => *self.counts.entry(stack).or_default() += 1,
            Event::Function(ref function) => {
                let text = self.describe(function);
                self.functions.push(text);
            }
            Event::Stack { parent, frame } => self.nodes.push((parent, frame)),
            Event::Renumber => self.end_numbering(),
            _ => {}
        }
    }

    pub fn finish(mut self) -> CpuStacks {
        self.end_numbering();
        self.stacks
    }

    fn end_numbering(&mut self) {
        for (mut stack, count) in std::mem::take(&mut self.counts) {
            let mut frames = Vec::new();
            while stack != StackId::EMPTY {
                let (parent, frame) = self.nodes[stack.0 as usize - 1];
                frames.extend(self.functions[frame.function.0 as usize].clone());
                stack = parent;
            }
            *self.stacks.counts.entry(fold(frames.into_iter().rev())).or_default() += count;
        }
        self.functions.clear();
        self.nodes.clear();
    }

    fn describe(&mut self, function: &Function) -> Option<Vec<u8>> {
        let mut line_of = |chunk, line: &u32| {
            self.aliases.add_alias(chunk);
            self.aliases.describe_line(chunk, (*line).into())
        };
        Some(match function {
            Function::Lua { chunk, line, .. } => line_of(chunk, line),
            Function::Trace { number, chunk, start_line, .. } => {
                describe_trace((*number).into(), Some(line_of(chunk, start_line)))
            }
            Function::Builtin { name, number } if name.is_empty() => {
                format!("builtin#{number}").into()
            }
            Function::Builtin { name, .. } => name.to_vec(),
            Function::Native { name, object, offset, .. } => {
                describe_c(object.bias.wrapping_add(*offset), name)
            }
            Function::Marker(marker) => marker.text().into(),
            Function::Labels(_) | Function::Group(_) | Function::Holder { .. } => return None,
        })
    }
}
