//! One VM's objects and references, in a few flat lists.

use std::ops::Range;

use crate::objects::{Kind, Label, Link, Listener, NameId, Object};

/// Stands for no object.
pub const NONE: u32 = u32::MAX;

#[derive(Default)]
pub struct Graph {
    /// The root is the last.
    pub objects: Vec<Object>,
    /// By object, the index of its first reference.
    starts: Vec<u32>,
    pub references: Vec<(Label, u32)>,
    name_bytes: Vec<u8>,
    name_ends: Vec<usize>,
}

impl Listener for Graph {
    fn name(&mut self, text: &[u8]) {
        self.name_bytes.extend(text);
        self.name_ends.push(self.name_bytes.len());
    }

    #[inline]
    fn object(&mut self, object: Object) {
        self.objects.push(object);
        self.starts.push(self.references.len() as u32);
    }

    #[inline]
    fn reference(&mut self, label: Label, to: u32) {
        self.references.push((label, to));
    }
}

impl Graph {
    pub fn is_within_limits(&self) -> bool {
        const MOST: usize = 1 << 31;
        self.objects.len() < MOST
            && self.references.len() < MOST
            && self.name_bytes.len() < 2 * MOST
    }

    /// Nothing below may be used unless this holds.
    pub fn is_whole(&self) -> bool {
        self.objects.last().is_some_and(|root| root.kind == Kind::Root)
            && self.references.iter().all(|&(_, to)| (to as usize) < self.objects.len())
    }

    pub fn root(&self) -> u32 {
        self.objects.len() as u32 - 1
    }

    #[inline]
    pub fn get(&self, object: u32) -> Object {
        self.objects[object as usize]
    }

    /// The indexes of its references.
    #[inline]
    pub fn span(&self, object: u32) -> Range<usize> {
        let end =
            self.starts.get(object as usize + 1).map_or(self.references.len(), |&it| it as usize);
        self.starts[object as usize] as usize..end
    }

    /// Those that keep their objects alive.
    #[inline]
    pub fn strong(&self, object: u32) -> impl Iterator<Item = (Label, u32)> + '_ {
        self.references[self.span(object)]
            .iter()
            .copied()
            .filter(|(label, _)| label.link() != Link::Weak)
    }

    pub fn text(&self, name: NameId) -> &[u8] {
        let end =
            |name: NameId| name.checked_sub(1).map_or(0, |index| self.name_ends[index as usize]);
        &self.name_bytes[end(name.saturating_sub(1))..end(name)]
    }

    pub fn names(&self) -> NameId {
        self.name_ends.len() as NameId
    }

    /// What the first reference of this link and name leads to.
    pub fn follow(&self, object: u32, link: Link, name: &[u8]) -> Option<u32> {
        self.strong(object)
            .find(|(label, _)| label.link() == link && self.text(label.name()) == name)
            .map(|(_, to)| to)
    }

    /// `cdata struct tuple`, `function (app.lua:12)`, or a string with its contents if they are known.
    pub fn describe(&self, Object { kind, detail, .. }: Object) -> Vec<u8> {
        let [before, after]: [&[u8]; 2] = match kind {
            _ if detail == 0 => [b"", b""],
            Kind::Cdata | Kind::Userdata => [b" ", b""],
            Kind::String => [b" \"", b"\""],
            _ => [b" (", b")"],
        };
        [kind.name().as_bytes(), before, self.text(detail), after].concat()
    }
}
