//! Copies what names a frame's function into the ring, while the function is on the stack.
//! Signal-safe.

use std::fmt::Write;

use arrayvec::ArrayString;
use ljprof_core::event::Marker;
use ljprof_core::vm::Memory;
use ljprof_core::vm::names::{self, CHUNK_NAME_BYTES, CallSite, Name};
use ljprof_core::vm::proto::Proto;
use ljprof_core::vm::walk::{LuaFrame, RawFrame};

use super::ring::Producer;
use super::{SLOT_BITS, Tag};
use crate::view::View;
use crate::vms::{self, Vm};

/// Frames with one key have one description, for as long as no code is loaded.
pub type Key = (u64, u64);

#[inline]
pub fn key(frame: RawFrame, caller: Option<RawFrame>) -> Key {
    // No bytecode has an address this low.
    let kind = |tag: Tag| tag as u64 + 2;
    match frame {
        RawFrame::Lua(lua) => match caller {
            Some(RawFrame::Lua(caller)) if !lua.called_by_c => (lua.proto, caller.pc),
            _ => (lua.proto, lua.called_by_c.into()),
        },
        RawFrame::Builtin { vm, number } => {
            (u64::from(vm) << 8 | u64::from(number), kind(Tag::Builtin))
        }
        RawFrame::C { address } | RawFrame::Native { address } => (address, kind(Tag::Native)),
        RawFrame::Trace { number, start, .. } => {
            (start | u64::from(number) << 48, kind(Tag::Trace))
        }
        RawFrame::Marker(marker) => (marker as u64, kind(Tag::Marker)),
    }
}

pub fn write(
    ring: &mut Producer,
    slot: u64,
    view: &View,
    frame: RawFrame,
    caller: Option<RawFrame>,
) {
    let mut description = Description { ring, slot, view };
    let written = match frame {
        RawFrame::Lua(lua) => description.lua(lua, caller),
        RawFrame::Builtin { vm, number } => vms::get(vm).map(|vm| description.builtin(vm, number)),
        RawFrame::C { address } | RawFrame::Native { address } => description.native(address),
        RawFrame::Trace { vm, number, proto, start } => {
            vms::get(vm).and_then(|vm| description.trace(vm.heap(view).proto(proto), number, start))
        }
        RawFrame::Marker(_) => None,
    };
    if written.is_none() {
        let marker = if let RawFrame::Marker(marker) = frame { marker } else { Marker::Unknown };
        ring.header(Tag::Marker, marker as u8, slot);
    }
}

/// Each method writes nothing if it gives `None`.
struct Description<'a> {
    ring: &'a mut Producer,
    slot: u64,
    view: &'a View<'a>,
}

impl Description<'_> {
    fn header(&mut self, tag: Tag, number: u32) {
        self.ring.header(tag, 0, self.slot | u64::from(number) << SLOT_BITS);
    }

    fn lua(&mut self, frame: LuaFrame, caller: Option<RawFrame>) -> Option<()> {
        let vm = vms::get(frame.vm)?;
        let proto = vm.heap(self.view).proto(frame.proto);
        let chunk = proto.heap.string(proto.chunk()?)?;
        if proto.is_builtin() {
            let short = names::copy(self.view, chunk)?;
            self.header(Tag::Builtin, 0);
            self.text(vm.knowledge.lua_builtins.get(&short[..]).map_or(&short, |name| name));
        } else {
            self.header(Tag::Lua, proto.first_line()?);
            self.text(&name(vm, proto, frame, caller).unwrap_or_default());
            self.text_in_vm(chunk);
        }
        Some(())
    }

    fn builtin(&mut self, vm: &Vm, number: u8) {
        self.header(Tag::Builtin, number.into());
        let mut numbered = ArrayString::<16>::new();
        let _ = write!(numbered, "builtin#{number}");
        self.text(vm.knowledge.builtins.get(&number).map_or(numbered.as_bytes(), |name| name));
    }

    fn native(&mut self, address: u64) -> Option<()> {
        let object = self.view.objects.find(address)?;
        self.header(Tag::Native, 0);
        for word in [std::ptr::from_ref(object.file) as u64, object.bias, address] {
            self.ring.put(word);
        }
        Some(())
    }

    fn trace(&mut self, proto: Proto<View>, number: u32, start: u64) -> Option<()> {
        let chunk = proto.heap.string(proto.chunk()?)?;
        let defined_line = proto.first_line().filter(|_| !proto.is_builtin()).unwrap_or(0);
        self.header(Tag::Trace, number);
        self.ring.put(defined_line.into());
        self.ring.put(proto.line(start + 4).unwrap_or(0).into());
        self.text_in_vm(chunk);
        Some(())
    }

    fn text(&mut self, text: &[u8]) {
        self.ring.put(text.len() as u64);
        for piece in text.chunks(8) {
            let mut word = [0; 8];
            word[..piece.len()].copy_from_slice(piece);
            self.ring.put(u64::from_le_bytes(word));
        }
    }

    fn text_in_vm(&mut self, (address, length): (u64, usize)) {
        let mut buffer = [0; CHUNK_NAME_BYTES];
        let text = &mut buffer[..length.min(CHUNK_NAME_BYTES)];
        let is_read = self.view.read(address, text).is_some();
        self.text(if is_read { text } else { b"=?" });
    }
}

fn name(vm: &Vm, proto: Proto<View>, frame: LuaFrame, caller: Option<RawFrame>) -> Option<Name> {
    let code = vm.code();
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
