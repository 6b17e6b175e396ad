//! Gives the stacks of every file the profile's numbers, and knows which are selected.
//! Once the profile has too many, it folds the new ones.

use super::Selection;
use super::selection::FramePattern;
use crate::event::{Frame, Function, FunctionId, Marker, Role, StackId};
use crate::stacks::{LeafEnd, Stacks};

const UNKNOWN: u8 = 1;
const FOCUSED: u8 = 2;
const IGNORED: u8 = 4;
const FOLDED: u8 = 8;

/// One of the current file's stacks.
#[derive(Clone, Copy)]
pub struct Slot {
    /// Empty while it waits to be folded, which few do: most are only the callers of others.
    pub stack: StackId,
    /// Those of all its frames, also of the ones that are folded away.
    marks: u8,
    /// The heap that last used it, and its account there. This saves a look-up an event.
    pub last_use: (u32, u32),
}

impl Slot {
    #[inline]
    pub fn is_selected(&self) -> bool {
        self.marks & (FOCUSED | IGNORED) == FOCUSED
    }

    pub fn has_unknown_frame(&self) -> bool {
        self.marks & UNKNOWN != 0
    }
}

pub struct Tree<'a> {
    pub stacks: Stacks,
    /// How many stacks are kept whole. Each length of leaf end can add a quarter as many.
    pub whole_stacks: usize,
    focus: Option<FramePattern<'a>>,
    ignore: Option<FramePattern<'a>>,
    /// By the profile's function number, so that a pattern sees each function once.
    marks: Vec<u8>,
    /// By the file's numbers, which start again at each `Event::Renumber`.
    functions: Vec<FunctionId>,
    slots: Vec<Slot>,
    /// For each slot, its parent by the file's number, and its leaf by the profile's.
    definitions: Vec<(StackId, Frame)>,
}

impl<'a> Tree<'a> {
    pub fn new(selection: &Selection<'a>) -> Self {
        let (stacks, marks, functions, slots, definitions) = Default::default();
        let Selection { focus, ignore, .. } = *selection;
        let mut tree =
            Self { stacks, whole_stacks: 1, focus, ignore, marks, functions, slots, definitions };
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
        let id = self.intern_function(function);
        self.functions.push(id);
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
        let frame = Frame { function: self.functions[frame.function.0 as usize], ..frame };
        let (below, marks) = if parent == StackId::EMPTY {
            (Some(StackId::EMPTY), 0)
        } else {
            let Slot { stack, marks, .. } = self.slots[parent.0 as usize];
            (Some(stack).filter(|_| marks & FOLDED == 0), marks)
        };
        let whole = below.and_then(|below| self.extend(below, frame, self.has_room(0)));
        let folded = if whole.is_some() { 0 } else { FOLDED };
        self.definitions.push((parent, frame));
        self.slots.push(Slot {
            stack: whole.unwrap_or(StackId::EMPTY),
            marks: marks | self.marks[frame.function.0 as usize] | folded,
            last_use: (0, 0),
        });
    }

    #[inline]
    pub fn slot(&mut self, in_file: StackId) -> &mut Slot {
        let index = in_file.0 as usize;
        if self.slots[index].stack == StackId::EMPTY {
            self.slots[index].stack = self.fold(in_file);
        }
        &mut self.slots[index]
    }

    /// The longest leaf end that the profile has, or has room for, under `[folded]`.
    #[cold]
    fn fold(&mut self, in_file: StackId) -> StackId {
        let function = self.intern_function(&Function::Marker(Marker::Folded));
        let root = Frame { function, position: 0, role: Role::Plain };
        let root = self.stacks.push(StackId::EMPTY, root);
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
                let (parent, frame) = self.definitions[in_file.0 as usize];
                in_file = parent;
                frame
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
