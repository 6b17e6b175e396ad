//! Folded stacks, parsed.

use std::fmt;

pub struct Folded {
    pub stacks: Vec<Stack>,
}

pub struct Stack {
    /// From the root to the leaf.
    pub frames: Vec<Frame>,
    pub weight: f64,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Frame {
    pub text: String,
}

impl Folded {
    pub fn parse(text: &str) -> Self {
        let parse_line = |line: &str| {
            let (frames, weight) = line.rsplit_once(' ').expect(line);
            let frames = frames.split(';').map(|text| Frame { text: text.into() }).collect();
            Stack { frames, weight: weight.parse().expect(line) }
        };
        Self { stacks: text.lines().map(parse_line).collect() }
    }

    /// The stacks that pass through a script, without those of the host's own start-up.
    pub fn of_script(mut self, file: &str) -> Self {
        let is_in_it = |frame: &Frame| frame.place().is_some_and(|place| place.0 == file);
        self.stacks.retain(|stack| stack.frames.iter().any(is_in_it));
        self
    }

    pub fn total(&self) -> f64 {
        self.sum(|_| true)
    }

    /// The weight of the stacks that hold a frame of this name.
    pub fn under(&self, name: &str) -> f64 {
        self.sum(|stack| stack.has(name))
    }

    pub fn sum(&self, is_wanted: impl Fn(&Stack) -> bool) -> f64 {
        self.stacks.iter().filter(|stack| is_wanted(stack)).fold(0.0, |sum, s| sum + s.weight)
    }
}

impl Stack {
    pub fn has(&self, name: &str) -> bool {
        self.frames.iter().any(|frame| frame.name() == name)
    }

    /// The file and line of the innermost Lua frame.
    pub fn lua_leaf(&self) -> Option<(&str, u32)> {
        self.frames.iter().rev().find_map(Frame::place)
    }
}

impl Frame {
    /// `f` for `f (a.lua:1)`, `pcall` for `pcall [builtin]`, and all of `[GC]`.
    pub fn name(&self) -> &str {
        let end = if self.place().is_some() { self.text.find(" (") } else { self.text.rfind(" [") };
        &self.text[..end.unwrap_or(self.text.len())]
    }

    /// The file and line of a Lua frame.
    pub fn place(&self) -> Option<(&str, u32)> {
        let (file, line) = self.text.split_once(" (")?.1.strip_suffix(')')?.rsplit_once(':')?;
        Some((file, line.parse().ok()?))
    }

    pub fn is_builtin(&self) -> bool {
        self.text.ends_with(" [builtin]")
    }
}

impl fmt::Display for Stack {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let frames: Vec<_> = self.frames.iter().map(|frame| frame.text.as_str()).collect();
        write!(f, "{} {}", frames.join(";"), self.weight)
    }
}

impl fmt::Display for Folded {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.stacks.iter().try_for_each(|stack| writeln!(f, "{stack}"))
    }
}
