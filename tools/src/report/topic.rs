//! What a report is about.

use ljprof_core::analysis::Metric;

use crate::view::jit::Jit;
use crate::view::memory::Answer;

pub enum Topic<'a> {
    /// The overview, or the table of one metric.
    Functions(Option<Metric>),
    Memory(Answer<'a>),
    Jit(Jit<'a>),
}
