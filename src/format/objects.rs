//! The bytes of a snapshot's objects. Each item begins with a number, whose low bits say what it is.

use super::wire::{Damage, Input, apply_delta, delta};
use crate::leb128::put_number;
use crate::objects::{Kind, Label, Listener, Object};

const NAME: u64 = 0;
const OBJECT: u64 = 1;
const REFERENCE: u64 = 2;

/// Gives `take` the bytes a piece at a time, and never cuts an item.
pub struct Writer<F> {
    bytes: Vec<u8>,
    /// That of the last reference, or else the object's own number. Most lead to a neighbour.
    last: u64,
    objects: u64,
    take: F,
}

impl<F: FnMut(Vec<u8>)> Writer<F> {
    pub fn new(take: F) -> Self {
        Self { bytes: Vec::new(), last: 0, objects: 0, take }
    }

    pub fn finish(mut self) {
        (self.take)(self.bytes);
    }

    #[inline]
    fn begin(&mut self, item: u64, value: u64) {
        const PIECE: usize = 1 << 20;
        if self.bytes.len() >= PIECE {
            (self.take)(std::mem::take(&mut self.bytes));
        }
        put_number(&mut self.bytes, value << 2 | item);
    }
}

impl<F: FnMut(Vec<u8>)> Listener for Writer<F> {
    fn name(&mut self, text: &[u8]) {
        self.begin(NAME, text.len() as u64);
        self.bytes.extend(text);
    }

    #[inline]
    fn object(&mut self, Object { kind, bytes, detail, count }: Object) {
        self.begin(OBJECT, kind as u64);
        [bytes, detail, count].into_iter().for_each(|it| put_number(&mut self.bytes, it.into()));
        (self.last, self.objects) = (self.objects, self.objects + 1);
    }

    #[inline]
    fn reference(&mut self, label: Label, to: u32) {
        self.begin(REFERENCE, label.bits().into());
        put_number(&mut self.bytes, delta(std::mem::replace(&mut self.last, to.into()), to.into()));
    }
}

/// It vouches for each name, but not for where a reference leads.
#[derive(Default)]
pub struct Reader {
    last: u64,
    objects: u64,
    names: u32,
}

impl Reader {
    pub fn read(&mut self, piece: &[u8], listener: &mut impl Listener) -> Result<(), Damage> {
        const UNDEFINED: Damage = "an object has a name that is not defined";
        let mut input = Input(piece);
        while !input.0.is_empty() {
            let head = input.number()?;
            let value =
                u32::try_from(head >> 2).or(Err("an object has a field of over 32 bits"))?;
            match head & 3 {
                NAME if self.names + 1 < Label::MOST_NAMES => {
                    listener.name(input.take(value as usize)?);
                    self.names += 1;
                }
                OBJECT => {
                    let kind =
                        *Kind::ALL.get(value as usize).ok_or("an object is of no known kind")?;
                    let (bytes, detail, count) =
                        (input.number32()?, input.number32()?, input.number32()?);
                    (detail <= self.names).then_some(()).ok_or(UNDEFINED)?;
                    listener.object(Object { kind, bytes, detail, count });
                    (self.last, self.objects) = (self.objects, self.objects + 1);
                }
                REFERENCE if self.objects > 0 => {
                    let label = Label::from_bits(value)
                        .filter(|it| it.name() <= self.names)
                        .ok_or(UNDEFINED)?;
                    self.last = apply_delta(self.last, input.number()?);
                    listener.reference(label, self.last.try_into().unwrap_or(u32::MAX));
                }
                _ => return Err("the objects have an item that is out of place"),
            }
        }
        Ok(())
    }
}
