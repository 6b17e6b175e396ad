//! Tells the keys that a program has named from those that are its data, which a snapshot keeps back.

use rustc_hash::FxHashSet;

use super::count::Census;
use super::shape::{self, Image};
use crate::luajit::layout::kind;

/// A table with more nodes is a map, whatever its keys.
const RECORD_NODES: u64 = 256;
const NAMESPACE_NODES: u64 = 4096;
/// With `--strings`, one that has no more is a record.
const SMALL_NODES: u64 = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Naming {
    Every,
    /// The keys that are constants of the code, and those of functions.
    Module,
    /// The keys that are constants, unless most are not.
    Record,
    Nothing,
}

pub struct Keys {
    pub globals: Option<u64>,
    pub loaded: Option<u64>,
    modules: FxHashSet<u64>,
    registry: u64,
    has_strings: bool,
}

impl Keys {
    pub fn new(census: &Census, memory: &impl Image, has_strings: bool) -> Self {
        let (shape, heap) = (&census.shape, census.shape.heap(memory));
        let globals = heap.reference(shape.place.main_thread + shape.layout.objects.thread_globals);
        let loaded = shape::field(heap, shape.registry, b"_LOADED")
            .and_then(|at| heap.value(at, kind::TABLE));
        let modules = loaded.into_iter().flat_map(|loaded| heap.fields(loaded, 1 << 16));
        let modules = modules.filter_map(|(_, at)| heap.value(at, kind::TABLE)).collect();
        Self { globals, loaded, modules, registry: shape.registry, has_strings }
    }

    #[inline]
    pub fn naming(&self, table: u64, nodes: u64) -> Naming {
        // References fill the registry, and its names are all of C code's choosing.
        let is_namespace = table == self.registry
            || nodes <= NAMESPACE_NODES && [self.globals, self.loaded].contains(&Some(table));
        match () {
            () if is_namespace || self.has_strings && nodes <= SMALL_NODES => Naming::Every,
            () if nodes <= NAMESPACE_NODES && self.modules.contains(&table) => Naming::Module,
            () if nodes <= RECORD_NODES => Naming::Record,
            () => Naming::Nothing,
        }
    }
}

/// Whether a key reads as the name of a field or a module, and not as text.
pub fn is_name(key: &[u8]) -> bool {
    let is_allowed = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.-/*".contains(byte);
    key.len() <= 64
        && key.first().is_some_and(|it| !it.is_ascii_digit())
        && key.iter().all(is_allowed)
}
