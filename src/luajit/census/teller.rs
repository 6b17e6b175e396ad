//! What is kept while a VM's objects are told: above all their names. Unless strings are wanted,
//! each of those is the program's own.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::count::Census;
use super::keys::{self, Keys};
use super::shape::Image;
use super::sizes::CType;
use crate::luajit::heap::Heap;
use crate::objects::{Label, Listener, NameId};

pub struct Teller<'a, M, L> {
    pub census: &'a Census,
    pub heap: Heap<'a, M>,
    pub listener: &'a mut L,
    pub keys: Keys,
    pub has_strings: bool,
    name_count: NameId,
    names: FxHashMap<Vec<u8>, NameId>,
    /// By string. It is 0 for one that does not read as a name.
    pub key_names: FxHashMap<u64, NameId>,
    /// By prototype: where it is defined, and its upvalues.
    places: FxHashMap<u64, (NameId, Vec<NameId>)>,
    /// By metatable: whether keys are weak, and whether values are.
    pub weakness: FxHashMap<u64, [bool; 2]>,
    c_types: FxHashMap<u16, NameId>,
    pub words: Vec<[u8; 8]>,
}

impl<'a, M: Image, L: Listener> Teller<'a, M, L> {
    pub fn new(census: &'a Census, memory: &'a M, has_strings: bool, listener: &'a mut L) -> Self {
        let (heap, keys) = (census.shape.heap(memory), Keys::new(census, memory, has_strings));
        let (names, key_names, places, weakness, c_types, words) = Default::default();
        Self {
            census,
            heap,
            listener,
            keys,
            has_strings,
            name_count: 0,
            names,
            key_names,
            places,
            weakness,
            c_types,
            words,
        }
    }

    fn new_name(&mut self, text: &[u8]) -> NameId {
        if self.name_count + 1 == Label::MOST_NAMES {
            return 0;
        }
        self.listener.name(text);
        self.name_count += 1;
        self.name_count
    }

    pub fn name(&mut self, text: &[u8]) -> NameId {
        self.names.get(text).copied().unwrap_or_else(|| {
            let name = self.new_name(text);
            self.names.insert(text.into(), name);
            name
        })
    }

    pub fn name_at(&mut self, (address, length): (u64, usize)) -> NameId {
        let mut text = vec![0; length];
        self.heap.memory.read(address, &mut text).map_or(0, |()| self.name(&text))
    }

    pub fn contents(&mut self, string: u64) -> NameId {
        let text = self.has_strings.then(|| self.census.text(self.heap.memory, string));
        text.flatten().map_or(0, |text| self.new_name(&text))
    }

    #[inline]
    pub fn key_name(&mut self, string: u64) -> NameId {
        self.key_names.get(&string).copied().unwrap_or_else(|| {
            let text = self
                .census
                .text(self.heap.memory, string)
                .filter(|text| self.has_strings || keys::is_name(text));
            let name = text.map_or(0, |text| self.name(&text));
            self.key_names.insert(string, name);
            name
        })
    }

    /// The name of a chunk that was loaded from a string is that string.
    pub fn file_of(&self, proto: u64) -> Vec<u8> {
        let chunk = self
            .heap
            .proto(proto)
            .chunk()
            .and_then(|chunk| self.census.text(self.heap.memory, chunk));
        match chunk.as_deref() {
            Some([b'@' | b'=', file @ ..]) => file.into(),
            _ if self.heap.proto(proto).is_builtin() => b"[builtin]".into(),
            _ => b"[string]".into(),
        }
    }

    pub fn place_of(&mut self, address: u64) -> &(NameId, Vec<NameId>) {
        if !self.places.contains_key(&address) {
            let (proto, objects) = (self.heap.proto(address), &self.heap.layout.objects);
            let line = proto.first_line().filter(|_| !proto.is_builtin()).unwrap_or(0);
            let place = self.name(&[self.file_of(address), format!(":{line}").into()].concat());
            let count = self.heap.memory.u8(address + objects.proto_chunk - 4).unwrap_or(0);
            let upvalues = (0..count.into())
                .map_while(|index| proto.upvalue_name(index))
                .map(|name| self.name_at(name))
                .collect();
            self.places.insert(address, (place, upvalues));
        }
        &self.places[&address]
    }

    pub fn c_type(&mut self, id: u16) -> NameId {
        if let Entry::Occupied(known) = self.c_types.entry(id) {
            return *known.get();
        }
        let (census, memory) = (self.census, self.heap.memory);
        let (mut next, mut suffix, mut text) = (id, Vec::new(), None);
        while let Some(found) = census.shape.c_type(memory, next).filter(|_| suffix.len() < 16) {
            match found.class() {
                CType::POINTER => suffix.splice(..0, *b" *"),
                CType::ARRAY => suffix.splice(..0, *b"[]"),
                class => {
                    let name = census.text(memory, found.name).filter(|_| class == CType::STRUCT);
                    text = name
                        .map(|name| [b"struct ", &name[..], &suffix].concat())
                        .or_else(|| suffix.ends_with(b"[]").then(|| b"array".into()));
                    break;
                }
            };
            next = found.info as u16;
        }
        let name = text.map_or(0, |text| self.name(&text));
        *self.c_types.entry(id).or_insert(name)
    }
}
