//! Says what each part of a function's time outside traces is due to, where there is evidence.

use ljprof_core::jit::{Barrier, Limit, Limits};
use ljprof_core::luajit::trace::aborts::Bearing;

use super::aborts::Aborts;
use super::barriers::Barriers;
use super::builtins::{Prospect, prospect};
use super::compilers::{Compilers, Storm};
use super::hints;
use super::time::{Call, FunctionTime};
use crate::view::{Kind as LabelKind, Label};

/// A call that costs less than this share of the interpreter's time around it is not its cause.
const CALL_SHARE: f64 = 0.1;

/// A part of the time, and all that speaks to it. With no evidence, it is not explained.
pub struct Cause {
    pub micros: f64,
    pub evidence: Vec<Evidence>,
}

pub struct Evidence {
    pub kind: Kind,
    pub place: Option<Label>,
    pub text: String,
    /// Of aborts, exits or flushes.
    pub count: Option<u64>,
    pub hint: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// With its index among the aborts.
    Abort(usize),
    MaxSide,
    TrySide,
    Blacklisted,
    SwitchedOff,
    JitOff,
    Flushes,
    Call,
    CalledBack,
    Work,
}

impl Kind {
    pub fn abort(self) -> Option<usize> {
        if let Self::Abort(index) = self { Some(index) } else { None }
    }
}

impl Evidence {
    fn new(kind: Kind, place: Option<&Label>, text: impl Into<String>) -> Self {
        Self { kind, place: place.cloned(), text: text.into(), count: None, hint: None }
    }
}

pub struct Facts<'a> {
    pub aborts: &'a Aborts,
    pub barriers: &'a Barriers,
    pub compilers: Option<&'a Compilers>,
    pub storm: Option<&'a Storm>,
}

impl Facts<'_> {
    /// The costliest first. Together they have all of the function's time outside traces.
    pub fn explain(&self, function: &FunctionTime) -> Vec<Cause> {
        let calls = function.calls.iter();
        let calls = calls.filter_map(|call| Some((call, self.call(function, call)?)));
        // A C function's own time is no part of this, but it does end a trace.
        let own =
            |call: &Call| if call.callee.kind == LabelKind::Builtin { call.micros } else { 0.0 };
        let calls: Vec<_> = calls.collect();
        let rest = function.uncompiled - calls.iter().map(|(call, _)| own(call)).sum::<f64>();
        let mut rest = Cause { micros: rest, evidence: self.interpreting(function) };

        let mut causes = Vec::new();
        for (call, evidence) in calls {
            let mut micros = own(call);
            let is_cause = evidence.kind == Kind::Call && call.micros >= CALL_SHARE * rest.micros;
            if is_cause && rest.evidence.is_empty() {
                micros += std::mem::take(&mut rest.micros);
            }
            causes.push(Cause { micros, evidence: vec![evidence] });
        }
        if rest.evidence.is_empty() {
            rest.evidence.extend(called_back(function));
        }
        causes.push(rest);
        causes.retain(|cause| cause.micros >= 0.5);
        causes.sort_by(|a, b| b.micros.total_cmp(&a.micros));
        causes
    }

    /// `None` for a call whose time would go if its caller were compiled.
    fn call(&self, function: &FunctionTime, call: &Call) -> Option<Evidence> {
        let seen = self.barriers.of(&function.definition, Barrier::Builtin);
        let is_seen = seen.is_some_and(|builtins| builtins.contains_key(&call.callee));
        let prospect = if is_seen { Prospect::Never } else { prospect_of(call) };
        let (callee, place) = (&call.callee.text, Some(&call.place));
        Some(match prospect {
            Prospect::Never => Evidence::new(
                Kind::Call,
                place,
                format!("calls {callee}, which runs outside traces"),
            ),
            Prospect::OwnWork => {
                Evidence::new(Kind::Work, place, format!("the work is done within {callee}"))
            }
            Prospect::Compiles => return None,
        })
    }

    /// Why the function's own code runs in the interpreter.
    fn interpreting(&self, function: &FunctionTime) -> Vec<Evidence> {
        let was_compiled = function.split.compiled > 0.0;
        let main = |barrier| self.barriers.main(&function.definition, barrier);
        // `jit.on` may have come since.
        if let Some((place, _)) = main(Barrier::SwitchedOff).filter(|_| !was_compiled) {
            return vec![switched_off(place)];
        }
        let found = self.aborts.explaining(&function.definition);
        let aborts = || found.iter().map(|&index| self.abort(index));
        let has_cause =
            found.first().is_some_and(|&at| self.aborts.all[at].bearing == Bearing::Cause);

        let mut evidence: Vec<_> = aborts().filter(|_| has_cause).collect();
        evidence.extend(main(Barrier::MaxSide).map(|(root, exits)| self.max_side(root, exits)));
        if let Some(storm) = self.storm.filter(|_| evidence.is_empty()) {
            let text = format!("its traces keep being thrown away, as {}", storm.text);
            let flushes = Evidence::new(Kind::Flushes, None, text);
            return vec![Evidence { count: Some(storm.count), ..flushes }];
        }
        evidence.extend(main(Barrier::TrySide).map(|(exit, exits)| {
            let limit = hints::setting(Limit::TrySide, self.limits());
            let text = format!("no side trace could be compiled from here ({limit})");
            Evidence { count: Some(exits), ..Evidence::new(Kind::TrySide, Some(exit), text) }
        }));
        evidence.extend(main(Barrier::Blacklisted).map(|(place, _)| {
            Evidence::new(
                Kind::Blacklisted,
                Some(place),
                "this is blacklisted, and is tried no more",
            )
        }));
        if evidence.is_empty() && self.compilers.is_some_and(|all| all.vms_off > 0) && !was_compiled
        {
            return self.compilers.map(jit_off).into_iter().collect();
        }
        // Healthy code has the lesser aborts too, so they count only where nothing came after them.
        if !has_cause && (!evidence.is_empty() || !was_compiled) {
            let obstacles = found.iter().filter_map(|&index| self.aborts.all[index].obstacle());
            let mut off = obstacles.filter_map(|it| self.barriers.main(it, Barrier::SwitchedOff));
            evidence.splice(..0, off.next().map(|(place, _)| switched_off(place)));
            evidence.extend(aborts());
        }
        evidence
    }

    fn limits(&self) -> Option<&Limits> {
        self.compilers.map(|compilers| &compilers.limits)
    }

    fn abort(&self, index: usize) -> Evidence {
        let abort = &self.aborts.all[index];
        let evidence = Evidence::new(Kind::Abort(index), Some(&abort.place), &abort.reason);
        Evidence { count: Some(abort.count), hint: abort.hint.clone(), ..evidence }
    }

    fn max_side(&self, root: &Label, exits: u64) -> Evidence {
        let limit = hints::setting(Limit::MaxSide, self.limits());
        let text = format!("the trace from here has more paths than side traces ({limit})");
        // Where most side traces have an exit of their own that was given up, the paths multiply,
        // and no limit catches up with them.
        let is_near = |limits: &&Limits| exits <= u64::from(limits[Limit::MaxSide as usize] / 2);
        let call = hints::raise(Limit::MaxSide, self.limits().filter(is_near));
        let hint = hints::hint("replace branches on the data with arithmetic or tables", call);
        Evidence {
            count: Some(exits),
            hint: Some(hint),
            ..Evidence::new(Kind::MaxSide, Some(root), text)
        }
    }
}

fn prospect_of(call: &Call) -> Prospect {
    match (call.callee.kind, &call.callee.name) {
        (LabelKind::Builtin, Some(name)) => prospect(name),
        _ if call.is_c_function => Prospect::Never,
        _ => Prospect::Compiles,
    }
}

/// Each such call begins and ends in the interpreter.
fn called_back(function: &FunctionTime) -> Option<Evidence> {
    let call = function.callers.iter().find(|call| prospect_of(call) == Prospect::Never)?;
    // These run a function for long, and not once for each item.
    let is_entry = |name: &String| name.starts_with("coroutine.") || name == "dofile";
    let is_cause =
        call.micros >= function.split.interpreted / 2.0 && !call.callee.name.iter().any(is_entry);
    let text = format!("is called by {}, which runs outside traces", call.callee.text);
    is_cause.then(|| Evidence::new(Kind::CalledBack, None, text))
}

fn switched_off(function: &Label) -> Evidence {
    let text = "the JIT is switched off for this function";
    let hint = Some("look for a jit.off that covers it".into());
    Evidence { hint, ..Evidence::new(Kind::SwitchedOff, Some(function), text) }
}

fn jit_off(Compilers { vms, vms_off, .. }: &Compilers) -> Evidence {
    let which = if vms == vms_off { String::new() } else { format!(" in {vms_off} of {vms} VMs") };
    let text = format!("the JIT was switched off{which}");
    Evidence { hint: Some("call jit.on()".into()), ..Evidence::new(Kind::JitOff, None, text) }
}
