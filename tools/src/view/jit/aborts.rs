//! Sums trace aborts by line, and finds those that explain a function's time in the interpreter.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ljprof_core::analysis::Profile;
use ljprof_core::event::{Frame, Function, StackId};
use ljprof_core::luajit::trace::aborts::{Bearing, Reason};
use rustc_hash::FxHashSet;

use super::definition::Definition;
use crate::text::plain;
use crate::view::Label;

/// Every time that the compiler gave up at one line for one reason.
pub struct Abort {
    pub place: Label,
    /// The builtin that the line was calling.
    pub builtin: Option<String>,
    pub reason: String,
    pub bearing: Bearing,
    pub hint: Option<&'static str>,
    pub count: u64,
    /// Where the traces began, and how many times.
    pub starts: BTreeMap<Label, u64>,
    begun_in: FxHashSet<Definition>,
    /// The functions that were on the stack within those traces.
    passed_through: FxHashSet<Definition>,
    ended_in: Option<Definition>,
}

/// Causes come first, and then the most frequent.
pub fn by_line(profile: &Profile) -> Vec<Abort> {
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
                hint: known.and_then(|known| known.hint),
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

/// The places in `aborts` of those that bear on `function`, the most telling first. It has only
/// the strongest bearing that there is: beside a cause, the rest is noise.
pub fn explaining(aborts: &[Abort], function: &Definition) -> Vec<usize> {
    let all = || 0..aborts.len();
    let is_own = |&index: &usize| aborts[index].begun_in.contains(function);
    let is_in_it = |index: &usize| aborts[*index].passed_through.contains(function);
    let mut found: Vec<_> = all().filter(is_own).collect();
    found.extend(all().filter(|index| !is_own(index) && is_in_it(index)));

    // A trace that ran into uncompiled code failed for whatever keeps that code uncompiled.
    let (mut seen, mut next): (FxHashSet<_>, _) = (found.iter().copied().collect(), 0);
    let mut followed = FxHashSet::default();
    while let Some(abort) = found.get(next).map(|&index| &aborts[index]) {
        next += 1;
        if let (Bearing::Indirect, Some(obstacle)) = (abort.bearing, &abort.ended_in)
            && followed.insert(obstacle)
        {
            let begun_there = all().filter(|&index| aborts[index].begun_in.contains(obstacle));
            found.extend(begun_there.filter(|&index| seen.insert(index)));
        }
    }
    let strongest = found.iter().map(|&index| aborts[index].bearing).min();
    found.retain(|&index| Some(aborts[index].bearing) == strongest);
    found
}
