//! Divides CPU time by the way in which the code ran.

use std::ops::AddAssign;

use ljprof_core::analysis::{Metric, Profile};
use ljprof_core::event::{Frame, Function, FunctionId, Marker, Role, StackId};
use ljprof_core::stacks::Stacks;
use rustc_hash::FxHashMap;

use super::definition::Definition;
use crate::view::Label;

/// In microseconds.
#[derive(Clone, Copy, Default)]
pub struct Split {
    pub compiled: f64,
    pub interpreted: f64,
    /// Builtins that are not part of a trace, and C.
    pub calls: f64,
    /// The collector, the compiler, trace exits, the profiler, and what is not known.
    pub other: f64,
}

impl Split {
    pub fn sum(self) -> f64 {
        self.compiled + self.interpreted + self.calls + self.other
    }
}

impl AddAssign for Split {
    fn add_assign(&mut self, more: Self) {
        self.compiled += more.compiled;
        self.interpreted += more.interpreted;
        self.calls += more.calls;
        self.other += more.other;
    }
}

/// The samples in which a function was the innermost Lua one.
pub struct FunctionTime {
    pub label: Label,
    pub definition: Definition,
    pub split: Split,
    /// Its time in the interpreter and in the builtins that it called from there.
    pub uncompiled: f64,
    /// The costliest of the builtins and C functions that it called from the interpreter.
    pub call: Option<Call>,
}

pub struct Call {
    pub callee: Label,
    /// 0 when it is not known.
    pub line: u32,
}

pub struct TraceTime {
    pub number: u32,
    pub start: Label,
    pub micros: f64,
    /// The Lua functions that it ran, the costliest first, or `None` if its lines are not known.
    pub functions: Option<Vec<(Label, f64)>>,
}

/// What a stack shows from its innermost Lua frame on.
#[derive(Clone, Copy, Default)]
struct Top {
    lua: Option<Frame>,
    trace: Option<FunctionId>,
    /// The first builtin or C function outside any trace.
    callee: Option<FunctionId>,
    is_marked: bool,
}

impl Top {
    fn of_each_stack(stacks: &Stacks) -> Vec<Self> {
        let mut tops = vec![Self::default()];
        for &(parent, frame) in stacks.nodes() {
            let top = tops[parent.0 as usize];
            tops.push(match stacks.function(frame.function) {
                Function::Lua { .. } => Self { lua: Some(frame), ..Self::default() },
                // A builtin before it is one that it inlines.
                Function::Trace { .. } => {
                    Self { lua: top.lua, trace: Some(frame.function), ..Self::default() }
                }
                Function::Marker(Marker::Host | Marker::Truncated | Marker::Folded) => top,
                Function::Marker(_) => Self { is_marked: true, ..top },
                _ if frame.role == Role::Plumbing => top,
                _ => Self { callee: top.callee.or(Some(frame.function)), ..top },
            });
        }
        tops
    }

    fn is_compiled(self) -> bool {
        self.trace.is_some() || self.lua.is_some_and(|lua| lua.role == Role::Compiled)
    }

    fn split(self, micros: f64) -> Split {
        let mut split = Split::default();
        *match self {
            Self { is_marked: true, .. } => &mut split.other,
            Self { callee: None, .. } if self.is_compiled() => &mut split.compiled,
            Self { callee: None, lua: Some(_), .. } => &mut split.interpreted,
            _ => &mut split.calls,
        } = micros;
        split
    }
}

#[derive(Default)]
struct Tally {
    split: Split,
    uncompiled: f64,
    names: FxHashMap<FunctionId, f64>,
    calls: FxHashMap<(FunctionId, u32), f64>,
}

/// Gives the whole, the functions and the traces.
pub fn divide(profile: &Profile) -> (Split, Vec<FunctionTime>, Vec<TraceTime>) {
    let (stacks, tops) = (&profile.stacks, Top::of_each_stack(&profile.stacks));
    let mut total = Split::default();
    let mut functions = FxHashMap::<Definition, Tally>::default();
    let mut traces = FxHashMap::<FunctionId, (f64, FxHashMap<FunctionId, f64>)>::default();
    for (StackId(stack), weight) in profile.weights(Metric::Cpu) {
        let (top, micros) = (tops[stack as usize], weight.value);
        let split = top.split(micros);
        total += split;
        if let Some(trace) = top.trace.filter(|_| !top.is_marked) {
            let (sum, inlined) = traces.entry(trace).or_default();
            *sum += micros;
            if let Some(lua) = top.lua {
                *inlined.entry(lua.function).or_default() += micros;
            }
        }
        let Some(lua) = top.lua else { continue };
        let Some(definition) = Definition::of(stacks.function(lua.function)) else { continue };
        let tally = functions.entry(definition).or_default();
        tally.split += split;
        *tally.names.entry(lua.function).or_default() += micros;
        let is_builtin = |callee| matches!(stacks.function(callee), Function::Builtin { .. });
        if !top.is_compiled() && top.callee.is_none_or(is_builtin) {
            tally.uncompiled += split.interpreted + split.calls;
        }
        if let Some(callee) = top.callee.filter(|_| !top.is_compiled()) {
            *tally.calls.entry((callee, lua.position)).or_default() += split.calls;
        }
    }

    let label = |id| Label::new(stacks.function(id), None);
    let function = |(definition, tally): (Definition, Tally)| {
        let call = costliest_first(tally.calls).into_iter().find(|&(_, micros)| micros > 0.0);
        Some(FunctionTime {
            label: label(costliest_first(tally.names).first()?.0),
            definition,
            split: tally.split,
            uncompiled: tally.uncompiled,
            call: call.map(|((id, line), _)| Call { callee: label(id), line }),
        })
    };
    let mut functions: Vec<_> = functions.into_iter().filter_map(function).collect();
    functions.sort_by(|a, b| b.split.sum().total_cmp(&a.split.sum()).then(a.label.cmp(&b.label)));

    let trace = |(id, (micros, inlined))| {
        let Function::Trace { number, chunk, defined_line, start_line, has_lines } =
            stacks.function(id).clone()
        else {
            return None;
        };
        let starts_in = Function::Lua {
            name: Default::default(),
            chunk,
            line: defined_line,
            marks: Default::default(),
        };
        let inlined = costliest_first(inlined).into_iter().map(|(id, micros)| (label(id), micros));
        let (start, functions) =
            (Label::new(&starts_in, Some(start_line)), has_lines.then(|| inlined.collect()));
        Some(TraceTime { number, start, micros, functions })
    };
    let mut traces: Vec<_> = traces.into_iter().filter_map(trace).collect();
    traces.sort_by(|a, b| {
        b.micros.total_cmp(&a.micros).then((a.number, &a.start).cmp(&(b.number, &b.start)))
    });
    (total, functions, traces)
}

fn costliest_first<K: Ord>(costs: FxHashMap<K, f64>) -> Vec<(K, f64)> {
    let mut costs: Vec<_> = costs.into_iter().collect();
    costs.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
    costs
}
