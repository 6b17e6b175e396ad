//! Copies what names a frame's function into the ring, while the function is on the stack.
//! Signal-safe.

use std::fmt::Write;

use arrayvec::ArrayString;
use ljprof_core::event::{BUILTIN_CHUNK_END, Marker};
use ljprof_core::jit::Lines;
use ljprof_core::luajit::Memory;
use ljprof_core::luajit::names::{self, CHUNK_NAME_BYTES, CallSite, Name};
use ljprof_core::luajit::proto::Proto;
use ljprof_core::luajit::walk::{LuaFrame, RawFrame};

use super::searches::{NameId, Searches};
use super::view::View;
use crate::pipeline::records::{RecordWriter, Whereabouts};
use crate::registry::runtimes;
use crate::registry::vms::{Code, Vm};

/// Frames with one key have one description, for as long as their VM loads no code.
pub type Key = (u64, u64);

#[inline]
pub fn key(frame: RawFrame, stored: NameId, caller: Option<RawFrame>) -> Key {
    let (code, place) = key_within_vm(frame, stored, caller);
    // One VM can get the memory that another has freed. These bits lie above any address.
    (code, place ^ frame.vm().map_or(0, |vm| u64::from(vm) << 48))
}

#[inline]
fn key_within_vm(frame: RawFrame, stored: NameId, caller: Option<RawFrame>) -> Key {
    // No bytecode has an address this low.
    const BUILTIN: u64 = 2;
    const NATIVE: u64 = 3;
    const TRACE: u64 = 4;
    const MARKER: u64 = 5;
    match frame {
        RawFrame::Lua(LuaFrame { proto: code, .. }) | RawFrame::C { address: code, .. }
            if stored != 0 =>
        {
            (code, stored)
        }
        RawFrame::C { address, .. } => match caller {
            Some(RawFrame::Lua(caller)) => (address, caller.pc),
            _ => (address, NATIVE),
        },
        RawFrame::Lua(lua) => match caller {
            Some(RawFrame::Lua(caller)) if !lua.called_by_c => (lua.proto, caller.pc),
            _ => (lua.proto, lua.called_by_c.into()),
        },
        RawFrame::Builtin { number, .. } => (number.into(), BUILTIN),
        RawFrame::Native { address } => (address, NATIVE),
        RawFrame::Trace { number, start, has_lines, .. } => {
            (start | u64::from(has_lines) | u64::from(number) << 48, TRACE | stored << 8)
        }
        RawFrame::Marker(marker) => (marker as u64, MARKER),
    }
}

/// As `key`, but one for all the callers of a function whose name does not depend on them.
pub fn narrow_key(view: &View, frame: RawFrame, stored: NameId, caller: Option<RawFrame>) -> Key {
    let is_named = |lua: LuaFrame| {
        let known = view.vm_at(lua.vm).zip(view.notes_of(lua.vm));
        known.is_some_and(|(vm, notes)| {
            notes.definitions.name(vm.heap(view).proto(lua.proto)).is_some()
        })
    };
    key(frame, stored, caller.filter(|_| !matches!(frame, RawFrame::Lua(lua) if is_named(lua))))
}

pub struct Description<'a, 'v> {
    pub records: &'a mut RecordWriter,
    pub searches: &'a mut Searches,
    pub slot: usize,
    pub view: &'a View<'v>,
}

/// Each method writes nothing if it gives `None`.
impl Description<'_, '_> {
    pub fn write(mut self, frame: RawFrame, stored: NameId, caller: Option<RawFrame>) {
        let view = self.view;
        let why_unknown = Lines::ALL.get(stored as usize).filter(|_| stored != 0);
        let stored = (stored != 0).then(|| self.searches.name(view, frame)).flatten();
        let written = match frame {
            RawFrame::Lua(lua) => self.lua(lua, stored, caller),
            RawFrame::Builtin { vm, number } => view.vm_at(vm).map(|vm| self.builtin(vm, number)),
            RawFrame::C { address, base, .. } => {
                let called = || call_site(view, caller)?.name_of_c(base);
                self.native(address, &stored.or_else(called).unwrap_or_default())
            }
            RawFrame::Native { address } => self.native(address, b""),
            RawFrame::Trace { vm, number, has_lines, proto, start } => {
                let lines =
                    if has_lines { Lines::Known } else { *why_unknown.unwrap_or(&Lines::Unknown) };
                view.vm_at(vm)
                    .and_then(|vm| self.trace(vm, vm.heap(view).proto(proto), number, start, lines))
            }
            RawFrame::Marker(marker) => return self.records.define_marker(self.slot, marker),
        };
        if written.is_none() {
            self.records.define_marker(self.slot, Marker::Unknown);
        }
    }

    fn lua(
        &mut self,
        frame: LuaFrame,
        stored: Option<Name>,
        caller: Option<RawFrame>,
    ) -> Option<()> {
        let vm = self.view.vm_at(frame.vm)?;
        let proto = vm.heap(self.view).proto(frame.proto);
        let chunk = proto.heap.string(proto.chunk()?)?;
        if proto.is_builtin() {
            self.records.define_builtin(self.slot, &builtin_name(vm, proto)?, 0);
        } else {
            let line = proto.first_line()?;
            let code = self.view.notes_of(frame.vm)?;
            let marks = code.definitions.marks(proto);
            let name = stored.or_else(|| name(code, proto, frame, caller)).unwrap_or_default();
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

    fn native(&mut self, address: u64, lua_name: &[u8]) -> Option<()> {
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
        self.records.define_native(self.slot, place, lua_name);
        Some(())
    }

    fn trace(
        &mut self,
        vm: &Vm,
        proto: Proto<View>,
        number: u32,
        start: u64,
        known: Lines,
    ) -> Option<()> {
        let chunk = proto.heap.string(proto.chunk()?)?;
        let defined_line = proto.first_line().filter(|_| !proto.is_builtin()).unwrap_or(0);
        let lines = [defined_line, proto.line(start + 4).unwrap_or(0)];
        let mut define =
            |chunk: &[u8]| self.records.define_trace(self.slot, number, known, lines, chunk);
        if proto.is_builtin() {
            let name = builtin_name(vm, proto)?;
            let parts = [b"=", &name[..], BUILTIN_CHUNK_END.as_bytes()];
            let bytes = parts.into_iter().flatten().copied();
            define(&bytes.take(Name::new().capacity()).collect::<Name>());
        } else {
            with_text(self.view, chunk, define);
        }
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
    let caller = caller.filter(|_| !frame.called_by_c && !frame.is_inlined());
    call_site(proto.heap.memory, caller)?.name_of(frame.proto)
}

fn call_site<'a, 'v>(
    view: &'a View<'v>,
    caller: Option<RawFrame>,
) -> Option<CallSite<'a, View<'v>>> {
    let RawFrame::Lua(LuaFrame { vm, proto, base, pc, .. }) = caller? else { return None };
    Some(CallSite { proto: view.vm_at(vm)?.heap(view).proto(proto), base, pc })
}

/// That of a builtin written in Lua, whose chunk name lacks its library's.
fn builtin_name(vm: &Vm, proto: Proto<View>) -> Option<Name> {
    let short = names::copy(proto.heap.memory, proto.heap.string(proto.chunk()?)?)?;
    vm.build.lua_builtins.get(&short[..]).and_then(|name| name[..].try_into().ok()).or(Some(short))
}
