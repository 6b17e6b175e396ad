//! The names that source code gives its functions, noted when it is loaded: by the time that a
//! function runs, the chunk that defined it may have been collected.
//!
//! Only [`Definitions::name`] and [`Definitions::marks`] are fit for a signal handler.

use rustc_hash::FxHashMap;

use super::heap::Heap;
use super::layout::kind;
use super::proto::Proto;
use super::{Memory, bytecode, digest, names};
use crate::event::Marks;

/// The size below which stale entries are not worth a search.
const FIRST_PRUNING: usize = 8192;

/// Keyed by prototype. Every load overwrites the entries at its prototypes' addresses, so no
/// function inherits the name of one that was collected.
#[derive(Debug, Default)]
pub struct Definitions {
    known: FxHashMap<u64, Definition>,
    kept_by_last_pruning: usize,
    /// The VM's registry, through which stored names are found; 0 before the first load.
    pub registry: u64,
}

#[derive(Debug)]
struct Definition {
    name: Option<Box<[u8]>>,
    marks: Marks,
    shape: Shape,
}

type Named<'a, M> = (Proto<'a, M>, Option<Box<[u8]>>);

/// Enough of a prototype to tell that its memory now holds something else.
type Shape = (u64, u32, u32);

fn shape<M: Memory>(proto: Proto<M>) -> Option<Shape> {
    let shape = (proto.chunk()?, proto.first_line()?, proto.instruction_count()?);
    proto.heap.is(proto.address, kind::PROTO).then_some(shape)
}

impl Definitions {
    /// Notes a chunk that has just been loaded, and every function within it.
    pub fn add<M: Memory>(&mut self, chunk: Proto<M>) {
        let functions = functions_of(chunk);
        let digest = digest::of_chunk(functions.iter().map(|&(proto, _)| proto)).unwrap_or(0);
        // How many there are of each line and name, and how many of those have been numbered.
        let mut namesakes = FxHashMap::<_, (u32, u32)>::default();
        for (proto, name) in &functions {
            namesakes.entry((proto.first_line(), name)).or_default().0 += 1;
        }
        for (proto, name) in &functions {
            let (count, numbered) = namesakes.entry((proto.first_line(), name)).or_default();
            *numbered += u32::from(*count > 1 && proto.address != chunk.address);
            let marks = Marks { ordinal: *numbered, digest, shows_digest: false };
            match shape(*proto).filter(|_| name.is_some() || marks != Marks::default()) {
                Some(shape) => self
                    .known
                    .insert(proto.address, Definition { name: name.clone(), marks, shape }),
                None => self.known.remove(&proto.address),
            };
        }
    }

    fn get<M: Memory>(&self, proto: Proto<M>) -> Option<&Definition> {
        self.known.get(&proto.address).filter(|known| shape(proto) == Some(known.shape))
    }

    pub fn name<M: Memory>(&self, proto: Proto<M>) -> Option<&[u8]> {
        self.get(proto)?.name.as_deref()
    }

    pub fn marks<M: Memory>(&self, proto: Proto<M>) -> Marks {
        self.get(proto).map(|known| known.marks).unwrap_or_default()
    }

    pub fn is_worth_pruning(&self) -> bool {
        self.known.len() >= FIRST_PRUNING.max(2 * self.kept_by_last_pruning)
    }

    /// Forgets collected functions, whenever the table has doubled.
    pub fn prune<M: Memory>(&mut self, heap: Heap<M>) {
        if self.is_worth_pruning() {
            self.known.retain(|&proto, known| shape(heap.proto(proto)) == Some(known.shape));
            self.kept_by_last_pruning = self.known.len();
        }
    }
}

/// A chunk and the functions within it, each with its name, in the order of their source.
fn functions_of<M: Memory>(chunk: Proto<M>) -> Vec<Named<M>> {
    // Bytecode can be a dump of any function, and once stripped it no longer says which.
    let is_main = chunk.has_lines() && chunk.first_line() == Some(0);
    let mut waiting = vec![(chunk, is_main.then(|| b"main chunk"[..].into()))];
    let mut functions = Vec::new();
    while let Some((parent, name)) = waiting.pop() {
        functions.push((parent, name));
        for position in (1..parent.instruction_count().unwrap_or(0)).rev() {
            let closure = parent.instruction(position).filter(|i| i.op() == bytecode::FNEW);
            let child = closure.and_then(|closure| parent.constant(closure.d()));
            if let Some(child) = child.filter(|&child| parent.heap.is(child, kind::PROTO)) {
                let name = names::by_definition(parent, position).map(|name| name[..].into());
                waiting.push((parent.heap.proto(child), name));
            }
        }
    }
    functions
}
