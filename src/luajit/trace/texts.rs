//! Recent names and chunk names. Aborts come again and again in the same few functions, and then
//! share their texts. Allocates.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::event::Text;
use crate::luajit::Memory;

const SLOTS: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Texts {
    /// By hash. Empty until its first use.
    recent: Vec<Text>,
    buffer: Vec<u8>,
}

impl Texts {
    pub fn share(&mut self, bytes: &[u8]) -> Text {
        self.recent.resize_with(SLOTS, Text::default);
        let slot = &mut self.recent[FxBuildHasher.hash_one(bytes) as usize % SLOTS];
        if **slot != *bytes {
            *slot = bytes.into();
        }
        slot.clone()
    }

    pub fn read(&mut self, memory: &impl Memory, address: u64, length: usize) -> Option<Text> {
        let mut buffer = std::mem::take(&mut self.buffer);
        buffer.resize(length, 0);
        let text = memory.read(address, &mut buffer).map(|()| self.share(&buffer));
        self.buffer = buffer;
        text
    }
}
