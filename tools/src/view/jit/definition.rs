//! The identity of a Lua function, by which its time and its aborts are joined.

use ljprof_core::event::{Function, Marks, Text};

/// Tells Lua functions apart by where they are defined. Names will not do: a sample can name a
/// function after the variable that was called, and an abort cannot.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Definition {
    chunk: Text,
    line: u32,
    marks: Marks,
    /// Stripped code has no lines, so there the name is all that there is.
    name: Option<Text>,
}

impl Definition {
    pub fn of(function: &Function) -> Option<Self> {
        let Function::Lua { name, chunk, line, marks } = function else { return None };
        Some(Self {
            chunk: chunk.clone(),
            line: *line,
            marks: *marks,
            name: (*line == 0).then(|| name.clone()),
        })
    }
}
