//! Numbers functions and stacks, so that each is stored once.

use rustc_hash::FxHashMap;

use crate::event::{Frame, Function, FunctionId, Role, StackId};

/// A tree of stacks. Its numbers are those of `Event::Function` and `Event::Stack`.
#[derive(Clone, Debug, Default)]
pub struct Stacks {
    functions: Vec<Function>,
    function_ids: FxHashMap<Function, FunctionId>,
    nodes: Vec<(StackId, Frame)>,
    node_ids: FxHashMap<(StackId, Frame), StackId>,
}

impl Stacks {
    pub fn intern_function(&mut self, function: &Function) -> FunctionId {
        if let Some(&id) = self.function_ids.get(function) {
            return id;
        }
        let id = FunctionId(self.functions.len() as u32);
        self.functions.push(function.clone());
        self.function_ids.insert(function.clone(), id);
        id
    }

    /// Puts `function` in the place of another, in every stack.
    pub fn replace_function(&mut self, id: FunctionId, function: Function) {
        let old = std::mem::replace(&mut self.functions[id.0 as usize], function.clone());
        self.function_ids.remove(&old);
        self.function_ids.insert(function, id);
    }

    /// The stack made of `parent` and one more frame.
    pub fn push(&mut self, parent: StackId, frame: Frame) -> StackId {
        *self.node_ids.entry((parent, frame)).or_insert_with(|| {
            self.nodes.push((parent, frame));
            StackId(self.nodes.len() as u32)
        })
    }

    /// As `push`, for a frame that has no place within its function.
    pub fn push_plain(&mut self, parent: StackId, function: FunctionId) -> StackId {
        self.push(parent, Frame { function, position: 0, role: Role::Plain })
    }

    /// As `push`, if that stack has a number already.
    pub fn find(&self, parent: StackId, frame: Frame) -> Option<StackId> {
        self.node_ids.get(&(parent, frame)).copied()
    }

    pub fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id.0 as usize]
    }

    /// Every function, in order of number.
    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    /// Every stack as its parent and its leaf, in order of number: the first is `StackId(1)`.
    pub fn nodes(&self) -> &[(StackId, Frame)] {
        &self.nodes
    }

    /// A stack's parent and leaf, or `None` for the empty stack.
    pub fn split(&self, stack: StackId) -> Option<(StackId, Frame)> {
        self.nodes.get((stack.0 as usize).checked_sub(1)?).copied()
    }

    /// A stack without its labels, and those.
    pub fn split_labels(&self, stack: StackId) -> (StackId, Option<FunctionId>) {
        let has_labels =
            |(_, leaf): &(_, Frame)| matches!(self.function(leaf.function), Function::Labels(_));
        let split = self.split(stack).filter(has_labels);
        split.map_or((stack, None), |(parent, leaf)| (parent, Some(leaf.function)))
    }

    /// A stack's frames, leaf first.
    pub fn frames(&self, mut stack: StackId) -> impl Iterator<Item = Frame> + '_ {
        std::iter::from_fn(move || {
            let (parent, frame) = self.split(stack)?;
            stack = parent;
            Some(frame)
        })
    }
}

/// How much of a stack is kept under `[folded]`.
#[derive(Clone, Copy)]
pub struct LeafEnd {
    lua_frames: usize,
    /// Of all kinds.
    frames: usize,
}

impl LeafEnd {
    pub const LONG: Self = Self { lua_frames: 8, frames: 24 };
    /// For when even the long ends are too many.
    pub const SHORT: Self = Self { lua_frames: 1, frames: 12 };

    /// How many frames it keeps, given whether each is a Lua function's, leaf first.
    pub fn length(self, is_lua: impl Iterator<Item = bool>) -> usize {
        let mut lua_frames = 0;
        let is_kept = |&is_lua: &bool| {
            let has_room = lua_frames < self.lua_frames;
            lua_frames += usize::from(is_lua);
            has_room
        };
        is_lua.take(self.frames).take_while(is_kept).count()
    }
}

/// Copies the stacks that are still wanted into a new tree, and leaves the rest behind.
pub struct Renumbering<'a> {
    old: &'a Stacks,
    new: Stacks,
    copies: FxHashMap<StackId, StackId>,
}

impl<'a> Renumbering<'a> {
    pub fn new(old: &'a Stacks) -> Self {
        let copies = [(StackId::EMPTY, StackId::EMPTY)].into_iter().collect();
        Self { old, new: Stacks::default(), copies }
    }

    pub fn function(&mut self, function: FunctionId) -> FunctionId {
        self.new.intern_function(self.old.function(function))
    }

    pub fn stack(&mut self, mut stack: StackId) -> StackId {
        let mut missing = Vec::new();
        while !self.copies.contains_key(&stack)
            && let Some((parent, frame)) = self.old.split(stack)
        {
            missing.push((stack, frame));
            stack = parent;
        }
        let mut copy = self.copies[&stack];
        for (original, frame) in missing.into_iter().rev() {
            let function = self.function(frame.function);
            copy = self.new.push(copy, Frame { function, ..frame });
            self.copies.insert(original, copy);
        }
        copy
    }

    pub fn finish(self) -> Stacks {
        self.new
    }
}
