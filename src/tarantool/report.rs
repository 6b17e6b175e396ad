//! The text that Tarantool's parsers print. Rows that tie are in order of their text.

use std::cmp::Reverse;
use std::fmt::{self, Display};
use std::io::{self, Write};

use super::{CpuStacks, HeapDelta, MemoryEvents, Row, Symbols};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Units {
    Bytes,
    HumanReadable,
}

/// ALLOCATIONS, REALLOCATIONS and DEALLOCATIONS.
pub fn write_events(out: &mut dyn Write, events: &MemoryEvents, units: Units) -> io::Result<()> {
    let MemoryEvents { alloc, realloc, free } = events;
    for (prefix, rows) in [("", alloc), ("RE", realloc), ("DE", free)] {
        writeln!(out, "{prefix}ALLOCATIONS")?;
        write_rows(out, rows, units)?;
        writeln!(out)?;
    }
    Ok(())
}

/// One section of `write_events`, with no heading.
pub fn write_rows(out: &mut dyn Write, rows: &[Row], units: Units) -> io::Result<()> {
    let mut rows: Vec<_> = rows.iter().collect();
    rows.sort_by_key(|row| (Reverse(row.count), &row.place));
    for row in rows {
        let [allocated, freed] = [row.allocated, row.freed].map(|bytes| size(bytes.into(), units));
        writeln!(out, "{}: {} events\t+{allocated}\t-{freed}", Inert(&row.place), row.count)?;
        if row.overrides.is_empty() {
            continue;
        }
        let mut places: Vec<_> = row.overrides.iter().map(|earlier| &earlier.place).collect();
        places.sort();
        writeln!(out, "\tOverrides:")?;
        places.iter().try_for_each(|place| writeln!(out, "\t\t{}", Inert(place)))?;
        writeln!(out)?;
    }
    Ok(())
}

pub fn write_heap_summary(out: &mut dyn Write, delta: &HeapDelta, units: Units) -> io::Result<()> {
    let mut holders: Vec<_> = delta.iter().filter(|(_, held)| held.bytes > 0).collect();
    holders.sort_by_key(|(_, held)| Reverse(held.bytes));
    writeln!(out, "HEAP SUMMARY:")?;
    for (place, held) in holders {
        let (place, bytes) = (Inert(place), size(held.bytes, units));
        writeln!(out, "{place} holds {bytes}: {} allocs, {} frees", held.allocs, held.frees)?;
    }
    writeln!(out)
}

/// Writes nothing when there are none.
pub fn write_aliases(out: &mut dyn Write, symbols: &Symbols) -> io::Result<()> {
    if symbols.aliases().next().is_some() {
        writeln!(out, "ALIASES:")?;
    }
    for (alias, source) in symbols.aliases() {
        writeln!(out, "{alias}:")?;
        // Tarantool does not count empty lines.
        let lines = source.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
        for (number, line) in (1..).zip(lines) {
            writeln!(out, "{number}\t| {}", Inert(line))?;
        }
        writeln!(out, "\n")?;
    }
    Ok(())
}

pub fn write_cpu_stacks(out: &mut dyn Write, stacks: &CpuStacks) -> io::Result<()> {
    stacks.counts.iter().try_for_each(|(stack, count)| writeln!(out, "{}\t{count}", Inert(stack)))
}

fn size(bytes: i128, units: Units) -> String {
    if units == Units::Bytes {
        return format!("{bytes}B");
    }
    let scale = (1..=3).take_while(|scale| bytes >> (10 * scale) > 0).count();
    let (unit, name) = (1 << (10 * scale), ["B", "KiB", "MiB", "GiB"][scale]);
    if bytes % unit == 0 {
        return format!("{}{name}", bytes / unit);
    }
    // LuaJIT rounds a half up, and Rust's formatting rounds it to even.
    let hundredths = (bytes.saturating_mul(100).saturating_add(unit / 2)) / unit;
    format!("{}.{:02}{name}", hundredths / 100, hundredths % 100)
}

/// The controls, the line separators, and the marks that change direction.
pub fn moves_text(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}')
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes what a terminal would act on, tabs aside, and no more: Lua source stays as it is.
struct Inert<'a>(&'a [u8]);

impl Display for Inert<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for piece in self.0.utf8_chunks() {
            for character in piece.valid().chars() {
                match character {
                    _ if character == '\t' || !moves_text(character) => character.fmt(out)?,
                    _ if character.is_ascii() => (character as u8).escape_ascii().fmt(out)?,
                    _ => character.escape_unicode().fmt(out)?,
                }
            }
            piece.invalid().escape_ascii().fmt(out)?;
        }
        Ok(())
    }
}
