//! What a report is about.

use crate::view::collector::Collector;
use crate::view::holders::Holders;
use crate::view::stalls::Stalls;
use crate::view::waits::Waits;
use ljprof_core::analysis::Metric;

use crate::view::jit::Jit;
use crate::view::memory::Answer;

pub enum Topic<'a> {
    /// The overview, or the table of one metric.
    Functions(Option<Metric>),
    Memory(Answer<'a>),
    Jit(Jit<'a>),
    Waits(Waits),
    Holders(Holders<'a>),
    Stalls(Stalls<'a>),
    Collector(Box<Collector<'a>>),
}
