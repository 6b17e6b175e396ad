//! The kinds of frame that pictures tell apart by colour.

use ljprof_core::event::Marker;

use crate::view::{Kind, Label};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Category {
    Lua,
    Compiled,
    Builtin,
    Native,
    Collector,
    Compiler,
    Other,
}

impl Category {
    /// Every one, such that `ALL[category as usize] == category`.
    pub const ALL: [Self; 7] = [
        Self::Lua,
        Self::Compiled,
        Self::Builtin,
        Self::Native,
        Self::Collector,
        Self::Compiler,
        Self::Other,
    ];

    pub fn of(label: &Label) -> Self {
        match label.kind {
            Kind::Lua => Self::Lua,
            Kind::Trace => Self::Compiled,
            Kind::Builtin => Self::Builtin,
            Kind::Native => Self::Native,
            _ if label.is(Marker::Collector) => Self::Collector,
            _ if label.is(Marker::Compiler) || label.is(Marker::TraceExit) => Self::Compiler,
            _ => Self::Other,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Lua => "Lua",
            Self::Compiled => "Compiled",
            Self::Builtin => "Builtin",
            Self::Native => "Native",
            Self::Collector => "GC",
            Self::Compiler => "JIT compiler",
            Self::Other => "Other",
        }
    }
}
