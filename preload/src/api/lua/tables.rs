//! The parser's results as Lua tables, and back from the form in which parser.lua packs them.
//! Runs on our own stack.

use std::str::FromStr;

use ljprof_core::event::Text;
use ljprof_core::tarantool::{
    CpuStacks, HeapDelta, Held, Location, MemoryEvents, Overridden, Row, Symbols,
};

use super::call::Value;

pub fn symbols(symbols: &Symbols) -> Value {
    let functions = symbols.lua.iter().map(|(&address, symbol)| {
        let fields =
            [("source", Value::text(&symbol.chunk)), ("linedefined", symbol.first_line.into())];
        (address.into(), Value::record(fields))
    });
    let traces = symbols.traces.iter().map(|(&number, start)| {
        let start = [("addr", start.address), ("line", start.line), ("traceno", start.trace)];
        let start = Value::record(start.map(|(name, number)| (name, number.into())));
        (number.into(), Value::record([("start", start)]))
    });
    let aliases = (1_u64..).zip(symbols.aliases()).flat_map(|(number, (alias, source))| {
        [(number.into(), Value::text(source)), (Value::text(source), Value::text(alias))]
    });
    Value::record([
        ("lfunc", Value::Table(functions.collect())),
        ("trace", Value::Table(traces.collect())),
        ("alias", Value::Table(aliases.collect())),
    ])
}

pub fn events(events: &MemoryEvents) -> Value {
    let overridden = |earlier: &Overridden| {
        Value::record([
            ("loc", Value::text(&earlier.place)),
            ("count", earlier.count.into()),
            ("allocated", earlier.allocated.into()),
            ("freed", earlier.freed.into()),
        ])
    };
    let row = |row: &Row| {
        Value::record([
            ("loc", Value::text(&row.place)),
            ("num", row.count.into()),
            ("alloc", row.allocated.into()),
            ("free", row.freed.into()),
            ("primary", Value::list(row.overrides.iter().map(overridden))),
        ])
    };
    let kinds = [("alloc", &events.alloc), ("realloc", &events.realloc), ("free", &events.free)];
    Value::record(kinds.map(|(kind, rows)| (kind, Value::list(rows.iter().map(row)))))
}

pub fn delta(delta: &HeapDelta) -> Value {
    let held = |held: &Held| {
        Value::record([
            ("dbytes", Value::Number(held.bytes as f64)),
            ("nalloc", held.allocs.into()),
            ("nfree", held.frees.into()),
        ])
    };
    Value::Table(delta.iter().map(|(place, sums)| (Value::text(place), held(sums))).collect())
}

pub fn stacks(stacks: &CpuStacks) -> Value {
    let counts = stacks.counts.iter();
    Value::Table(counts.map(|(stack, &count)| (Value::text(stack), count.into())).collect())
}

/// A number is its digits and a space, a text is its length and its bytes, and a list is its
/// length and its items. Each method gives `None` for what is out of its range.
pub struct Packed<'a>(pub &'a [u8]);

impl Packed<'_> {
    pub fn number<T: FromStr>(&mut self) -> Option<T> {
        let (digits, rest) = self.0.split_at(memchr::memchr(b' ', self.0)?);
        self.0 = &rest[1..];
        std::str::from_utf8(digits).ok()?.parse().ok()
    }

    pub fn text(&mut self) -> Option<Text> {
        let length = self.number()?;
        Some(self.0.split_off(..length)?.into())
    }

    pub fn list<T, All: FromIterator<T>>(
        &mut self,
        item: impl Fn(&mut Self) -> Option<T>,
    ) -> Option<All> {
        (0..self.number::<usize>()?).map(|_| item(self)).collect()
    }

    pub fn location(&mut self) -> Option<Location> {
        Some(Location { address: self.number()?, line: self.number()?, trace: self.number()? })
    }

    pub fn rows(&mut self) -> Option<Vec<Row>> {
        let sums =
            |all: &mut Self| Some((all.text()?, all.number()?, all.number()?, all.number()?));
        let location = Location::default();
        self.list(|all| {
            let (place, count, allocated, freed) = sums(all)?;
            let overrides = all.list(|all| {
                let (place, count, allocated, freed) = sums(all)?;
                Some(Overridden { location, place, count, allocated, freed })
            })?;
            Some(Row { location, place, count, allocated, freed, overrides })
        })
    }

    pub fn events(&mut self) -> Option<MemoryEvents> {
        Some(MemoryEvents { alloc: self.rows()?, realloc: self.rows()?, free: self.rows()? })
    }

    pub fn delta(&mut self) -> Option<HeapDelta> {
        self.list(|all| {
            let place = all.text()?;
            Some((
                place,
                Held { bytes: all.number()?, allocs: all.number()?, frees: all.number()? },
            ))
        })
    }
}
