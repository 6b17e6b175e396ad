//! Divides CPU time by the way in which the code ran.

use std::ops::AddAssign;

use ljprof_core::analysis::{Metric, Profile};
use ljprof_core::event::{Frame, Function, FunctionId, Marker, Role, StackId};
use ljprof_core::jit::Lines;
use ljprof_core::stacks::Stacks;
use rustc_hash::FxHashMap;

use super::definition::Definition;
use crate::view::Label;

const FFI_CALL: &[u8] = b"ffi.__call";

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

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub split: Split,
    /// These two are parts of `split.other`.
    pub compiler: f64,
    pub profiler: f64,
    /// Under no Lua function, and not the profiler's.
    pub outside_lua: f64,
}

/// The samples in which a function was the innermost Lua one.
pub struct FunctionTime {
    pub label: Label,
    pub definition: Definition,
    pub split: Split,
    /// Its time in the interpreter and in the builtins that it called from there.
    pub uncompiled: f64,
    /// The builtins and C functions that it called from the interpreter, the costliest first.
    pub calls: Vec<Call>,
    /// The builtins that called it, with its time in the interpreter under each.
    pub callers: Vec<Call>,
}

pub struct Call {
    pub callee: Label,
    pub is_c_function: bool,
    /// The line that has most of the time.
    pub place: Label,
    pub micros: f64,
}

pub struct TraceTime {
    pub number: u32,
    pub start: Label,
    pub micros: f64,
    /// The Lua functions that it ran, the costliest first, or `None` if its lines are not known.
    pub functions: Option<Vec<(Label, f64)>>,
    pub lines: Lines,
}

/// What a stack shows from its innermost Lua frame on.
#[derive(Clone, Copy, Default)]
struct Top {
    lua: Option<Frame>,
    trace: Option<FunctionId>,
    /// The first builtin or C function outside any trace.
    callee: Option<Frame>,
    /// Whether that has gone on into C code that is not LuaJIT's, as `pcall` and the FFI do.
    is_foreign: bool,
    /// The builtin that called `lua`.
    caller: Option<Frame>,
    marker: Option<Marker>,
}

impl Top {
    fn of_each_stack(stacks: &Stacks) -> Vec<Self> {
        let mut tops = vec![Self::default()];
        for &(parent, frame) in stacks.nodes() {
            let top = tops[parent.0 as usize];
            tops.push(match stacks.function(frame.function) {
                Function::Lua { .. } => {
                    let is_builtin = |it: &Frame| builtin_name(stacks, *it).is_some();
                    let caller = top.callee.filter(is_builtin).filter(|_| !top.is_foreign);
                    Self { lua: Some(frame), caller, ..Self::default() }
                }
                // A builtin before it is one that it inlines.
                Function::Trace { .. } => {
                    Self { lua: top.lua, trace: Some(frame.function), ..Self::default() }
                }
                Function::Marker(Marker::Host | Marker::Truncated | Marker::Folded) => top,
                Function::Labels(_) | Function::Group(_) | Function::Holder { .. } => top,
                &Function::Marker(marker) => Self { marker: Some(marker), ..top },
                _ if frame.role == Role::Plumbing => top,
                function => {
                    let is_ffi =
                        top.callee.and_then(|it| builtin_name(stacks, it)) == Some(FFI_CALL);
                    let is_native = matches!(function, Function::Native { .. });
                    let is_foreign =
                        top.is_foreign || frame.role == Role::CFunction || (is_ffi && is_native);
                    Self { callee: top.callee.or(Some(frame)), is_foreign, ..top }
                }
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
            Self { marker: Some(_), .. } => &mut split.other,
            Self { callee: None, .. } if self.is_compiled() => &mut split.compiled,
            Self { callee: None, lua: Some(_), .. } => &mut split.interpreted,
            _ => &mut split.calls,
        } = micros;
        split
    }
}

fn builtin_name(stacks: &Stacks, frame: Frame) -> Option<&[u8]> {
    let Function::Builtin { name, .. } = stacks.function(frame.function) else { return None };
    Some(name)
}

/// By callee and whether Lua called it as a C function, and then by line.
type Calls = FxHashMap<(FunctionId, bool), FxHashMap<u32, f64>>;

fn add_call(calls: &mut Calls, callee: Frame, line: u32, micros: f64) {
    let lines = calls.entry((callee.function, callee.role == Role::CFunction)).or_default();
    *lines.entry(line).or_default() += micros;
}

fn list_calls(calls: Calls, stacks: &Stacks, within: FunctionId) -> Vec<Call> {
    let call = |((callee, is_c_function), lines): (_, FxHashMap<u32, f64>)| {
        let lines = costliest_first(lines);
        let micros = lines.iter().map(|&(_, micros)| micros).sum();
        let place = Label::new(stacks.function(within), Some(lines.first()?.0));
        let callee = Label::new(stacks.function(callee), None);
        (micros > 0.0).then_some(Call { callee, is_c_function, place, micros })
    };
    let mut calls: Vec<_> = calls.into_iter().filter_map(call).collect();
    calls.sort_by(|a, b| b.micros.total_cmp(&a.micros).then(a.callee.cmp(&b.callee)));
    calls
}

#[derive(Default)]
struct Tally {
    split: Split,
    uncompiled: f64,
    names: FxHashMap<FunctionId, f64>,
    calls: Calls,
    callers: Calls,
}

/// Gives the whole, the functions and the traces.
pub fn divide(profile: &Profile) -> (Totals, Vec<FunctionTime>, Vec<TraceTime>) {
    let (stacks, tops) = (&profile.stacks, Top::of_each_stack(&profile.stacks));
    let mut total = Totals::default();
    let mut functions = FxHashMap::<Definition, Tally>::default();
    let mut traces = FxHashMap::<FunctionId, (f64, FxHashMap<FunctionId, f64>)>::default();
    for (StackId(stack), weight) in profile.weights(Metric::Cpu) {
        let (top, micros) = (tops[stack as usize], weight.value);
        let split = top.split(micros);
        total.split += split;
        match top.marker {
            Some(Marker::Profiler) => total.profiler += micros,
            _ if top.lua.is_none() => total.outside_lua += micros,
            _ => {}
        }
        if top.marker == Some(Marker::Compiler) {
            total.compiler += micros;
        }
        if let Some(trace) = top.trace.filter(|_| top.marker.is_none()) {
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
        if top.is_compiled() {
            continue;
        }
        let is_builtin = |callee| builtin_name(stacks, callee).is_some() && !top.is_foreign;
        let is_uncompiled = top.callee.is_none_or(is_builtin);
        if is_uncompiled {
            tally.uncompiled += split.interpreted + split.calls;
        }
        if let Some(callee) = top.callee.filter(|it| is_uncompiled || it.role == Role::CFunction) {
            add_call(&mut tally.calls, callee, lua.position, split.calls);
        }
        if let Some(caller) = top.caller {
            add_call(&mut tally.callers, caller, 0, split.interpreted);
        }
    }

    let label = |id| Label::new(stacks.function(id), None);
    let function = |(definition, tally): (Definition, Tally)| {
        let id = costliest_first(tally.names).first()?.0;
        Some(FunctionTime {
            label: label(id),
            definition,
            split: tally.split,
            uncompiled: tally.uncompiled,
            calls: list_calls(tally.calls, stacks, id),
            callers: list_calls(tally.callers, stacks, id),
        })
    };
    let mut functions: Vec<_> = functions.into_iter().filter_map(function).collect();
    functions.sort_by(|a, b| b.split.sum().total_cmp(&a.split.sum()).then(a.label.cmp(&b.label)));

    let trace = |(id, (micros, inlined))| {
        let Function::Trace { number, chunk, defined_line, start_line, lines } =
            stacks.function(id).clone()
        else {
            return None;
        };
        let (name, marks) = Default::default();
        let starts_in = Function::Lua { name, chunk, line: defined_line, marks };
        let inlined = costliest_first(inlined).into_iter().map(|(id, micros)| (label(id), micros));
        let (start, functions) = (
            Label::new(&starts_in, Some(start_line)),
            (lines == Lines::Known).then(|| inlined.collect()),
        );
        Some(TraceTime { number, start, micros, functions, lines })
    };
    let mut traces: Vec<_> = traces.into_iter().filter_map(trace).collect();
    // A sample on the way into or out of a trace has no lines, though the trace has.
    traces.sort_by_cached_key(|it| (it.number, it.start.clone(), it.lines));
    traces.dedup_by(|rest, kept| {
        let is_same = (rest.number, &rest.start) == (kept.number, &kept.start)
            && rest.lines == Lines::Unknown;
        kept.micros += if is_same { rest.micros } else { 0.0 };
        is_same
    });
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
