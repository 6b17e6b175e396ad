//! Copies what names a frame's function into the ring, while the function is on the stack.
//! Signal-safe.

use std::fmt::Write;

use arrayvec::ArrayString;
use ljprof_core::event::Marker;
use ljprof_core::luajit::Memory;
use ljprof_core::luajit::heap::Callee;
use ljprof_core::luajit::names::{self, CHUNK_NAME_BYTES, CallSite, Name};
use ljprof_core::luajit::proto::Proto;
use ljprof_core::luajit::stored::{self, Hint};
use ljprof_core::luajit::walk::{LuaFrame, RawFrame};

use super::view::View;
use crate::pipeline::records::{RecordWriter, Whereabouts};
use crate::registry::runtimes;
use crate::registry::vms::{Code, Vm};
use crate::sys::clock;

/// Frames with one key have one description, for as long as no code is loaded.
pub type Key = (u64, u64);

#[inline]
pub fn key(frame: RawFrame, caller: Option<RawFrame>) -> Key {
    // No bytecode has an address this low.
    const BUILTIN: u64 = 2;
    const NATIVE: u64 = 3;
    const TRACE: u64 = 4;
    const MARKER: u64 = 5;
    match frame {
        RawFrame::Lua(lua) => match caller {
            Some(RawFrame::Lua(caller)) if !lua.called_by_c => (lua.proto, caller.pc),
            _ => (lua.proto, lua.called_by_c.into()),
        },
        RawFrame::Builtin { vm, number } => (u64::from(vm) << 8 | u64::from(number), BUILTIN),
        RawFrame::C { address } | RawFrame::Native { address } => (address, NATIVE),
        RawFrame::Trace { number, start, has_lines, .. } => {
            (start | u64::from(has_lines) | u64::from(number) << 48, TRACE)
        }
        RawFrame::Marker(marker) => (marker as u64, MARKER),
    }
}

/// As `key`, but one for all the callers of a function whose name does not depend on them.
pub fn narrow_key(view: &View, frame: RawFrame, caller: Option<RawFrame>) -> Key {
    let is_named = |lua: LuaFrame| {
        let known = view.vm_at(lua.vm).zip(view.notes_of(lua.vm));
        known.is_some_and(|(vm, notes)| {
            notes.definitions.name(vm.heap(view).proto(lua.proto)).is_some()
        })
    };
    key(frame, caller.filter(|_| !matches!(frame, RawFrame::Lua(lua) if is_named(lua))))
}

/// Remembers the last search for each function's stored name, since a full one is slow.
pub struct Searches([Search; 61]);

#[derive(Clone, Copy, Default)]
struct Search {
    proto: u64,
    found: Option<Hint>,
    time: u64,
}

impl Default for Searches {
    fn default() -> Self {
        Self([Search::default(); _])
    }
}

impl Searches {
    fn stored_name(&mut self, proto: Proto<View>, base: u64) -> Option<Name> {
        // After a tail call in a trace, the stack still holds the function that made it.
        let function = proto.heap.frame_function(base).filter(|&function| {
            proto.heap.callee(function) == Some(Callee::Lua { proto: proto.address })
        })?;
        let index = (proto.address >> 4) as usize % self.0.len();
        let last = &mut self.0[index];
        let is_same = last.proto == proto.address;
        if let Some((name, _)) = last
            .found
            .filter(|_| is_same)
            .and_then(|hint| stored::name(proto.heap, function, Some(hint)))
        {
            return Some(name);
        }
        let time = clock::now();
        if is_same && last.found.is_none() && time < last.time + clock::SECOND {
            return None;
        }
        let (name, found) = stored::name(proto.heap, function, None).unzip();
        *last = Search { proto: proto.address, found, time };
        name
    }
}

pub struct Description<'a, 'v> {
    pub records: &'a mut RecordWriter,
    pub searches: &'a mut Searches,
    pub slot: usize,
    pub view: &'a View<'v>,
}

/// Each method writes nothing if it gives `None`.
impl Description<'_, '_> {
    pub fn write(mut self, frame: RawFrame, caller: Option<RawFrame>) {
        let view = self.view;
        let written = match frame {
            RawFrame::Lua(lua) => self.lua(lua, caller),
            RawFrame::Builtin { vm, number } => view.vm_at(vm).map(|vm| self.builtin(vm, number)),
            RawFrame::C { address } | RawFrame::Native { address } => self.native(address),
            RawFrame::Trace { vm, number, has_lines, proto, start } => view
                .vm_at(vm)
                .and_then(|vm| self.trace(vm.heap(view).proto(proto), number, start, has_lines)),
            RawFrame::Marker(marker) => return self.records.define_marker(self.slot, marker),
        };
        if written.is_none() {
            self.records.define_marker(self.slot, Marker::Unknown);
        }
    }

    fn lua(&mut self, frame: LuaFrame, caller: Option<RawFrame>) -> Option<()> {
        let vm = self.view.vm_at(frame.vm)?;
        let proto = vm.heap(self.view).proto(frame.proto);
        let chunk = proto.heap.string(proto.chunk()?)?;
        if proto.is_builtin() {
            let short = names::copy(self.view, chunk)?;
            let name = vm.build.lua_builtins.get(&short[..]).map_or(&short[..], |name| name);
            self.records.define_builtin(self.slot, name, 0);
        } else {
            let line = proto.first_line()?;
            let marks = self.view.notes_of(frame.vm)?.definitions.marks(proto);
            let own = name(self.view.notes_of(frame.vm)?, proto, frame, caller);
            // A main chunk is stored nowhere, and a name with a table in it says enough.
            let is_enough = own.as_ref().is_some_and(|name| line == 0 || name.contains(&b'.'));
            let stored = (frame.called_by_c && !is_enough)
                .then(|| self.searches.stored_name(proto, frame.base));
            let name = stored.flatten().or(own).unwrap_or_default();
            with_text(self.view, chunk, |chunk| {
                self.records.define_lua(self.slot, &name, chunk, line, marks)
            });
        }
        Some(())
    }

    fn builtin(&mut self, vm: &Vm, number: u8) {
        let mut numbered = ArrayString::<16>::new();
        let _ = write!(numbered, "builtin#{number}");
        let name = vm.build.builtins.get(&number).map_or(numbered.as_bytes(), |name| name);
        self.records.define_builtin(self.slot, name, number);
    }

    fn native(&mut self, address: u64) -> Option<()> {
        let object = self.view.objects()?.find(address)?;
        if object.is_ours {
            self.records.define_marker(self.slot, Marker::Profiler);
            return Some(());
        }
        let (file, bias) = (object.file, object.bias);
        let runtime = runtimes::all().find(|runtime| std::ptr::eq(runtime.object.file, file));
        let interpreter = runtime
            .map(|runtime| runtime.known().map_or(0..0, |build| build.layout.interpreter.clone()));
        let start = object.function_start(address, self.view).unwrap_or(address);
        let place = Whereabouts { file, bias, address, start, interpreter };
        self.records.define_native(self.slot, place, b"");
        Some(())
    }

    fn trace(
        &mut self,
        proto: Proto<View>,
        number: u32,
        start: u64,
        has_lines: bool,
    ) -> Option<()> {
        let chunk = proto.heap.string(proto.chunk()?)?;
        let defined_line = proto.first_line().filter(|_| !proto.is_builtin()).unwrap_or(0);
        let lines = [defined_line, proto.line(start + 4).unwrap_or(0)];
        with_text(self.view, chunk, |chunk| {
            self.records.define_trace(self.slot, number, has_lines, lines, chunk);
        });
        Some(())
    }
}

fn with_text(view: &View, (address, length): (u64, usize), take: impl FnOnce(&[u8])) {
    let mut buffer = [0; CHUNK_NAME_BYTES];
    let text = &mut buffer[..length.min(CHUNK_NAME_BYTES)];
    let is_read = view.read(address, text).is_some();
    take(if is_read { text } else { b"=?" });
}

fn name(
    code: &Code,
    proto: Proto<View>,
    frame: LuaFrame,
    caller: Option<RawFrame>,
) -> Option<Name> {
    if let Some(noted) = code.definitions.name(proto).or_else(|| code.traces.name(&frame)) {
        return noted.try_into().ok();
    }
    let Some(RawFrame::Lua(caller)) = caller.filter(|_| !frame.called_by_c && !frame.is_inlined())
    else {
        return None;
    };
    let site = CallSite { proto: proto.heap.proto(caller.proto), base: caller.base, pc: caller.pc };
    site.name_of(frame.proto)
}
