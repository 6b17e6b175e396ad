//! The names that source code gives its functions, noted when it is loaded: by the time that a
//! function runs, the chunk that defined it may have been collected.
//!
//! Only [`Definitions::name`] is fit for a signal handler.

use rustc_hash::FxHashMap;

use super::heap::Heap;
use super::layout::kind;
use super::proto::Proto;
use super::{Memory, bytecode, names};

/// The size below which stale entries are not worth a search.
const FIRST_PRUNING: usize = 8192;

/// Keyed by prototype. Every load overwrites the entries at its prototypes' addresses, so no
/// function inherits the name of one that was collected.
#[derive(Debug, Default)]
pub struct Definitions {
    names: FxHashMap<u64, Definition>,
    kept_by_last_pruning: usize,
}

#[derive(Debug)]
struct Definition {
    name: Box<[u8]>,
    shape: Shape,
}

/// Enough of a prototype to tell that its memory now holds something else.
type Shape = (u64, u32, u32);

fn shape<M: Memory>(proto: Proto<M>) -> Option<Shape> {
    let shape = (proto.chunk()?, proto.first_line()?, proto.instruction_count()?);
    proto.heap.is(proto.address, kind::PROTO).then_some(shape)
}

impl Definitions {
    /// Notes a chunk that has just been loaded, and every function within it.
    pub fn add<M: Memory>(&mut self, chunk: Proto<M>) {
        // Bytecode can be a dump of any function, and once stripped it no longer says which.
        let is_main = chunk.has_lines() && chunk.first_line() == Some(0);
        self.set(chunk, is_main.then_some(b"main chunk"));
        let mut parents = vec![chunk];
        while let Some(parent) = parents.pop() {
            for position in 1..parent.instruction_count().unwrap_or(0) {
                let closure = parent.instruction(position).filter(|i| i.op() == bytecode::FNEW);
                let Some(child) = closure.and_then(|closure| parent.constant(closure.d())) else {
                    continue;
                };
                let child = parent.heap.proto(child);
                if child.heap.is(child.address, kind::PROTO) {
                    self.set(child, names::by_definition(parent, position).as_deref());
                    parents.push(child);
                }
            }
        }
    }

    fn set<M: Memory>(&mut self, proto: Proto<M>, name: Option<&[u8]>) {
        match name.zip(shape(proto)) {
            Some((name, shape)) => {
                self.names.insert(proto.address, Definition { name: name.into(), shape })
            }
            None => self.names.remove(&proto.address),
        };
    }

    pub fn name<M: Memory>(&self, proto: Proto<M>) -> Option<&[u8]> {
        let definition = self.names.get(&proto.address)?;
        (shape(proto)? == definition.shape).then_some(&definition.name)
    }

    /// Forgets collected functions, whenever the table has doubled.
    pub fn prune<M: Memory>(&mut self, heap: Heap<M>) {
        if self.names.len() >= FIRST_PRUNING.max(2 * self.kept_by_last_pruning) {
            self.names.retain(|&proto, known| shape(heap.proto(proto)) == Some(known.shape));
            self.kept_by_last_pruning = self.names.len();
        }
    }
}
