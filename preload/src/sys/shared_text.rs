//! A short text that one thread writes, and that another thread or a signal handler reads.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};

pub struct SharedText<const WORDS: usize> {
    /// Odd during a change.
    version: AtomicU32,
    length: AtomicU32,
    words: [AtomicU64; WORDS],
}

impl<const WORDS: usize> Default for SharedText<WORDS> {
    fn default() -> Self {
        Self { version: 0.into(), length: 0.into(), words: [const { AtomicU64::new(0) }; WORDS] }
    }
}

impl<const WORDS: usize> SharedText<WORDS> {
    pub const BYTES: usize = 8 * WORDS;

    /// A text that does not fit is cut short.
    #[inline]
    pub fn set(&self, text: &[u8]) {
        let version = self.version.load(Relaxed);
        self.version.store(version.wrapping_add(1), Relaxed);
        fence(Release);
        let (whole, rest) = text.as_chunks();
        let last = rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        let words = whole.iter().map(|&bytes| u64::from_le_bytes(bytes)).chain([last]);
        self.words.iter().zip(words).for_each(|(place, word)| place.store(word, Relaxed));
        self.length.store(text.len().min(Self::BYTES) as u32, Relaxed);
        self.version.store(version.wrapping_add(2), Release);
    }

    /// Adds nothing during a change. With room for [`Self::BYTES`] more, it is signal-safe.
    pub fn append_to(&self, bytes: &mut Vec<u8>) {
        let (version, start) = (self.version.load(Acquire), bytes.len());
        let length = self.length.load(Relaxed) as usize;
        for word in &self.words[..length.div_ceil(8)] {
            bytes.extend(word.load(Relaxed).to_le_bytes());
        }
        fence(Acquire);
        let is_whole = version % 2 == 0 && self.version.load(Relaxed) == version;
        bytes.truncate(start + if is_whole { length } else { 0 });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_gets_a_whole_text_or_none() {
        let text = SharedText::<3>::default();
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| {
                for length in (1..=24).cycle().take(200_000) {
                    text.set(&[length; 24][..length.into()]);
                }
            });
            while !writer.is_finished() {
                let mut bytes = Vec::new();
                text.append_to(&mut bytes);
                assert!(bytes.iter().all(|&byte| usize::from(byte) == bytes.len()), "{bytes:?}");
            }
        });
        let mut bytes = vec![0];
        text.append_to(&mut bytes);
        assert_eq!(bytes, [0, 8, 8, 8, 8, 8, 8, 8, 8]);
    }
}
