//! Tells of each object and of what it refers to, by the rules that the collector marks with.

use super::count::Census;
use super::keys::Naming;
use super::shape::{self, Image};
use super::sizes::NODE;
use super::teller::Teller;
use super::threads::{self, Stack};
use crate::luajit::heap::{Callee, SLOT};
use crate::luajit::layout::kind;
use crate::objects::{self, Kind, Label, Link, Listener, NameId, Object, ThreadState};

impl Census {
    /// `see_block` gets each block of each object, with that object's number.
    pub fn tell<M: Image>(
        &self,
        memory: &M,
        has_strings: bool,
        listener: &mut impl Listener,
        mut see_block: impl FnMut(u32, u64, u64),
    ) {
        let (heap, mut teller) =
            (self.shape.heap(memory), Teller::new(self, memory, has_strings, listener));
        let mut number = 0;
        self.index.each(|object| {
            let kind = memory.u8(object + heap.layout.objects.kind).unwrap_or(0);
            let blocks = self.shape.blocks(memory, object, kind).unwrap_or_default();
            blocks.iter().for_each(|&(address, bytes)| see_block(number, address, bytes));
            teller.object(
                object,
                kind,
                blocks.iter().map(|block| block.1).sum::<u64>().try_into().unwrap_or(u32::MAX),
            );
            number += 1;
        });
        teller.root();
    }
}

/// Each method that gives `None` has met what it cannot read, and leaves out the rest.
impl<M: Image, L: Listener> Teller<'_, M, L> {
    fn object(&mut self, address: u64, kind: u8, bytes: u32) -> Option<()> {
        let (heap, objects) = (self.heap, &self.heap.layout.objects);
        let object = |kind, detail| Object { kind, bytes, detail, count: 0 };
        match kind {
            kind::TABLE => return self.table(address, object(Kind::Table, 0)),
            kind::THREAD => return self.thread(address, object(Kind::Thread, 0)),
            kind::FUNCTION => return self.function(address, object(Kind::Function, 0)),
            kind::TRACE => return self.trace(address, object(Kind::Trace, 0)),
            kind::STRING => {
                let contents = self.contents(address);
                self.listener.object(object(Kind::String, contents));
            }
            kind::UPVALUE => {
                self.listener.object(object(Kind::Upvalue, 0));
                self.value(
                    Link::Value,
                    0,
                    heap.memory.u64(heap.reference(address + objects.upvalue_pointer)?)?,
                );
            }
            kind::PROTO => {
                let place = self.place_of(address).0;
                self.listener.object(object(Kind::Prototype, place));
                let constants =
                    (0..=1 << 16).map_while(|index| heap.proto(address).constant(index));
                constants
                    .chain(heap.proto(address).chunk())
                    .for_each(|it| self.refer(Link::Code, 0, it));
                self.refer(
                    Link::Code,
                    0,
                    *self
                        .census
                        .traces
                        .get(&heap.memory.u16(address + objects.proto_chunk - 2)?)?,
                );
            }
            kind::CDATA => {
                let name =
                    heap.memory.u16(address + objects.kind + 1).map_or(0, |id| self.c_type(id));
                self.listener.object(object(Kind::Cdata, name));
            }
            _ => {
                let (shape, is_buffer) =
                    (&self.census.shape, self.census.shape.is_buffer(heap.memory, address));
                let detail = if is_buffer { self.name(b"string.buffer") } else { 0 };
                self.listener.object(object(Kind::Userdata, detail));
                self.refer(Link::Metatable, 0, heap.reference(address + objects.table_metatable)?);
                self.refer(
                    Link::Environment,
                    0,
                    heap.reference(address + objects.function_environment)?,
                );
                let fields = is_buffer.then(|| address + shape.pick(48, 24))?;
                // What it has borrowed, and its two dictionaries.
                for offset in [32, 48, 48 + objects.reference] {
                    self.refer(Link::Environment, 0, heap.reference(fields + offset)?);
                }
            }
        }
        Some(())
    }

    fn table(&mut self, address: u64, object: Object) -> Option<()> {
        let (heap, shape) = (self.heap, &self.census.shape);
        let parts = shape.table(heap.memory, address);
        let [array, nodes] = parts.map_or([(0, 0); 2], |parts| [parts.array, parts.nodes]);
        let (mut count, mut strings, mut constants) = (0, 0, 0);
        let mut naming = self.keys.naming(address, nodes.1 / NODE);
        self.each_word(array, |_, words| {
            count += words.iter().filter(|&&it| !shape.is_nil(u64::from_le_bytes(it))).count()
        });
        self.each_node(nodes, |this, key, _| {
            count += 1;
            if let Some((key, kind::STRING)) =
                shape.object_in(key).filter(|_| naming == Naming::Record)
            {
                (strings, constants) =
                    (strings + 1, constants + usize::from(this.census.constants.contains(&key)));
            }
        });
        if 3 * constants < strings {
            naming = Naming::Nothing;
        }
        self.listener.object(Object { count: count as u32, ..object });

        let metatable = heap.reference(address + heap.layout.objects.table_metatable)?;
        self.refer(Link::Metatable, 0, metatable);
        let [has_weak_keys, has_weak_values] = self.weakness(metatable);
        // A string is a value, and so is never cleared from a weak table.
        let link =
            |link, is_weak, kind| if is_weak && kind != kind::STRING { Link::Weak } else { link };
        self.each_word(array, |this, words| {
            for (value, kind) in
                words.iter().filter_map(|&it| shape.object_in(u64::from_le_bytes(it)))
            {
                this.refer(link(Link::Entry, has_weak_values, kind), 0, value);
            }
        });
        self.each_node(nodes, |this, key, value| {
            let (key, value) = (shape.object_in(key), shape.object_in(value));
            let string = key.filter(|&(_, kind)| kind == kind::STRING).map(|(string, _)| string);
            let is_named = |string: &u64| match naming {
                Naming::Every => true,
                Naming::Module if matches!(value, Some((_, kind::FUNCTION))) => true,
                Naming::Module | Naming::Record => this.census.constants.contains(string),
                Naming::Nothing => false,
            };
            let field = string.filter(is_named).map_or(0, |string| this.key_name(string));
            // The root refers to the names of fields, which halves the references of most heaps.
            if let Some((key, kind)) = key.filter(|_| field == 0) {
                this.refer(link(Link::Key, has_weak_keys, kind), 0, key);
            }
            if let Some((value, kind)) = value {
                let (strong, name) = if field == 0 {
                    (Link::Entry, string.map_or(0, |it| this.contents(it)))
                } else {
                    (Link::Field, field)
                };
                this.refer(link(strong, has_weak_values, kind), name, value);
            }
        });
        Some(())
    }

    fn weakness(&mut self, metatable: u64) -> [bool; 2] {
        let (census, heap) = (self.census, self.heap);
        let mode = || {
            census.text(
                heap.memory,
                heap.value(shape::field(heap, metatable, b"__mode")?, kind::STRING)?,
            )
        };
        // Some releases mark the FFI's table of finalizers with a capital.
        let flags = |mode: Vec<u8>| [mode.contains(&b'k') || mode == b"K", mode.contains(&b'v')];
        match census.index.number_of(metatable) {
            Some(_) => *self
                .weakness
                .entry(metatable)
                .or_insert_with(|| mode().map(flags).unwrap_or_default()),
            None => [false; 2],
        }
    }

    fn function(&mut self, address: u64, object: Object) -> Option<()> {
        let (heap, objects) = (self.heap, &self.heap.layout.objects);
        let proto = heap
            .callee(address)
            .and_then(|it| if let Callee::Lua { proto } = it { Some(proto) } else { None });
        let proto = proto.filter(|&proto| self.census.index.number_of(proto).is_some());
        let detail = proto.map_or(0, |proto| self.place_of(proto).0);
        self.listener.object(Object { detail, ..object });
        proto.inspect(|&proto| self.refer(Link::Code, 0, proto));
        self.refer(Link::Environment, 0, heap.environment(address)?);
        for index in 0..u64::from(heap.memory.u8(address + objects.kind + 2)?) {
            if let Some(proto) = proto {
                let name = self.place_of(proto).1.get(index as usize).copied().unwrap_or(0);
                self.refer(
                    Link::Upvalue,
                    name,
                    heap.reference(
                        address + objects.function_upvalues + index * objects.reference,
                    )?,
                );
            } else {
                self.value(
                    Link::Upvalue,
                    0,
                    heap.memory.u64(address + objects.function_pointer + 8 + index * SLOT)?,
                );
            }
        }
        Some(())
    }

    fn thread(&mut self, address: u64, object: Object) -> Option<()> {
        let (heap, shape) = (self.heap, &self.census.shape);
        let Some(Stack { frames, slots, is_in_call }) =
            threads::stack_of(shape, heap.memory, address)
        else {
            self.listener.object(object);
            return None;
        };
        let is_known = |&(proto, _): &(u64, u64)| self.census.index.number_of(proto).is_some();
        let lua: Vec<_> = frames.iter().filter_map(|frame| frame.proto.filter(is_known)).collect();
        // What the host has built in tells less than the program's own code that has called it.
        let is_own = |&&(proto, _): &&(u64, u64)| {
            !self.file_of(proto).starts_with(b"builtin/") && !heap.proto(proto).is_builtin()
        };
        let script = lua
            .first()
            .filter(|(proto, _)| heap.proto(*proto).first_line() == Some(0))
            .filter(|_| is_in_call);
        let (state, place) = match (script, lua.iter().rfind(is_own).or(lua.last())) {
            (Some(&(proto, _)), _) => (ThreadState::InScript, Some((proto, self.file_of(proto)))),
            (_, Some(&(proto, pc))) => {
                let line = heap.proto(proto).line(pc).map_or("?".into(), |line| line.to_string());
                let state = if is_in_call { ThreadState::InCall } else { ThreadState::Yielded };
                (state, Some((proto, [&self.file_of(proto)[..], b":", line.as_bytes()].concat())))
            }
            _ if address == shape.place.main_thread => (ThreadState::Main, None),
            _ => (ThreadState::Empty, None),
        };
        let detail = place.as_ref().map_or(0, |(_, text)| self.name(text));
        self.listener.object(Object { detail, count: state as u32, ..object });
        place.inspect(|&(proto, _)| self.refer(Link::Place, 0, proto));
        self.refer(
            Link::Environment,
            0,
            heap.reference(address + heap.layout.objects.thread_globals)?,
        );
        // Without GC64, a frame's function has no tag.
        frames.iter().for_each(|frame| self.refer(Link::Local, 0, frame.function));
        for slot in slots.step_by(SLOT as usize) {
            let Some((value, _)) = shape.object_in(heap.memory.u64(slot)?) else { continue };
            let frame = frames[..frames.partition_point(|frame| frame.base <= slot)].last();
            let variable = frame.and_then(|frame| {
                let (proto, pc) = frame.proto?;
                heap.proto(proto).variable_name(
                    heap.proto(proto).position(pc)?,
                    ((slot - frame.base) / SLOT) as u32,
                )
            });
            let name = variable.map_or(0, |name| self.name_at(name));
            self.refer(Link::Local, name, value);
        }
        Some(())
    }

    fn trace(&mut self, address: u64, object: Object) -> Option<()> {
        const OBJECT: u8 = 24;
        const POINTERS: [u8; 3] = [OBJECT, 25, 26];
        const WIDE_NUMBERS: [u8; 2] = [28, 29];
        const FIRST_PRIMITIVE: u64 = 0x8000 - 3;
        let (heap, objects) = (self.heap, &self.heap.layout.objects);
        self.listener.object(object);
        self.refer(Link::Code, 0, heap.reference(address + objects.trace_proto)?);
        // The trace that it links to, and the next of its prototype's and of its root's.
        for offset in [18, 22, 24] {
            let other =
                self.census.traces.get(&heap.memory.u16(address + objects.trace_code + offset)?);
            other.inspect(|&&other| self.refer(Link::Code, 0, other));
        }
        let (code, mut index) = (
            heap.pointer(address + objects.trace_ir)?,
            u64::from(heap.memory.u32(address + objects.trace_ir + 8)?),
        );
        while index < FIRST_PRIMITIVE {
            let operation = heap.memory.u8(code + 8 * index + 5)?;
            index += u64::from(
                WIDE_NUMBERS.contains(&operation) || objects.gc64 && POINTERS.contains(&operation),
            );
            if operation == OBJECT {
                self.refer(Link::Code, 0, heap.reference(code + 8 * index)?);
            }
            index += 1;
        }
        Some(())
    }

    fn root(&mut self) {
        let (census, shape) = (self.census, &self.census.shape);
        let bytes = census.own_bytes.try_into().unwrap_or(u32::MAX);
        self.listener.object(Object { kind: Kind::Root, bytes, detail: 0, count: 0 });
        let named = [
            (objects::GLOBALS, self.keys.globals),
            (objects::MODULES, self.keys.loaded),
            (objects::REGISTRY, Some(shape.registry)),
        ];
        let finalizing =
            census.finalizing.iter().map(|&object| (objects::FINALIZING, Some(object)));
        for (name, object) in named.into_iter().chain(finalizing) {
            let name = self.name(name);
            self.refer(Link::Root, name, object.unwrap_or(0));
        }
        let mut fields: Vec<_> = self
            .key_names
            .iter()
            .filter(|(_, name)| **name != 0)
            .map(|(&string, _)| string)
            .collect();
        fields.sort_unstable();
        let own = census.fixed.iter().copied().chain(shape.roots(self.heap.memory)).chain(fields);
        own.for_each(|object| self.refer(Link::Internal, 0, object));
    }

    /// Garbage often refers to what has been freed, which is then left out.
    #[inline]
    fn refer(&mut self, link: Link, name: NameId, object: u64) {
        if let Some(number) = self.census.index.number_of(object) {
            self.listener.reference(Label::new(link, name), number);
        }
    }

    fn value(&mut self, link: Link, name: NameId, bits: u64) {
        self.census.shape.object_in(bits).inspect(|&(object, _)| self.refer(link, name, object));
    }

    /// Gives the words of a block, whole nodes at a time.
    #[inline]
    fn each_word(
        &mut self,
        (start, bytes): (u64, u64),
        mut take: impl FnMut(&mut Self, &[[u8; 8]]),
    ) {
        const PIECE: u64 = 512 * NODE;
        let mut words = std::mem::take(&mut self.words);
        for at in (start..start + bytes).step_by(PIECE as usize) {
            words.resize((PIECE.min(start + bytes - at) / SLOT) as usize, [0; 8]);
            let Some(()) = self.heap.memory.read(at, words.as_flattened_mut()) else { break };
            take(self, &words);
        }
        self.words = words;
    }

    /// Gives each key and value. The key of a value that is nil is dead, and may have been freed.
    #[inline]
    fn each_node(&mut self, nodes: (u64, u64), mut take: impl FnMut(&mut Self, u64, u64)) {
        self.each_word(nodes, |this, words| {
            for [value, key, _] in
                words.as_chunks().0.iter().map(|node: &[_; 3]| node.map(u64::from_le_bytes))
            {
                if !this.census.shape.is_nil(value) {
                    take(this, key, value);
                }
            }
        });
    }
}
