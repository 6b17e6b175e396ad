//! Says for whom work was done: a request, a fiber, a thread, or whatever a program chooses.

use std::sync::Arc;

pub const THREAD: &[u8] = b"thread";
pub const FIBER: &[u8] = b"fiber";
pub const PROCEDURE: &[u8] = b"procedure";
pub const URI: &[u8] = b"uri";
pub const PHASE: &[u8] = b"phase";
/// The keys that name a request.
pub const REQUESTS: [&[u8]; 2] = [PROCEDURE, URI];

/// Stands for the keys and the values that are past a limit.
pub const OTHER: &[u8] = b"[other]";
/// The value of a key that a stack lacks.
pub const NONE: &[u8] = b"[none]";

pub const KEY_BYTES: usize = 32;
pub const VALUE_BYTES: usize = 128;
/// Of a program's own, at one time.
pub const MOST_OWN: usize = 16;
/// In one set of a file.
pub const MOST_IN_SET: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Label {
    pub key: Arc<[u8]>,
    pub value: Arc<[u8]>,
}

/// In order of key, each of which it has once.
pub type Labels = Arc<[Label]>;

pub fn value<'a>(labels: &'a [Label], key: &[u8]) -> Option<&'a Arc<[u8]>> {
    labels.iter().find(|label| *label.key == *key).map(|label| &label.value)
}

pub fn request(labels: &[Label]) -> Option<&Label> {
    labels.iter().find(|label| REQUESTS.contains(&&*label.key))
}

/// Labels as the host's threads keep and send them: each key and value follows a byte that gives
/// its length. Signal-safe.
pub mod packed {
    use super::{KEY_BYTES, MOST_OWN, OTHER, VALUE_BYTES};

    const CUT: &[u8] = "…".as_bytes();

    /// Gives `put` the pieces of one label. A key or a value that is too long is cut short.
    pub fn write(key: &[u8], value: &[u8], mut put: impl FnMut(&[u8])) {
        for (text, most) in [(key, KEY_BYTES), (value, VALUE_BYTES)] {
            let starts_character = |&at: &usize| text[at] & 0xc0 != 0x80;
            let (kept, end) = match text.len() > most {
                true => (&text[..(0..=most - CUT.len()).rfind(starts_character).unwrap_or(0)], CUT),
                false => (text, &[][..]),
            };
            [&[(kept.len() + end.len()) as u8][..], kept, end].into_iter().for_each(&mut put);
        }
    }

    pub fn read(mut bytes: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut text = move || {
            let length = *bytes.split_off_first()?;
            bytes.split_off(..usize::from(length))
        };
        std::iter::from_fn(move || Some((text()?, text()?)))
    }

    /// Gives `key` a new value, or none. Past the most that a program may have, it notes the excess.
    pub fn set(bytes: &mut Vec<u8>, key: &[u8], value: Option<&[u8]>) {
        let old_length = bytes.len();
        write(key, value.unwrap_or_default(), |piece| bytes.extend_from_slice(piece));
        let (old, new) = bytes.split_at(old_length);
        let (key, mut start, mut replaced, mut others) =
            (&new[1..=usize::from(new[0])], 0, 0..0, 0);
        for (other, value) in read(old) {
            let end = start + 2 + other.len() + value.len();
            if other == key {
                replaced = start..end
            } else {
                others += usize::from(other != OTHER)
            }
            start = end;
        }
        let is_excess = others >= MOST_OWN && key != OTHER && value.is_some();
        if is_excess || value.is_none() {
            bytes.truncate(old_length);
        }
        bytes.drain(replaced);
        if is_excess {
            set(bytes, OTHER, Some(OTHER));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(bytes: &[u8], key: &[u8], value: Option<&[u8]>) -> Vec<u8> {
        let mut bytes = bytes.to_vec();
        packed::set(&mut bytes, key, value);
        bytes
    }

    #[test]
    fn a_label_is_set_replaced_and_removed() {
        let both = with(&with(&[], b"a", Some(b"1")), b"b", Some(b""));
        let replaced = with(&both, b"a", Some(b"2"));
        let expected: [(&[u8], &[u8]); 2] = [(b"b", b""), (b"a", b"2")];
        assert!(packed::read(&replaced).eq(expected));
        assert!(packed::read(&with(&replaced, b"b", None)).eq([expected[1]]));
    }

    #[test]
    fn a_long_text_is_cut_between_characters_and_only_once() {
        let long = "é".repeat(100);
        let once = with(&[], long.as_bytes(), Some(long.as_bytes()));
        let (key, value) = packed::read(&once).next().unwrap();
        assert_eq!(str::from_utf8(key), Ok(&*format!("{}…", "é".repeat(14))));
        assert_eq!(str::from_utf8(value), Ok(&*format!("{}…", "é".repeat(62))));
        assert_eq!(with(&once, long.as_bytes(), Some(value)), once);
    }
}
