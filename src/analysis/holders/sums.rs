//! Adds one VM's objects to a profile.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use rustc_hash::FxHashMap;

use super::graph::{Graph, NONE};
use super::paths::Paths;
use crate::event::{Function, StackId, Text};
use crate::format::objects::Reader;
use crate::objects::{self, Kind, Object};

/// What the snapshots of a profile tell, beside the bytes and the objects of each path.
#[derive(Debug, Default)]
pub struct Holdings {
    /// The collectors' figure, and the sum of all that the files list.
    pub counted: u64,
    pub listed: u64,
    /// By type: what is held on the selected paths, and what is garbage.
    pub types: BTreeMap<Text, [Amount; 2]>,
    pub holders: FxHashMap<StackId, Holder>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Amount {
    pub bytes: u64,
    pub objects: u64,
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        (self.bytes, self.objects) = (self.bytes + other.bytes, self.objects + other.objects);
    }
}

/// The objects at the end of one path.
#[derive(Clone, Debug, Default)]
pub struct Holder {
    pub instances: u64,
    /// Whether one VM has several, as a collection's entries are.
    pub is_many: bool,
    pub are_threads: bool,
    /// Those of the tables among them.
    pub entries: u64,
    /// The bytes that each stack is estimated to have made.
    pub origins: FxHashMap<StackId, u64>,
}

/// A VM whose objects are being read.
#[derive(Default)]
pub struct Pending {
    pub graph: Graph,
    pub reader: Reader,
    /// An object, the profile's number for the stack that made it, and the bytes that it stands for.
    pub origins: Vec<(u32, StackId, u64)>,
}

/// Whether a frame is in focus, and whether it is ignored.
pub type Marks = [bool; 2];

impl Pending {
    /// `push` adds a frame to one of the profile's stacks. Gives what each of those holds itself.
    pub fn add_to(
        &self,
        holdings: &mut Holdings,
        marks: &dyn Fn(&Function) -> Marks,
        mut push: impl FnMut(StackId, &Function) -> StackId,
    ) -> Vec<(StackId, Amount)> {
        let (graph, Paths { of, trie, steps }) = (&self.graph, Paths::new(&self.graph));
        let mut frames: Vec<(StackId, Text, Marks)> =
            vec![(StackId::EMPTY, Text::default(), [false; 2])];
        for &(parent, step) in &trie.paths[1..] {
            let (below, within, [is_focused, is_ignored]) = frames[parent as usize].clone();
            let path = objects::join(&within, steps.text(step)).into();
            let function = Function::Holder { step: steps.text(step).into(), within };
            let own = marks(&function);
            frames.push((
                push(below, &function),
                path,
                [is_focused || own[0], is_ignored || own[1]],
            ));
        }

        // A pattern also sees what each object is.
        let mut described = FxHashMap::default();
        let marks_of = |object| {
            marks(&Function::Holder {
                step: graph.describe(object).into(),
                within: Text::default(),
            })
        };
        let mut is_selected = |object: Object, path: u32| {
            let own = match (object.kind, object.detail) {
                (Kind::String, 1..) => marks_of(object),
                key => *described.entry(key).or_insert_with(|| marks_of(object)),
            };
            let above = frames.get(path as usize).map_or([false; 2], |frame| frame.2);
            (own[0] || above[0]) && !own[1] && !above[1]
        };
        let (mut amounts, mut holders) =
            (vec![Amount::default(); frames.len()], vec![Holder::default(); frames.len()]);
        let mut types = FxHashMap::<_, [Amount; 2]>::default();
        for (&object, &path) in graph.objects.iter().zip(&of) {
            let amount =
                Amount { bytes: object.bytes.into(), objects: (object.kind != Kind::Root).into() };
            holdings.listed += amount.bytes;
            // The value of an upvalue has its path, and is counted in its place.
            if let Some(holder) =
                holders.get_mut(path as usize).filter(|_| object.kind != Kind::Upvalue)
            {
                holder.instances += 1;
                holder.are_threads |= object.kind == Kind::Thread;
                holder.entries += if object.kind == Kind::Table { object.count.into() } else { 0 };
            }
            if is_selected(object, path) {
                let detail = if matches!(object.kind, Kind::Cdata | Kind::Userdata) {
                    object.detail
                } else {
                    0
                };
                types.entry((object.kind, detail)).or_default()[usize::from(path == NONE)] +=
                    amount;
                amounts.get_mut(path as usize).into_iter().for_each(|sum| *sum += amount);
            }
        }
        for &(object, stack, bytes) in &self.origins {
            if let Some(&path) = of
                .get(object as usize)
                .filter(|&&path| path != NONE && is_selected(graph.get(object), path))
            {
                let sum = holders[path as usize].origins.entry(stack).or_default();
                *sum = sum.saturating_add(bytes);
            }
        }
        for ((kind, detail), parts) in types {
            let sums = holdings
                .types
                .entry(graph.describe(Object { kind, bytes: 0, detail, count: 0 }).into())
                .or_default();
            sums.iter_mut().zip(parts).for_each(|(sum, part)| *sum += part);
        }
        for ((stack, ..), holder) in frames.iter().zip(holders).skip(1) {
            holdings.holders.entry(*stack).or_default().merge(holder);
        }
        frames
            .iter()
            .map(|frame| frame.0)
            .zip(amounts)
            .filter(|(_, amount)| amount.bytes > 0)
            .collect()
    }
}

impl Holder {
    fn merge(&mut self, of_one_vm: Self) {
        self.instances += of_one_vm.instances;
        self.is_many |= of_one_vm.instances > 1;
        self.are_threads |= of_one_vm.are_threads;
        self.entries += of_one_vm.entries;
        for (stack, bytes) in of_one_vm.origins {
            let sum = self.origins.entry(stack).or_default();
            *sum = sum.saturating_add(bytes);
        }
    }
}
