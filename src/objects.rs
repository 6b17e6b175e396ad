//! The objects of a heap snapshot, and the references between them.

/// Names count from 1, and 0 is none.
pub type NameId = u32;

/// Files have these by their numbers, so the list only ever grows at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    /// The last object, which stands for the VM itself.
    Root,
    String,
    Table,
    Function,
    Prototype,
    Upvalue,
    Thread,
    Trace,
    Cdata,
    Userdata,
}

impl Kind {
    pub const ALL: [Self; 10] = [
        Self::Root,
        Self::String,
        Self::Table,
        Self::Function,
        Self::Prototype,
        Self::Upvalue,
        Self::Thread,
        Self::Trace,
        Self::Cdata,
        Self::Userdata,
    ];

    pub fn name(self) -> &'static str {
        [
            "[VM]",
            "string",
            "table",
            "function",
            "prototype",
            "upvalue",
            "coroutine",
            "trace",
            "cdata",
            "userdata",
        ][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Object {
    pub kind: Kind,
    /// With the blocks that it owns, such as a table's array.
    pub bytes: u32,
    /// Where code is defined or a thread has stopped, the type of cdata, or a string's contents.
    pub detail: NameId,
    /// A table's entries, or a [`ThreadState`].
    pub count: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadState {
    /// It has not begun, or has ended.
    Empty,
    Yielded,
    /// It is running, has resumed another, or is a fiber that waits.
    InCall,
    /// As either of those, with a main chunk as its first function.
    InScript,
    /// The one that the VM was made with, which runs nothing.
    Main,
}

/// As for [`Kind`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Link {
    /// A table's value, under a key that the program has named.
    Field,
    /// Any other value of a table.
    Entry,
    Key,
    /// From a function to an upvalue.
    Upvalue,
    /// From an upvalue to what it holds.
    Value,
    /// A slot of a thread's stack.
    Local,
    Metatable,
    Environment,
    /// To a prototype, a constant or a trace.
    Code,
    /// From a thread to the prototype in which it has stopped.
    Place,
    /// One of the roots that has a name.
    Root,
    /// What the VM keeps for itself.
    Internal,
    /// It keeps nothing alive.
    Weak,
}

impl Link {
    pub const ALL: [Self; 13] = [
        Self::Field,
        Self::Entry,
        Self::Key,
        Self::Upvalue,
        Self::Value,
        Self::Local,
        Self::Metatable,
        Self::Environment,
        Self::Code,
        Self::Place,
        Self::Root,
        Self::Internal,
        Self::Weak,
    ];
}

/// A link and its name, in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(u32);

impl Label {
    pub const MOST_NAMES: u32 = 1 << 28;

    #[inline]
    pub fn new(link: Link, name: NameId) -> Self {
        Self(name << 4 | link as u32)
    }

    pub fn from_bits(bits: u32) -> Option<Self> {
        Link::ALL.get(bits as usize & 15).map(|_| Self(bits))
    }

    pub fn bits(self) -> u32 {
        self.0
    }

    #[inline]
    pub fn link(self) -> Link {
        Link::ALL[self.0 as usize & 15]
    }

    #[inline]
    pub fn name(self) -> NameId {
        self.0 >> 4
    }
}

/// The names of the roots.
pub const GLOBALS: &[u8] = b"_G";
pub const MODULES: &[u8] = b"package.loaded";
pub const REGISTRY: &[u8] = b"registry";
pub const FINALIZING: &[u8] = b"[awaiting a finalizer]";
/// The step above what several holders share.
pub const SHARED: &[u8] = b"[shared]";

/// Hears of a VM's objects in order of number, from 0, each followed by its references.
pub trait Listener {
    /// It takes the next number.
    fn name(&mut self, text: &[u8]);
    fn object(&mut self, object: Object);
    fn reference(&mut self, label: Label, to: u32);
}

/// A path, and one more step of it.
pub fn join(path: &[u8], step: &[u8]) -> Vec<u8> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let rest = &step[step.iter().take_while(|byte| is_word(byte)).count()..];
    // A field's name is one word, and a step such as `upvalue x` is two.
    let begins_with_field = rest.len() < step.len()
        && (!rest.starts_with(b" ") || rest.starts_with(b" >") || rest.starts_with(b" and "));
    let joint: &[u8] = match step {
        _ if path.is_empty() => b"",
        [b'[', b'*' | b'"', ..] if !path.ends_with(SHARED) => b"",
        _ if begins_with_field && !path.ends_with(SHARED) => b".",
        _ => b" > ",
    };
    [path, joint, step].concat()
}
