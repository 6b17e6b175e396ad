//! Remembers where functions are stored, since a search is slow, and keeps the searches for those
//! that are stored nowhere to a small share of the time. Signal-safe, once it is made.

use std::hash::BuildHasher;

use ljprof_core::luajit::heap::Callee;
use ljprof_core::luajit::names::{self, Name};
use ljprof_core::luajit::stored::{Path, Running};
use ljprof_core::luajit::walk::RawFrame;
use rustc_hash::FxBuildHasher;

use super::inlined;
use super::view::View;
use crate::sys::clock;

const MOST_FOUND: usize = 512;
const MOST_MISSES: usize = 64;
/// In the units of a search's cost. A second earns a few milliseconds of searching.
const EARNED_A_SECOND: u64 = 300_000;
const MOST_SAVED: u64 = 10 * EARNED_A_SECOND;
/// Where some closures of a function are stored, so many may not be before the rest have to wait.
const MISSES_AMONG_SIBLINGS: u32 = 16;
/// The wait doubles from a second, so many times.
const DOUBLINGS: u32 = 4;

/// Stands for a stored name. It is 0 for none, and otherwise above any address. What names a
/// trace with no lines is the reason for that, so there it is a `Lines`.
pub type NameId = u64;

#[derive(Default)]
pub struct Searches {
    /// By VM and function object.
    found: Recent<Found, MOST_FOUND>,
    /// By that, and by VM and code.
    misses: Recent<Miss, MOST_MISSES>,
    /// The time up to which all that was earned is spent.
    spent_until: u64,
}

struct Found {
    path: Path,
    name: NameId,
    code: u64,
    generation: u64,
    /// See [`names::may_call_sibling`].
    may_call_sibling: bool,
}

struct Miss {
    count: u32,
    next_try: u64,
}

/// The function of a frame that can have a stored name.
struct Subject<'a, 'v> {
    running: Running<'a, View<'v>>,
    object: u64,
    code: u64,
    has_name: bool,
    /// Whether no other function can come to have its address and code, until code is loaded.
    is_unique: bool,
}

impl<'a, 'v> Subject<'a, 'v> {
    fn of(view: &'a View<'v>, frame: RawFrame) -> Option<Self> {
        let (vm, base, callee) = match frame {
            RawFrame::Lua(lua) if lua.called_by_c => {
                (lua.vm, lua.base, Callee::Lua { proto: lua.proto })
            }
            RawFrame::C { vm, address, base } => (vm, base, Callee::C { address }),
            _ => return None,
        };
        let (heap, definitions) = (view.vm_at(vm)?.heap(view), &view.notes_of(vm)?.definitions);
        let (code, name, is_only) = match callee {
            Callee::Lua { proto: address } => {
                let proto = heap.proto(address);
                let name = definitions.name(proto);
                // A main chunk is stored nowhere, and a name with a table in it says enough.
                if name.is_some_and(|name| name == b"main chunk" || name.contains(&b'.')) {
                    return None;
                }
                (address, name, !proto.has_many_closures())
            }
            Callee::C { address } => (address, None, false),
            Callee::Builtin { .. } => return None,
        };
        let running = Running::at(heap, base, definitions.registry)?;
        let (is_unique, vm) = (is_only || running.identity == code, u64::from(vm) << 48);
        let (object, code) = (running.identity | vm, code | vm);
        (running.callee == callee).then_some(Self {
            running,
            object,
            code,
            has_name: name.is_some(),
            is_unique,
        })
    }
}

impl Searches {
    /// The stored name of this very function object. `generation` changes when code is loaded.
    #[inline]
    pub fn id(&mut self, view: &View, frame: RawFrame, generation: u64) -> NameId {
        match frame {
            RawFrame::Lua(lua) if !lua.called_by_c => 0,
            RawFrame::Lua(_) | RawFrame::C { .. } => {
                self.look_up(view, frame, generation).unwrap_or(0)
            }
            RawFrame::Trace { vm, number, has_lines: false, .. } => {
                view.notes_of(vm).map_or(0, |notes| inlined::why_unknown(notes, number) as NameId)
            }
            _ => 0,
        }
    }

    fn look_up(&mut self, view: &View, frame: RawFrame, generation: u64) -> Option<NameId> {
        let subject = Subject::of(view, frame)?;
        let is_current =
            |found: &&mut Found| (found.code, found.generation) == (subject.code, generation);
        if !subject.is_unique || self.found.get(subject.object).filter(is_current).is_none() {
            let name = FxBuildHasher.hash_one(self.find(view, frame, &subject)?) | 1 << 63;
            let found = self.found.get(subject.object)?;
            (found.name, found.generation) = (name, generation);
        }
        let found = self.found.get(subject.object)?;
        // After a tail call in a trace, the stack still holds the function that made it.
        let is_doubtful =
            found.may_call_sibling && matches!(frame, RawFrame::Lua(lua) if lua.compiled);
        (!is_doubtful).then_some(found.name)
    }

    /// The name that `id` has stood for.
    pub fn name(&mut self, view: &View, frame: RawFrame) -> Option<Name> {
        self.find(view, frame, &Subject::of(view, frame)?)
    }

    /// Whether, for now, every closure of this frame's code would get the same name.
    pub fn names_closures_alike(&mut self, view: &View, frame: RawFrame) -> bool {
        Subject::of(view, frame).is_none_or(|subject| {
            self.find(view, frame, &subject).is_none()
                && self.is_waiting(subject.code, clock::now())
                && !self.found.values.iter().any(|found| found.code == subject.code)
        })
    }

    fn find(&mut self, view: &View, frame: RawFrame, subject: &Subject) -> Option<Name> {
        let &Subject { ref running, object, code, has_name, .. } = subject;
        let known = self.found.get(object).filter(|found| found.code == code);
        if let Some(name) = known.and_then(|found| running.name_at(&found.path)) {
            return Some(name);
        }
        let now = clock::now();
        if self.spent_until > now || self.is_waiting(code, now) || self.is_waiting(object, now) {
            return None;
        }
        let outcome = running.search(has_name);
        let earned_in = |cost| cost * clock::SECOND / EARNED_A_SECOND;
        let oldest = now.saturating_sub(earned_in(MOST_SAVED));
        self.spent_until = self.spent_until.max(oldest) + earned_in(outcome.cost.into());
        let Some((path, name)) = outcome.found else {
            if outcome.has_siblings {
                self.miss(object, 0, now);
            }
            self.miss(code, if outcome.has_siblings { MISSES_AMONG_SIBLINGS } else { 0 }, now);
            return None;
        };
        let may_call_sibling = matches!(frame, RawFrame::Lua(lua) if view.vm_at(lua.vm).is_some_and(|vm| {
            names::may_call_sibling(vm.heap(view).proto(lua.proto), running.identity)
        }));
        self.found.set(object, Found { path, name: 0, code, generation: 0, may_call_sibling });
        Some(name)
    }

    fn is_waiting(&mut self, key: u64, now: u64) -> bool {
        self.misses.get(key).is_some_and(|miss| now < miss.next_try)
    }

    /// The first `free` misses bring no wait.
    fn miss(&mut self, key: u64, free: u32, now: u64) {
        let count = self.misses.get(key).map_or(0, |miss| miss.count);
        let wait = count.checked_sub(free).map_or(0, |over| clock::SECOND << over.min(DOUBLINGS));
        self.misses.set(key, Miss { count: count.saturating_add(1), next_try: now + wait });
    }
}

/// A map that forgets its oldest entry. It takes memory only as it fills, and never allocates again.
struct Recent<T, const MOST: usize> {
    keys: Vec<u64>,
    values: Vec<T>,
    oldest: usize,
}

impl<T, const MOST: usize> Default for Recent<T, MOST> {
    fn default() -> Self {
        Self { keys: Vec::with_capacity(MOST), values: Vec::with_capacity(MOST), oldest: 0 }
    }
}

impl<T, const MOST: usize> Recent<T, MOST> {
    fn get(&mut self, key: u64) -> Option<&mut T> {
        self.values.get_mut(self.keys.iter().position(|&known| known == key)?)
    }

    fn set(&mut self, key: u64, value: T) {
        if let Some(known) = self.get(key) {
            *known = value;
        } else if self.keys.len() < MOST {
            self.keys.push(key);
            self.values.push(value);
        } else {
            (self.keys[self.oldest], self.values[self.oldest]) = (key, value);
            self.oldest = (self.oldest + 1) % MOST;
        }
    }
}
