//! Names a function by where it is stored: a C function, or a Lua function that C has called.

use arrayvec::ArrayVec;

use super::Memory;
use super::heap::{Callee, Heap};
use super::layout::kind;
use super::names::{self, Name};

/// What one search may cost, where a table's node costs 1. It is under a millisecond.
const BUDGET: u32 = 96 << 10;
/// What one depth may, so that a heap of data at that depth does not hide the rest.
const PASS_BUDGET: u32 = 32 << 10;
/// Reading another object, which is likely to be on another page.
const OBJECT_COST: u32 = 8;
/// Larger tables hold data, not functions.
const TABLE_NODES: u32 = 4096;
const ROOT_NODES: u32 = 16_384;

#[derive(Clone, Copy, Debug)]
enum Root {
    Environment,
    Registry,
    /// The metatable of the first argument, as for a method.
    Receiver,
}

/// The way to a function, by the place of each node in its table. Following it again is quick,
/// reads only live objects, and cannot give a name that no longer holds.
#[derive(Clone, Debug)]
pub struct Path {
    root: Root,
    nodes: ArrayVec<u16, 8>,
    /// How many keys are no part of the name, as in `package.loaded`.
    hidden: usize,
}

/// A function on the stack.
pub struct Running<'a, M> {
    heap: Heap<'a, M>,
    function: u64,
    base: u64,
    /// The VM's, or 0.
    registry: u64,
    pub callee: Callee,
    /// See [`Heap::identity`].
    pub identity: u64,
}

#[derive(Default)]
pub struct Outcome {
    pub found: Option<(Path, Name)>,
    /// Whether it came across another closure of the same code.
    pub has_siblings: bool,
    pub cost: u32,
}

/// A table, and the way to it.
type Start = (Path, u64);

impl<'a, M: Memory> Running<'a, M> {
    pub fn at(heap: Heap<'a, M>, base: u64, registry: u64) -> Option<Self> {
        let function = heap.frame_function(base)?;
        let (callee, identity) = (heap.callee(function)?, heap.identity(function)?);
        Some(Self { heap, function, base, registry, callee, identity })
    }

    /// Its name, if `path` still leads to it.
    pub fn name_at(&self, path: &Path) -> Option<Name> {
        let heap = self.heap;
        let (mut table, mut name) = (self.root(path.root)?.1, Name::new());
        for (depth, &index) in path.nodes.iter().enumerate() {
            let node = heap.node(table, index.into())?;
            let is_last = depth + 1 == path.nodes.len();
            if depth >= path.hidden {
                let key = heap.key_of(node)?;
                if is_last || !heap.string_is(key, b"__index") {
                    name = names::qualify(name, heap.memory, heap.string(key)?)?;
                }
            }
            if is_last {
                let function = heap.value(node, kind::FUNCTION)?;
                return (heap.identity(function)? == self.identity).then_some(name);
            }
            table = heap.value(node, kind::TABLE)?;
        }
        None
    }

    /// Looks at one depth after another. Of several names at one it takes the shortest, since the
    /// order of a table changes from run to run. A Lua function that `has_name` gets a short search.
    pub fn search(&self, has_name: bool) -> Outcome {
        let (own, registry) = (self.root(Root::Environment), self.root(Root::Registry));
        let loaded = self.enter(&registry, b"_LOADED");
        let loaded = loaded.or_else(|| self.enter(&self.enter(&own, b"package"), b"loaded"));
        if matches!(self.callee, Callee::Lua { .. }) {
            let passes: [&[_]; _] = [&[(&own, 1)], &[(&own, 2)], &[(&loaded, 2)], &[(&own, 3)]];
            return self.first_of(&passes[..passes.len() - usize::from(has_name)]);
        }
        // A C function's environment is often its own library.
        let (globals, receiver) = (self.enter(&loaded, b"_G").or(own), self.root(Root::Receiver));
        let methods = self.enter(&receiver, b"__index");
        self.first_of(&[
            &[(&globals, 1), (&loaded, 1)],
            &[(&globals, 2), (&loaded, 2)],
            &[(&globals, 3)],
            &[(&registry, 2)],
            &[(&loaded, 3)],
            &[(&registry, 3)],
            &[(&receiver, 1), (&methods, 1)],
            &[(&globals, 4), (&loaded, 4)],
        ])
    }

    fn first_of(&self, passes: &[&[(&Option<Start>, usize)]]) -> Outcome {
        let mut outcome = Outcome::default();
        for &pass in passes {
            for &(start, depth) in pass {
                let Some((mut path, table)) = start.clone() else { continue };
                // One table is cheap, and can be all that there is left to try.
                let most = if depth == 1 { u32::MAX } else { BUDGET };
                let limit = most.min(outcome.cost + PASS_BUDGET);
                self.scan(&mut path, table, depth, limit, &mut outcome);
            }
            if outcome.found.is_some() {
                break;
            }
        }
        outcome
    }

    /// Looks at the functions that are `depth` keys from `table`, until the cost is at `limit`.
    fn scan(&self, path: &mut Path, table: u64, depth: usize, limit: u32, outcome: &mut Outcome) {
        let heap = self.heap;
        let is_root = path.nodes.len() == path.hidden;
        outcome.cost += OBJECT_COST;
        let nodes = heap.nodes(table, if is_root { ROOT_NODES } else { TABLE_NODES });
        for (index, node) in nodes.enumerate() {
            if outcome.cost >= limit {
                return;
            }
            outcome.cost += 1;
            let wanted = if depth == 1 { kind::FUNCTION } else { kind::TABLE };
            let Some(object) = heap.value(node, wanted) else { continue };
            let Some(key) = heap.key_of(node) else { continue };
            path.nodes.push(index as u16);
            if depth == 1 {
                self.consider(path, object, outcome);
            } else if object != table && !ALIASES.iter().any(|alias| heap.string_is(key, alias)) {
                self.scan(path, object, depth - 1, limit, outcome);
            }
            path.nodes.pop();
        }
    }

    fn consider(&self, path: &Path, function: u64, outcome: &mut Outcome) {
        outcome.cost += OBJECT_COST;
        if self.heap.callee(function) != Some(self.callee) {
            return;
        }
        let Some(name) = self.name_at(path) else { return outcome.has_siblings = true };
        if outcome.found.as_ref().is_none_or(|(_, best)| (name.len(), &name) < (best.len(), best)) {
            outcome.found = Some((path.clone(), name));
        }
    }

    fn root(&self, root: Root) -> Option<Start> {
        let heap = self.heap;
        let table = match root {
            Root::Environment => heap.environment(self.function)?,
            Root::Registry => self.registry,
            Root::Receiver => heap.metatable_of(self.base)?,
        };
        let path = Path { root, nodes: ArrayVec::new(), hidden: 0 };
        heap.is(table, kind::TABLE).then_some((path, table))
    }

    /// The table under `key`, as a root of its own.
    fn enter(&self, start: &Option<Start>, key: &[u8]) -> Option<Start> {
        let (heap, (mut path, table)) = (self.heap, start.clone()?);
        let (index, table) =
            heap.nodes(table, ROOT_NODES).enumerate().find_map(|(index, node)| {
                let table = heap.value(node, kind::TABLE)?;
                heap.string_is(heap.key_of(node)?, key).then_some((index, table))
            })?;
        path.nodes.push(index as u16);
        path.hidden += 1;
        Some((path, table))
    }
}

/// The keys that lead back to a root.
const ALIASES: [&[u8]; 3] = [b"_G", b"_LOADED", b"loaded"];
