//! What the JIT compilers of all the VMs have done together.

use ljprof_core::analysis::Recording;
use ljprof_core::jit::{Counts, Flush, Limit, Limits};

use super::hints;

/// One flush is a fresh start, as after a reload.
const STORM_FLUSHES: u64 = 2;

#[derive(Default)]
pub struct Compilers {
    /// Since the VMs started, and the part of that within the recording.
    pub total: Counts,
    pub recorded: Counts,
    /// The highest of any VM.
    pub limits: Limits,
    pub limits_differ: bool,
    pub vms: u64,
    pub vms_off: u64,
}

/// Flushes that keep coming.
pub struct Storm {
    /// The most frequent cause, and how often it came within the recording.
    pub cause: Flush,
    pub count: u64,
    pub text: String,
    pub hint: Option<String>,
}

impl Compilers {
    /// `None` if no file tells of a compiler.
    pub fn new(recording: &Recording) -> Option<Self> {
        let mut sum = Self::default();
        for one in recording.vms.values().filter_map(|vm| vm.compiler.as_deref()) {
            sum.total = sum.total.combine(one.total, u64::saturating_add);
            sum.recorded = sum.recorded.combine(one.recorded, u64::saturating_add);
            sum.limits_differ |= sum.vms > 0 && sum.limits != one.limits;
            sum.limits = std::array::from_fn(|at| sum.limits[at].max(one.limits[at]));
            sum.vms += 1;
            sum.vms_off += u64::from(one.was_off);
        }
        (sum.vms > 0).then_some(sum)
    }

    pub fn storm(&self) -> Option<Storm> {
        let all = Flush::ALL.into_iter().zip(self.recorded.flushes);
        let (cause, count) = all.max_by_key(|&(_, count)| count)?;
        let limited = |what: &str, limit| {
            let text = format!("{what} ({})", hints::setting(limit, Some(&self.limits)));
            let call = hints::raise(limit, Some(&self.limits));
            (text, Some(hints::hint("keep less code hot at once", call)))
        };
        let (text, hint) = match cause {
            Flush::MaxTrace => limited("there were too many traces", Limit::MaxTrace),
            Flush::MaxMcode => limited("there was too much machine code", Limit::MaxMcode),
            Flush::NoMemory => ("the system gave no memory for machine code".into(), None),
            Flush::Requested => (
                "the program asked for it".into(),
                Some("look for jit.flush, or debug.setmetatable on a basic type".into()),
            ),
        };
        (count >= STORM_FLUSHES).then_some(Storm { cause, count, text, hint })
    }
}

pub fn flush_name(flush: Flush) -> &'static str {
    match flush {
        Flush::MaxTrace => Limit::MaxTrace.name(),
        Flush::MaxMcode => Limit::MaxMcode.name(),
        Flush::NoMemory => "no_memory",
        Flush::Requested => "jit.flush",
    }
}
