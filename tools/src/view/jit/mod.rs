//! What ran as compiled code, what did not, and why not.

mod aborts;
mod barriers;
mod builtins;
mod causes;
mod compilers;
mod definition;
mod hints;
mod time;

use ljprof_core::analysis::{Profile, Recording};
use ljprof_core::jit::Barrier;

pub use self::aborts::Abort;
use self::aborts::Aborts;
use self::barriers::Barriers;
use self::causes::Facts;
pub use self::causes::{Cause, Evidence, Kind};
pub use self::compilers::{Compilers, Storm, flush_name};
pub use self::time::{FunctionTime, Split, Totals, TraceTime};

pub struct Jit<'a> {
    pub recording: &'a Recording,
    /// All of the CPU time, Lua or not.
    pub total: Totals,
    /// Each of these is sorted, with what matters most first.
    pub functions: Vec<(FunctionTime, Vec<Cause>)>,
    pub traces: Vec<TraceTime>,
    pub aborts: Vec<Abort>,
    pub compilers: Option<Compilers>,
    pub storm: Option<Storm>,
    /// Indexed by `Barrier`.
    pub barriers: [u64; Barrier::ALL.len()],
}

impl<'a> Jit<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let (total, functions, traces) = time::divide(profile);
        let compilers = Compilers::new(&profile.recording);
        let storm = compilers.as_ref().and_then(Compilers::storm);
        let aborts = Aborts::new(profile, compilers.as_ref().map(|all| &all.limits));
        let barriers = Barriers::new(profile);
        let facts = Facts {
            aborts: &aborts,
            barriers: &barriers,
            compilers: compilers.as_ref(),
            storm: storm.as_ref(),
        };
        let explained = |function| {
            let causes = facts.explain(&function);
            (function, causes)
        };
        Self {
            recording: &profile.recording,
            total,
            functions: functions.into_iter().map(explained).collect(),
            traces,
            aborts: aborts.all,
            compilers,
            storm,
            barriers: barriers.counts,
        }
    }

    /// The time outside traces that nothing but the flushes explains.
    pub fn flushed_micros(&self) -> f64 {
        let is_flushed = |cause: &&Cause| cause.evidence.iter().any(|it| it.kind == Kind::Flushes);
        let causes = self.functions.iter().flat_map(|(_, causes)| causes);
        causes.filter(is_flushed).fold(0.0, |sum, cause| sum + cause.micros)
    }
}
