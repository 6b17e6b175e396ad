//! Gives the stacks of every file the profile's numbers, and knows which are selected.

use super::Selection;
use super::selection::FramePattern;
use crate::event::{Frame, Function, FunctionId, Marker, Role, StackId};
use crate::stacks::Stacks;

const UNKNOWN: u8 = 1;
const FOCUSED: u8 = 2;
const IGNORED: u8 = 4;

/// One of the current file's stacks.
#[derive(Clone, Copy)]
pub struct Slot {
    pub stack: StackId,
    /// Those of all its frames.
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
    focus: Option<FramePattern<'a>>,
    ignore: Option<FramePattern<'a>>,
    /// By the profile's function number, so that a pattern sees each function once.
    marks: Vec<u8>,
    /// By the file's numbers, which start again at each `Event::Renumber`.
    functions: Vec<FunctionId>,
    slots: Vec<Slot>,
}

impl<'a> Tree<'a> {
    pub fn new(selection: &Selection<'a>) -> Self {
        let (stacks, marks, functions, slots) = Default::default();
        let Selection { focus, ignore, .. } = *selection;
        let mut tree = Self { stacks, focus, ignore, marks, functions, slots };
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
    }

    pub fn define_function(&mut self, function: &Function) {
        let id = self.stacks.intern_function(function);
        if id.0 as usize == self.marks.len() {
            let mark = |holds: bool, mark: u8| if holds { mark } else { 0 };
            self.marks.push(
                mark(matches!(function, Function::Marker(Marker::Unknown)), UNKNOWN)
                    | mark(self.focus.is_none_or(|matches| matches(function)), FOCUSED)
                    | mark(self.ignore.is_some_and(|matches| matches(function)), IGNORED),
            );
        }
        self.functions.push(id);
    }

    pub fn define_stack(&mut self, parent: StackId, frame: Frame) {
        let parent = (parent != StackId::EMPTY).then(|| *self.slot(parent));
        let (parent, marks) = parent.map_or((StackId::EMPTY, 0), |slot| (slot.stack, slot.marks));
        let function = self.functions[frame.function.0 as usize];
        self.slots.push(Slot {
            stack: self.stacks.push(parent, Frame { function, ..frame }),
            marks: marks | self.marks[function.0 as usize],
            last_use: (0, 0),
        });
    }

    #[inline]
    pub fn slot(&mut self, in_file: StackId) -> &mut Slot {
        &mut self.slots[in_file.0 as usize]
    }
}
