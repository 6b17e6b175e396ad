//! Takes a snapshot of a frozen process, and writes it as a capture. Allocates.

use std::io::{self, Write};

use rustc_hash::FxHashMap;

use crate::event::{Event, Function, Meta, SnapshotPart, StackId, VmId};
use crate::format::{CHUNK_BYTES, Encoder, objects};
use crate::luajit::census::{Census, Image, Place};
use crate::stacks::Stacks;

pub const EXTENSION: &str = "ljheap";

/// Where the sampled blocks that are live were made.
#[derive(Default)]
pub struct Origins {
    pub stacks: Stacks,
    /// By address: the size, the stack, and the bytes that it stands for.
    pub blocks: FxHashMap<u64, (u64, StackId, u64)>,
}

pub struct Heaps {
    vms: Vec<(VmId, Census)>,
    /// Those whose lists are broken.
    unread: Vec<VmId>,
}

impl Heaps {
    /// `None` if it is to be frozen again. At the last attempt, it bears a sum that is a little off,
    /// and some VMs that cannot be read, and the file says so.
    pub fn take(image: &impl Image, vms: &[(VmId, Place)], is_last: bool) -> Option<Self> {
        let mut heaps = Self { vms: Vec::new(), unread: Vec::new() };
        for &(id, place) in vms {
            let is_sound = |it: &Census| {
                it.error() <= if is_last { (it.counted / 10).max(64 << 10) } else { 0 }
            };
            match Census::take(image, place).filter(is_sound) {
                Some(census) => heaps.vms.push((id, census)),
                None => is_last.then(|| heaps.unread.push(id))?,
            }
        }
        (!heaps.vms.is_empty()).then_some(heaps)
    }

    pub fn write(
        &self,
        out: &mut dyn Write,
        image: &impl Image,
        meta: &Meta,
        origins: &Origins,
    ) -> io::Result<()> {
        let has_strings = meta.snapshot.is_some_and(|it| it.has_strings);
        let mut file = File { out, encoder: Encoder::new(meta), outcome: Ok(()) };
        for function in origins.stacks.functions() {
            file.push(Event::Function(Box::new(if has_strings {
                function.clone()
            } else {
                without_source(function)
            })));
        }
        origins
            .stacks
            .nodes()
            .iter()
            .for_each(|&(parent, frame)| file.push(Event::Stack { parent, frame }));
        for VmId(id) in &self.unread {
            file.push(Event::Gap(
                format!("VM {id} is left out: its objects did not add up").as_bytes().into(),
            ));
        }
        for &(vm, ref census) in &self.vms {
            file.push(Event::VmStarted {
                vm,
                version: census.version(image).unwrap_or_default().into(),
                late: false,
            });
            let mut sampled = Vec::new();
            let see_block = |object, address, size| {
                // Another block may have taken its place since the recording last heard.
                let block = origins.blocks.get(&address).filter(|block| block.0 == size);
                sampled.extend(block.map(|&(_, stack, bytes)| (object, stack, bytes)));
            };
            let mut writer =
                objects::Writer::new(|bytes| file.push_part(SnapshotPart::Objects(bytes)));
            census.tell(image, has_strings, &mut writer, see_block);
            writer.finish();
            sampled.into_iter().for_each(|(object, stack, bytes)| {
                file.push_part(SnapshotPart::Origin { object, stack, bytes })
            });
            file.push_part(SnapshotPart::End { vm, counted: census.counted });
        }
        file.push(Event::Complete);
        file.flush();
        file.outcome
    }
}

/// The name of a chunk that was loaded from a string is that string.
fn without_source(function: &Function) -> Function {
    let mut function = function.clone();
    if let Function::Lua { chunk, .. } | Function::Trace { chunk, .. } = &mut function
        && !matches!(chunk.first(), Some(b'@' | b'='))
    {
        *chunk = b"=[string]"[..].into();
    }
    function
}

struct File<'a> {
    out: &'a mut dyn Write,
    encoder: Encoder,
    outcome: io::Result<()>,
}

impl File<'_> {
    fn push_part(&mut self, part: SnapshotPart) {
        self.push(Event::Snapshot(Box::new(part)));
    }

    fn push(&mut self, event: Event) {
        self.encoder.push(&event);
        if self.encoder.pending() >= CHUNK_BYTES {
            self.flush();
        }
    }

    fn flush(&mut self) {
        let mut chunk = Vec::new();
        self.encoder.seal(&mut chunk);
        if self.outcome.is_ok() {
            self.outcome = self.out.write_all(&chunk);
        }
    }
}
