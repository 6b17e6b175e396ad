//! A memprof stream summed by place. Takes memory for each place and each live block.

use std::io::Read;

use rustc_hash::FxHashMap;

use super::bytes::ByteReader;
use super::memory_stream::{Change, MemoryStream, Record};
use super::symbols::{Location, Resolved, Symbols};
use crate::blocks::BlockMap;
use crate::event::{Block, Text};
use crate::source::ReadError;

/// Rows are in order of each place's first event.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MemoryEvents {
    pub alloc: Vec<Row>,
    pub realloc: Vec<Row>,
    pub free: Vec<Row>,
}

/// The events of one kind at one place.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Row {
    pub location: Location,
    /// The location's text. Two rows can have the same.
    pub place: Text,
    pub count: u64,
    pub allocated: u64,
    pub freed: u64,
    pub overrides: Vec<Overridden>,
}

/// What a row did to the blocks that `place` last allocated or resized.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Overridden {
    pub location: Location,
    pub place: Text,
    pub count: u64,
    pub allocated: u64,
    pub freed: u64,
}

impl MemoryEvents {
    /// Sums as much as can be read, and gives the error that stopped it, if any.
    pub fn parse(
        reader: &mut ByteReader<impl Read>,
        symbols: &mut Symbols,
    ) -> (Self, Option<ReadError>) {
        let mut tally = Tally::default();
        let outcome = MemoryStream::open(reader).and_then(|stream| {
            while let Some(record) = stream.next(reader, symbols)? {
                tally.add(record, symbols);
            }
            Ok(())
        });
        (tally.finish(), outcome.err())
    }

    pub fn is_empty(&self) -> bool {
        self.alloc.is_empty() && self.realloc.is_empty() && self.free.is_empty()
    }
}

#[derive(Clone, Copy, Default)]
struct Sums {
    count: u64,
    allocated: u64,
    freed: u64,
}

impl Sums {
    #[inline]
    fn add(&mut self, allocated: u64, freed: u64) {
        self.count += 1;
        self.allocated = self.allocated.saturating_add(allocated);
        self.freed = self.freed.saturating_add(freed);
    }
}

const ALLOC: usize = 0;
const REALLOC: usize = 1;
const FREE: usize = 2;

struct Place {
    location: Location,
    text: Text,
    /// By kind.
    sums: [Sums; 3],
    /// By kind, and then by the overridden place.
    overrides: [FxHashMap<usize, Sums>; 3],
}

#[derive(Default)]
struct Tally {
    places: Vec<Place>,
    /// The text is part of the key: addresses and trace numbers are reused by other code.
    place_numbers: FxHashMap<(Location, Text), usize>,
    current: Resolved<Location, usize>,
    /// The size of each live block, and the place that last allocated or resized it.
    heap: BlockMap<(u64, usize)>,
}

impl Tally {
    #[inline(always)]
    fn add(&mut self, record: Record, symbols: &Symbols) {
        let place = self.place(record.location, symbols);
        match record.change {
            Change::Alloc(block) => {
                self.places[place].sums[ALLOC].add(block.size, 0);
                self.heap.insert(block.address, (block.size, place));
            }
            Change::Free(block) => self.release(place, FREE, block, 0),
            Change::Realloc { old, new } => {
                self.release(place, REALLOC, old, new.size);
                self.heap.insert(new.address, (new.size, place));
            }
        }
    }

    #[inline(always)]
    fn release(&mut self, place: usize, kind: usize, old: Block, new_size: u64) {
        let place = &mut self.places[place];
        place.sums[kind].add(new_size, old.size);
        if let Some((size, owner)) = self.heap.remove(old.address) {
            place.overrides[kind].entry(owner).or_default().add(new_size, size);
        }
    }

    #[inline(always)]
    fn place(&mut self, location: Location, symbols: &Symbols) -> usize {
        self.current.get(symbols, &location, || {
            let text = Text::from(symbols.describe(location));
            *self.place_numbers.entry((location, text.clone())).or_insert_with(|| {
                let (sums, overrides) = Default::default();
                self.places.push(Place { location, text, sums, overrides });
                self.places.len() - 1
            })
        })
    }

    fn finish(self) -> MemoryEvents {
        let overridden = |(&owner, &Sums { count, allocated, freed }): (&usize, &Sums)| {
            let Place { location, text, .. } = &self.places[owner];
            Overridden { location: *location, place: text.clone(), count, allocated, freed }
        };
        let [alloc, realloc, free] = [ALLOC, REALLOC, FREE].map(|kind| {
            let row = |place: &Place| {
                let Sums { count, allocated, freed } = place.sums[kind];
                let overrides = place.overrides[kind].iter().map(overridden).collect();
                let (location, place) = (place.location, place.text.clone());
                Row { location, place, count, allocated, freed, overrides }
            };
            self.places.iter().filter(|place| place.sums[kind].count > 0).map(row).collect()
        });
        MemoryEvents { alloc, realloc, free }
    }
}
