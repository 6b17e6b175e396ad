//! Files in Tarantool's formats, which must be complete.

use std::fs::File;
use std::path::Path;

use ljprof_core::tarantool::{ByteReader, CpuStacks, MemoryEvents, Row, Symbols};

fn open(path: &Path) -> (ByteReader<File>, Symbols) {
    let mut reader = ByteReader::new(File::open(path).unwrap());
    let symbols = Symbols::parse(&mut reader).unwrap();
    (reader, symbols)
}

#[track_caller]
pub fn memory(path: impl AsRef<Path>) -> MemoryEvents {
    let (mut reader, mut symbols) = open(path.as_ref());
    let (events, error) = MemoryEvents::parse(&mut reader, &mut symbols);
    assert!(error.is_none(), "{error:?}");
    events
}

/// Each place, and its number of events.
pub fn counts(rows: &[Row]) -> Vec<(String, u64)> {
    let mut counts: Vec<_> =
        rows.iter().map(|row| (String::from_utf8_lossy(&row.place).into(), row.count)).collect();
    counts.sort();
    counts
}

/// Each stack, and its number of samples.
#[track_caller]
pub fn cpu(path: impl AsRef<Path>) -> Vec<(String, u64)> {
    let (mut reader, mut symbols) = open(path.as_ref());
    let (stacks, error) = CpuStacks::parse(&mut reader, &mut symbols);
    assert!(error.is_none(), "{error:?}");
    let counts = stacks.counts.into_iter();
    counts.map(|(stack, count)| (String::from_utf8(stack).unwrap(), count)).collect()
}

/// The sum for the places or stacks that hold `text`.
pub fn sum(counts: &[(String, u64)], text: &str) -> u64 {
    counts.iter().filter(|(name, _)| name.contains(text)).map(|(_, count)| count).sum()
}
