//! Sums trace aborts by line, and finds those that explain a function's time in the interpreter.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ljprof_core::analysis::Profile;
use ljprof_core::event::{Frame, Function, StackId};
use ljprof_core::jit::Limits;
use ljprof_core::luajit::trace::aborts::{Bearing, Reason};
use rustc_hash::{FxHashMap, FxHashSet};

use super::definition::Definition;
use super::hints;
use crate::text::plain;
use crate::view::Label;

/// Every time that the compiler gave up at one line for one reason.
pub struct Abort {
    pub place: Label,
    /// The builtin that the line was calling.
    pub builtin: Option<String>,
    pub reason: String,
    pub bearing: Bearing,
    pub hint: Option<String>,
    pub count: u64,
    /// Where the traces began, and how many times.
    pub starts: BTreeMap<Label, u64>,
    begun_in: FxHashSet<Definition>,
    /// The functions that were on the stack within those traces.
    passed_through: FxHashSet<Definition>,
    ended_in: Option<Definition>,
}

impl Abort {
    /// The function that the trace ran into, if that is not compiled for reasons of its own.
    pub fn obstacle(&self) -> Option<&Definition> {
        self.ended_in.as_ref().filter(|_| self.bearing == Bearing::Indirect)
    }
}

pub struct Aborts {
    /// Causes come first, and then the most frequent.
    pub all: Vec<Abort>,
    /// Places in `all`.
    begun_in: FxHashMap<Definition, Vec<usize>>,
    passed_through: FxHashMap<Definition, Vec<usize>>,
}

fn by_line(profile: &Profile, limits: Option<&Limits>) -> Vec<Abort> {
    let stacks = &profile.stacks;
    let function = |frame: Frame| stacks.function(frame.function);
    let lua_frames = |stack: StackId| {
        stacks.frames(stack).filter(move |&frame| matches!(function(frame), Function::Lua { .. }))
    };
    let label = |frame| Label::new(function(frame), Some(frame.position));
    let mut aborts = BTreeMap::new();
    for (abort, &count) in &profile.trace_aborts {
        let Some(start) = stacks.frames(abort.start).next() else { continue };
        let end = lua_frames(abort.stack).next().unwrap_or(start);
        let builtin = stacks.frames(abort.stack).next().and_then(|leaf| match function(leaf) {
            Function::Builtin { name, .. } => Some(plain(name)),
            _ => None,
        });
        let key = (label(end), builtin, plain(&abort.reason));
        let sum = aborts.entry(key).or_insert_with_key(|key| {
            let ((place, builtin, reason), known) = (key.clone(), Reason::find(&abort.reason));
            Abort {
                place,
                builtin,
                reason,
                bearing: known.map_or(Bearing::Cause, |known| known.bearing),
                hint: known.and_then(|known| {
                    let remedy = known.hint?;
                    Some(
                        known
                            .limit
                            .map_or(remedy.into(), |it| hints::for_limit(remedy, it, limits)),
                    )
                }),
                count: 0,
                starts: BTreeMap::new(),
                begun_in: FxHashSet::default(),
                passed_through: FxHashSet::default(),
                ended_in: Definition::of(function(end)),
            }
        });
        for total in [&mut sum.count, sum.starts.entry(label(start)).or_default()] {
            *total = total.saturating_add(count);
        }
        sum.begun_in.extend(Definition::of(function(start)));
        let passed = lua_frames(abort.stack).filter_map(|frame| Definition::of(function(frame)));
        sum.passed_through.extend(passed);
    }
    let mut aborts: Vec<_> = aborts.into_values().collect();
    aborts.sort_by_key(|abort| (abort.bearing, Reverse(abort.count)));
    aborts
}

impl Aborts {
    pub fn new(profile: &Profile, limits: Option<&Limits>) -> Self {
        let all = by_line(profile, limits);
        let index = |functions: fn(&Abort) -> &FxHashSet<Definition>| {
            let mut places = FxHashMap::<_, Vec<_>>::default();
            for (place, abort) in all.iter().enumerate() {
                for function in functions(abort) {
                    places.entry(function.clone()).or_default().push(place);
                }
            }
            places
        };
        let (begun_in, passed_through) = (index(|it| &it.begun_in), index(|it| &it.passed_through));
        Self { all, begun_in, passed_through }
    }

    /// The places of those that bear on `function`, the most telling first. It has only the
    /// strongest bearing that there is: beside a cause, the rest is noise.
    pub fn explaining(&self, function: &Definition) -> Vec<usize> {
        let begun_in = |function| self.begun_in.get(function).into_iter().flatten().copied();
        let passing = self.passed_through.get(function).into_iter().flatten().copied();
        let mut seen = FxHashSet::default();
        let mut found: Vec<_> =
            begun_in(function).chain(passing).filter(|&index| seen.insert(index)).collect();

        // A trace that ran into uncompiled code failed for whatever keeps that code uncompiled.
        let (mut followed, mut next) = (FxHashSet::default(), 0);
        while let Some(abort) = found.get(next).map(|&index| &self.all[index]) {
            next += 1;
            if let Some(obstacle) = abort.obstacle().filter(|&it| followed.insert(it)) {
                found.extend(begun_in(obstacle).filter(|&index| seen.insert(index)));
            }
        }
        let strongest = found.iter().map(|&index| self.all[index].bearing).min();
        found.retain(|&index| Some(self.all[index].bearing) == strongest);
        found
    }
}
