//! The biggest holders of a snapshot. A holder is followed down for as long as its bytes are under
//! names, and ends at a collection. No byte is in two of them.

use std::cmp::Reverse;

use ljprof_core::analysis::{Amount, Holder, Metric, Profile};
use ljprof_core::event::{Function, StackId};
use ljprof_core::objects::{self, SHARED};
use rustc_hash::FxHashMap;

use super::{Label, Path, Paths, View};

/// What holds less than one part in so many counts with the holder above it.
const SMALLEST_PART: u64 = 50;

pub struct Holders<'a> {
    pub profile: &'a Profile,
    /// The largest first.
    pub rows: Vec<Row<'a>>,
    /// For the stacks that made the objects.
    pub origins: Paths,
}

pub struct Row<'a> {
    /// From the root.
    pub steps: Vec<&'a [u8]>,
    pub held: Amount,
    /// Whether other rows hold more below it.
    pub is_remainder: bool,
    pub facts: &'a Holder,
    /// The steps from it to where most of its bytes are, and those bytes.
    pub mostly: (Vec<&'a [u8]>, u64),
    /// The largest first.
    pub made_by: Vec<(Path, u64)>,
}

impl Row<'_> {
    pub fn is_shared(&self) -> bool {
        self.steps.contains(&SHARED)
    }
}

pub fn joined(steps: &[&[u8]]) -> Vec<u8> {
    steps.iter().fold(Vec::new(), |path, step| objects::join(&path, step))
}

struct Tree<'a> {
    profile: &'a Profile,
    /// By stack, with all that is below.
    totals: Vec<Amount>,
    children: FxHashMap<StackId, Vec<StackId>>,
}

impl<'a> Holders<'a> {
    pub fn new(view: &View<'a>) -> Self {
        let (tree, origins) = (Tree::new(view.profile), Paths::new(view));
        let smallest = (tree.totals[0].bytes / SMALLEST_PART).max(1);
        let (mut rows, mut waiting) = (Vec::new(), tree.children(StackId::EMPTY).to_vec());
        while let Some(stack) = waiting.pop() {
            let facts = &view.profile.holdings.holders[&stack];
            let stands_alone = |&child: &StackId| {
                let below = &view.profile.holdings.holders[&child];
                // A group of threads has a name, though it is one step below a collection's entries.
                let is_named =
                    |it: &Holder| !it.is_many || it.are_threads || tree.step(stack) == SHARED;
                !facts.is_many && tree.total(child).bytes >= smallest && is_named(below)
            };
            let (parts, rest): (Vec<_>, Vec<_>) =
                tree.children(stack).iter().copied().partition(stands_alone);
            let mut held = tree.total(stack);
            for &part in &parts {
                let Amount { bytes, objects } = tree.total(part);
                held = Amount { bytes: held.bytes - bytes, objects: held.objects - objects };
            }
            if held.bytes > 0 {
                let made_by = origins.sum(tree.origins(stack, &rest));
                let mut made_by = Vec::from_iter(made_by);
                made_by.sort_by_key(|&(path, bytes)| (Reverse(bytes), path));
                let mostly = tree.heaviest(&rest, held.bytes);
                rows.push(Row {
                    steps: tree.steps(stack),
                    held,
                    is_remainder: !parts.is_empty(),
                    facts,
                    mostly,
                    made_by,
                });
            }
            waiting.extend(parts);
        }
        rows.sort_by(|a, b| (b.held.bytes, &a.steps).cmp(&(a.held.bytes, &b.steps)));
        Self { profile: view.profile, rows, origins }
    }

    /// Leaf first.
    pub fn frames(&self, origin: Path) -> impl Iterator<Item = &Label> {
        self.origins.frames(origin)
    }
}

impl<'a> Tree<'a> {
    fn new(profile: &'a Profile) -> Self {
        let nodes = profile.stacks.nodes();
        let (mut totals, mut children) =
            (vec![Amount::default(); nodes.len() + 1], FxHashMap::<_, Vec<_>>::default());
        profile
            .weights(Metric::HeldBytes)
            .for_each(|(stack, it)| totals[stack.0 as usize].bytes = it.value as u64);
        profile
            .weights(Metric::HeldCount)
            .for_each(|(stack, it)| totals[stack.0 as usize].objects = it.value as u64);
        for (index, &(parent, _)) in nodes.iter().enumerate().rev() {
            let total = totals[index + 1];
            if total.bytes > 0 {
                totals[parent.0 as usize] += total;
                children.entry(parent).or_default().push(StackId(index as u32 + 1));
            }
        }
        Self { profile, totals, children }
    }

    fn total(&self, stack: StackId) -> Amount {
        self.totals[stack.0 as usize]
    }

    fn children(&self, stack: StackId) -> &[StackId] {
        self.children.get(&stack).map_or(&[], |all| all)
    }

    fn step(&self, stack: StackId) -> &'a [u8] {
        let leaf = self
            .profile
            .stacks
            .frames(stack)
            .next()
            .map(|leaf| self.profile.stacks.function(leaf.function));
        if let Some(Function::Holder { step, .. }) = leaf { step } else { b"" }
    }

    fn steps(&self, stack: StackId) -> Vec<&'a [u8]> {
        let up = std::iter::successors(Some(stack), |&it| Some(self.profile.stacks.split(it)?.0));
        up.take_while(|&it| it != StackId::EMPTY)
            .map(|it| self.step(it))
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
            .collect()
    }

    /// Goes down for as long as one step has over half of `whole`.
    fn heaviest<'s>(&'s self, mut among: &'s [StackId], whole: u64) -> (Vec<&'a [u8]>, u64) {
        let (mut steps, mut bytes) = (Vec::new(), whole);
        while let Some(&next) = among.iter().find(|&&it| self.total(it).bytes > whole / 2) {
            steps.push(self.step(next));
            (bytes, among) = (self.total(next).bytes, self.children(next));
        }
        (steps, bytes)
    }

    /// Those of a stack's own objects, and of all under `below`.
    fn origins(&self, stack: StackId, below: &[StackId]) -> impl Iterator<Item = (StackId, u64)> {
        let (mut all, mut next) = ([&[stack], below].concat(), 1);
        while let Some(&stack) = all.get(next) {
            all.extend(self.children(stack));
            next += 1;
        }
        let origins =
            all.into_iter().flat_map(|stack| &self.profile.holdings.holders[&stack].origins);
        origins.map(|(&stack, &bytes)| (stack, bytes.min(1 << 48)))
    }
}
