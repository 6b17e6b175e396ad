//! Gives the stacks of every file the profile's numbers, and knows which are selected.
//! Once the profile has too many, it folds the new ones.

use rustc_hash::FxHashMap;

use super::Selection;
use super::labelling::{Labelling, SetId};
use super::selection::FramePattern;
use crate::event::{Frame, Function, FunctionId, Marker, Role, StackId};
use crate::stacks::{LeafEnd, Stacks};

const UNKNOWN: u8 = 1;
const FOCUSED: u8 = 2;
const IGNORED: u8 = 4;
const WRONG_LABELS: u8 = 8;

/// One of the current file's stacks.
#[derive(Clone, Copy)]
pub struct Slot {
    /// Empty until an event has it, which few do: most are only the callers of others.
    pub stack: StackId,
    pub labels: SetId,
    /// Those of all its frames, also of the ones that are folded away.
    marks: u8,
    /// The heap that last used it, and its account there. This saves a look-up an event.
    pub last_use: (u32, u32),
}

impl Slot {
    #[inline]
    pub fn is_selected(&self) -> bool {
        self.marks & (FOCUSED | IGNORED | WRONG_LABELS) == FOCUSED
    }

    /// For an event of a kind that has no labels.
    pub fn has_selected_frames(&self) -> bool {
        self.marks & (FOCUSED | IGNORED) == FOCUSED
    }

    pub fn has_unknown_frame(&self) -> bool {
        self.marks & UNKNOWN != 0
    }
}

/// One of the current file's functions, by the profile's numbers.
#[derive(Clone, Copy)]
enum Defined {
    Frame(FunctionId),
    Labels(SetId),
}

/// What a slot is made of, but for its labels.
#[derive(Clone, Copy)]
struct Definition {
    /// By the file's number.
    parent: StackId,
    leaf: Frame,
    /// `None` if the profile has no room for it.
    whole: Option<StackId>,
}

pub struct Tree<'a> {
    pub stacks: Stacks,
    pub labelling: Labelling<'a>,
    /// How many stacks are kept whole. Each length of leaf end can add a quarter as many.
    pub whole_stacks: usize,
    focus: Option<FramePattern<'a>>,
    ignore: Option<FramePattern<'a>>,
    /// By the profile's function number, so that a pattern sees each function once.
    marks: Vec<u8>,
    /// By a root and a stack, the copy of that stack under it.
    grafts: FxHashMap<(StackId, StackId), StackId>,
    /// By the file's numbers, which start again at each `Event::Renumber`.
    functions: Vec<Defined>,
    slots: Vec<Slot>,
    definitions: Vec<Definition>,
}

impl<'a> Tree<'a> {
    pub fn new(selection: &Selection<'a>) -> Self {
        let (stacks, marks, grafts, functions, slots, definitions) = Default::default();
        let (Selection { focus, ignore, .. }, labelling) = (selection, Labelling::new(selection));
        let (focus, ignore, whole_stacks) = (*focus, *ignore, 1);
        let mut tree = Self {
            stacks,
            labelling,
            whole_stacks,
            focus,
            ignore,
            marks,
            grafts,
            functions,
            slots,
            definitions,
        };
        // An event with no stack still has to show up somewhere.
        tree.define_function(&Function::Marker(Marker::Unknown));
        let frame = Frame { function: FunctionId(0), position: 0, role: Role::Plain };
        tree.define_stack(StackId::EMPTY, frame);
        tree.renumber();
        tree
    }

    pub fn renumber(&mut self) {
        self.functions.clear();
        self.slots.truncate(1);
        self.definitions.truncate(1);
    }

    /// With the empty one.
    pub fn stacks_in_file(&self) -> usize {
        self.slots.len()
    }

    pub fn define_function(&mut self, function: &Function) {
        let defined = match function {
            Function::Labels(labels) => Defined::Labels(self.labelling.intern(labels)),
            _ => Defined::Frame(self.intern_function(function)),
        };
        self.functions.push(defined);
    }

    fn intern_function(&mut self, function: &Function) -> FunctionId {
        let id = self.stacks.intern_function(function);
        if id.0 as usize == self.marks.len() {
            let mark = |holds: bool, mark: u8| if holds { mark } else { 0 };
            self.marks.push(
                mark(matches!(function, Function::Marker(Marker::Unknown)), UNKNOWN)
                    | mark(self.focus.is_none_or(|matches| matches(function)), FOCUSED)
                    | mark(self.ignore.is_some_and(|matches| matches(function)), IGNORED),
            );
        }
        id
    }

    pub fn define_stack(&mut self, parent: StackId, frame: Frame) {
        let below = parent.0 as usize;
        let (definition, labels, marks) = match self.functions[frame.function.0 as usize] {
            Defined::Labels(set) => (self.definitions[below], set, self.slots[below].marks),
            Defined::Frame(function) => {
                let (whole, marks) = match parent {
                    StackId::EMPTY => (Some(parent), 0),
                    _ => (self.definitions[below].whole, self.slots[below].marks),
                };
                let leaf = Frame { function, ..frame };
                let whole = whole.and_then(|below| self.extend(below, leaf, self.has_room(0)));
                (Definition { parent, leaf, whole }, 0, marks | self.marks[function.0 as usize])
            }
        };
        let wrong = if self.labelling.is_selected(labels) { 0 } else { WRONG_LABELS };
        let marks = marks & !WRONG_LABELS | wrong;
        self.definitions.push(definition);
        self.slots.push(Slot { stack: StackId::EMPTY, labels, marks, last_use: (0, 0) });
    }

    #[inline]
    pub fn slot(&mut self, in_file: StackId) -> &mut Slot {
        let index = in_file.0 as usize;
        if self.slots[index].stack == StackId::EMPTY {
            self.slots[index].stack = self.place(in_file);
        }
        &mut self.slots[index]
    }

    #[cold]
    fn place(&mut self, in_file: StackId) -> StackId {
        let index = in_file.0 as usize;
        let stack = self.definitions[index].whole.unwrap_or_else(|| self.fold(in_file));
        let root = self.root(self.slots[index].labels, None);
        self.graft(root, stack)
    }

    /// The stack of a slot with these labels, set apart under `[idle]`.
    pub fn idle(&mut self, stack: StackId, labels: SetId) -> StackId {
        let root = self.root(labels, None);
        let mut frames: Vec<_> = self.stacks.frames(stack).collect();
        frames.truncate(frames.len() - self.stacks.frames(root).count());
        let idle = self.root(labels, Some(Marker::Idle));
        frames.into_iter().rev().fold(idle, |below, frame| self.stacks.push(below, frame))
    }

    pub fn push_holder(&mut self, below: StackId, function: &Function) -> StackId {
        let function = self.intern_function(function);
        self.stacks.push_plain(below, function)
    }

    fn root(&mut self, labels: SetId, marker: Option<Marker>) -> StackId {
        let roots = self.labelling.roots(labels).into_iter().chain(marker.map(Function::Marker));
        roots.fold(StackId::EMPTY, |below, function| {
            let function = self.intern_function(&function);
            self.stacks.push_plain(below, function)
        })
    }

    /// With no room left, only the leaf is kept under `root`.
    fn graft(&mut self, root: StackId, mut stack: StackId) -> StackId {
        if root == StackId::EMPTY {
            return stack;
        }
        let mut missing = Vec::new();
        while !self.grafts.contains_key(&(root, stack))
            && let Some((parent, frame)) = self.stacks.split(stack)
        {
            missing.push((stack, frame));
            stack = parent;
        }
        if let Some(&(_, leaf)) = missing.first().filter(|_| !self.has_room(4)) {
            let folded = self.intern_function(&Function::Marker(Marker::Folded));
            let folded = self.stacks.push_plain(root, folded);
            return self.stacks.push(folded, leaf);
        }
        let below = self.grafts.get(&(root, stack)).copied().unwrap_or(root);
        missing.into_iter().rev().fold(below, |below, (original, frame)| {
            *self.grafts.entry((root, original)).or_insert(self.stacks.push(below, frame))
        })
    }

    /// The longest leaf end that the profile has, or has room for, under `[folded]`.
    #[cold]
    fn fold(&mut self, in_file: StackId) -> StackId {
        let function = self.intern_function(&Function::Marker(Marker::Folded));
        let root = self.stacks.push_plain(StackId::EMPTY, function);
        let fitting =
            [(LeafEnd::LONG, 1), (LeafEnd::SHORT, 2)].into_iter().find_map(|(end, quarters)| {
                let frames = || self.frames(in_file).take_while(|frame| frame.function != function);
                let is_lua = |frame: Frame| {
                    matches!(self.stacks.function(frame.function), Function::Lua { .. })
                };
                let kept: Vec<_> = frames().take(end.length(frames().map(is_lua))).collect();
                let may_add = self.has_room(quarters);
                kept.into_iter()
                    .rev()
                    .try_fold(root, |below, frame| self.extend(below, frame, may_add))
            });
        fitting.unwrap_or(root)
    }

    /// Those of one of the file's stacks, leaf first.
    fn frames(&self, mut in_file: StackId) -> impl Iterator<Item = Frame> + '_ {
        std::iter::from_fn(move || {
            (in_file != StackId::EMPTY).then(|| {
                let Definition { parent, leaf, .. } = self.definitions[in_file.0 as usize];
                in_file = parent;
                leaf
            })
        })
    }

    fn has_room(&self, extra_quarters: usize) -> bool {
        self.stacks.nodes().len() < self.whole_stacks + self.whole_stacks / 4 * extra_quarters
    }

    fn extend(&mut self, below: StackId, frame: Frame, may_add: bool) -> Option<StackId> {
        if may_add { Some(self.stacks.push(below, frame)) } else { self.stacks.find(below, frame) }
    }
}
