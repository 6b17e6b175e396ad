//! A tree of paths in which a chain, such as `next.next.next`, comes back to its first link.

use rustc_hash::FxHashMap;

pub const TOP: u32 = 0;
/// How many steps one round of a chain can have.
const ROUND: usize = 4;
/// What lies beyond these counts with the path so far.
const MOST_STEPS: usize = 48;
const MOST_PATHS: usize = 200_000;
const MOST_NESTED_ENTRIES: usize = 3;

/// Steps are known by their texts, and each has a number.
#[derive(Default)]
pub struct Steps {
    texts: Vec<Vec<u8>>,
    numbers: FxHashMap<Vec<u8>, u32>,
}

impl Steps {
    pub fn number(&mut self, text: &[u8]) -> u32 {
        self.numbers.get(text).copied().unwrap_or_else(|| {
            self.texts.push(text.into());
            *self.numbers.entry(text.into()).or_insert(self.texts.len() as u32 - 1)
        })
    }

    pub fn text(&self, step: u32) -> &[u8] {
        &self.texts[step as usize]
    }
}

pub struct Trie {
    /// Each path's parent and last step. A parent comes first.
    pub paths: Vec<(u32, u32)>,
    children: FxHashMap<(u32, u32), u32>,
    /// The step `[*]`, which may follow itself a few times.
    entry: u32,
}

impl Trie {
    pub fn new(steps: &mut Steps) -> Self {
        Self { paths: vec![(TOP, 0)], children: FxHashMap::default(), entry: steps.number(b"[*]") }
    }

    #[inline]
    pub fn child(&mut self, parent: u32, step: u32) -> u32 {
        self.children.get(&(parent, step)).copied().unwrap_or_else(|| self.add(parent, step))
    }

    /// From a path up, each with its last step.
    pub fn up(&self, path: u32) -> impl Iterator<Item = (u32, u32)> + '_ {
        let all = std::iter::successors(Some(path), |&path| Some(self.paths[path as usize].0));
        all.take_while(|&path| path != TOP).map(|path| (path, self.paths[path as usize].1))
    }

    fn add(&mut self, parent: u32, step: u32) -> u32 {
        if self.paths.len() >= MOST_PATHS && parent != TOP {
            return parent;
        }
        let earlier = match step == self.entry {
            true => (self.up(parent).take_while(|it| it.1 == step).count() >= MOST_NESTED_ENTRIES)
                .then_some(parent),
            false => self.up(parent).take(ROUND).find(|it| it.1 == step).map(|it| it.0),
        };
        let path = earlier
            .or((self.up(parent).count() >= MOST_STEPS).then_some(parent))
            .unwrap_or_else(|| {
                self.paths.push((parent, step));
                self.paths.len() as u32 - 1
            });
        *self.children.entry((parent, step)).or_insert(path)
    }
}
