//! The names that source code gives its functions, noted when it is loaded: by the time that a
//! function runs, the chunk that defined it may have been collected.
//!
//! Only [`Definitions::name`] and [`Definitions::marks`] are fit for a signal handler.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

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
    /// Those of the code that was loaded before we came, once another thread has found them.
    pub earlier: Arc<OnceLock<Self>>,
}

#[derive(Debug)]
struct Definition {
    name: Option<Name>,
    marks: Marks,
    shape: Shape,
}

type Name = Cow<'static, [u8]>;

struct Named<'a, M> {
    proto: Proto<'a, M>,
    line: Option<u32>,
    name: Option<Name>,
}

impl<M> Named<'_, M> {
    fn key(&self) -> (Option<u32>, Option<&[u8]>) {
        (self.line, self.name.as_deref())
    }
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
        self.add_as(chunk, None);
    }

    /// As `add`, for a function whose chunk is gone.
    pub fn add_as<M: Memory>(&mut self, chunk: Proto<M>, name: Option<Vec<u8>>) {
        let mut functions = functions_of(chunk);
        functions[0].name = name.map(Name::Owned).or(functions[0].name.take());
        let digest = digest::of_chunk(functions.iter().map(|function| function.proto)).unwrap_or(0);
        // Those of one line and name stay in the order of their source.
        functions.sort_by(|one, other| one.key().cmp(&other.key()));
        for namesakes in functions.chunk_by_mut(|one, other| one.key() == other.key()) {
            let (are_several, mut ordinal) = (namesakes.len() > 1, 0);
            for Named { proto, name, .. } in namesakes {
                ordinal += u32::from(are_several && proto.address != chunk.address);
                self.note(*proto, name.take(), Marks { ordinal, digest, shows_digest: false });
            }
        }
    }

    fn note<M: Memory>(&mut self, proto: Proto<M>, name: Option<Name>, marks: Marks) {
        match shape(proto).filter(|_| name.is_some() || marks != Marks::default()) {
            Some(shape) => self.known.insert(proto.address, Definition { name, marks, shape }),
            None => self.known.remove(&proto.address),
        };
    }

    fn get<M: Memory>(&self, proto: Proto<M>) -> Option<&Definition> {
        let known = self
            .known
            .get(&proto.address)
            .or_else(|| self.earlier.get()?.known.get(&proto.address));
        known.filter(|known| shape(proto) == Some(known.shape))
    }

    pub fn name<M: Memory>(&self, proto: Proto<M>) -> Option<&[u8]> {
        self.get(proto)?.name.as_deref()
    }

    pub fn marks<M: Memory>(&self, proto: Proto<M>) -> Marks {
        self.get(proto).map(|known| known.marks).unwrap_or_default()
    }

    /// For the way from a copy of the process.
    pub fn to_words(&self) -> Vec<u64> {
        let mut words = Vec::new();
        for (&proto, Definition { name, marks, shape }) in &self.known {
            let name = name.as_deref().unwrap_or_default();
            words.extend([
                proto,
                shape.0,
                shape.1.into(),
                shape.2.into(),
                marks.ordinal.into(),
                marks.digest.into(),
                name.len() as u64,
            ]);
            words.extend(name.iter().map(|&byte| u64::from(byte)));
        }
        words
    }

    pub fn from_words(mut words: &[u64]) -> Self {
        let mut next = || {
            let &[proto, chunk, line, size, ordinal, digest, length] = words.split_off(..7)? else {
                return None;
            };
            let name: Vec<_> =
                words.split_off(..length as usize)?.iter().map(|&it| it as u8).collect();
            let marks = Marks { ordinal: ordinal as _, digest: digest as _, shows_digest: false };
            let name = (length > 0).then_some(name.into());
            Some((proto, Definition { name, marks, shape: (chunk, line as u32, size as u32) }))
        };
        Self { known: std::iter::from_fn(&mut next).collect(), ..Self::default() }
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
    let mut first = Some((chunk, is_main.then_some(Name::Borrowed(b"main chunk"))));
    let (mut waiting, mut functions) = (Vec::new(), Vec::new());
    while let Some((parent, name)) = first.take().or_else(|| waiting.pop()) {
        functions.push(Named { proto: parent, line: parent.first_line(), name });
        for position in (1..parent.instruction_count().unwrap_or(0)).rev() {
            let closure = parent.instruction(position).filter(|i| i.op() == bytecode::FNEW);
            let child = closure.and_then(|closure| parent.constant(closure.d()));
            if let Some(child) = child.filter(|&child| parent.heap.is(child, kind::PROTO)) {
                let name = names::by_definition(parent, position).map(|name| name.to_vec().into());
                waiting.push((parent.heap.proto(child), name));
            }
        }
    }
    functions
}
