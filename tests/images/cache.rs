//! The stack cache gives what a full walk does.

use ljprof_core::event::Marker;
use ljprof_core::luajit::Memory;
use ljprof_core::luajit::heap::Heap;
use ljprof_core::luajit::walk::cache::{Interner, Node, Reach, Site, StackCache};
use ljprof_core::luajit::walk::{Frames, LuaFrame, RawFrame};
use proptest::prelude::*;

use crate::process::*;
use crate::program::*;

/// In a host, these reads are not checked.
struct Trusted<'a>(&'a Process);

impl Memory for Trusted<'_> {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        assert!(self.0.read(address, into).is_some(), "the host would crash at {address:#x}");
        Some(())
    }
}

/// Each node's parent and leaf, from node 1 on.
#[derive(Default)]
struct Tree(Vec<(Node, RawFrame)>);

impl Tree {
    fn frames(&self, node: Node) -> Vec<RawFrame> {
        let at = |node: Node| Some(self.0[node.checked_sub(1)? as usize]);
        std::iter::successors(at(node), |&(parent, _)| at(parent)).map(|(_, leaf)| leaf).collect()
    }
}

impl Interner for Tree {
    fn extend(&mut self, parent: Node, caller: Option<RawFrame>, frames: &[RawFrame]) -> Node {
        if let Some(caller) = caller {
            assert_eq!(self.frames(parent)[0], as_shown(&caller));
        }
        frames.iter().rev().fold(parent, |parent, frame| {
            let entry = (parent, as_shown(frame));
            let known = self.0.iter().position(|known| *known == entry);
            1 + known.unwrap_or_else(|| {
                self.0.push(entry);
                self.0.len() - 1
            }) as Node
        })
    }
}

fn as_shown(frame: &RawFrame) -> RawFrame {
    match *frame {
        RawFrame::Lua(frame) => RawFrame::Lua(LuaFrame { base: 0, ..frame }),
        RawFrame::C { vm, address, .. } => RawFrame::C { vm, address, base: 0 },
        other => other,
    }
}

struct Follower {
    process: Process,
    natives: bool,
    cache: StackCache,
    tree: Tree,
}

impl Follower {
    fn new(gc64: bool, natives: bool) -> Self {
        let (process, cache) = (Process::new(gc64), StackCache::new(natives));
        Self { process, natives, cache, tree: Tree::default() }
    }

    /// What a full walk gives at an allocation, what the cache does, and whether it had to learn.
    fn allocate(
        &mut self,
        program: &Program,
        reach: Reach,
    ) -> (Vec<RawFrame>, Option<Vec<RawFrame>>, bool) {
        let mut stack = self.process.run(program);
        let start = stack.call_allocator(&mut self.process);
        let process = &self.process;
        let (heap, trusted) =
            (Heap { memory: process, layout: &process.layout }, &Trusted(process));
        let site = Site { heap, trusted, vm: VM, global: process.global(), sp: stack.registers.sp };
        let recalled = self.cache.recall(&site, reach);
        let node = recalled
            .or_else(|| self.cache.locate(&site, reach, &mut self.tree, &mut Frames::new()));
        let walked = process.walk(start, self.natives).0.iter().map(as_shown).collect();
        (walked, node.map(|node| self.tree.frames(node)), recalled.is_none())
    }
}

#[test]
fn a_stack_is_recalled_until_it_is_forgotten() {
    let programs = [1, 2].map(|line| Program::of(&[lua(0, line), call(PCALL), lua(1, 3)]));
    for gc64 in [true, false] {
        let mut follower = Follower::new(gc64, true);
        for has_to_learn in [true, false, true] {
            for program in &programs {
                let (walked, cached, has_learned) = follower.allocate(program, Reach::Root);
                assert_eq!((cached, has_learned), (Some(walked), has_to_learn));
            }
            if !has_to_learn {
                follower.cache.forget();
                follower.tree = Tree::default();
            }
        }
    }
}

#[test]
fn no_stack_comes_back_when_the_generations_come_round() {
    let program = Program::of(&[lua(0, 1), call(PCALL), lua(1, 3)]);
    for times in [65_535, 65_536] {
        let mut follower = Follower::new(true, true);
        follower.allocate(&program, Reach::Root);
        (0..times).for_each(|_| follower.cache.forget());
        follower.tree = Tree::default();
        let (walked, cached, has_learned) = follower.allocate(&program, Reach::Root);
        assert_eq!((cached, has_learned), (Some(walked), true));
    }
}

proptest! {
    #![proptest_config(crate::seeded(150))]

    #[test]
    fn it_follows_any_program(gc64: bool, natives: bool, actions in any_actions(120)) {
        let (mut follower, mut program) = (Follower::new(gc64, natives), Program::after(&[]));
        for action in &actions {
            program.act(action);
            let (walked, cached, _) = follower.allocate(&program, Reach::Root);
            // Only the C stack shows what a C function has called.
            let needs_a_walk = matches!(walked[0], RawFrame::Native { .. });
            if cached.is_some() || !needs_a_walk {
                prop_assert_eq!(cached, Some(walked));
            }
        }
    }

    #[test]
    fn it_follows_the_leaf_of_any_program(gc64: bool, actions in any_actions(40)) {
        let (mut follower, mut program) = (Follower::new(gc64, false), Program::after(&[]));
        for action in &actions {
            program.act(action);
            let (mut walked, cached, _) = follower.allocate(&program, Reach::Leaf);
            let is_builtin = matches!(walked[0], RawFrame::Builtin { .. });
            let is_called_by_lua = matches!(
                program.calls[..],
                [.., Call { function: Function::Lua(_), line: ..FINALIZER_LINE, .. }, _]
            );
            let may_need_a_walk = is_builtin && !is_called_by_lua;
            walked.truncate(1 + usize::from(is_builtin));
            walked.push(RawFrame::Marker(Marker::Truncated));
            // Who called a frame is not part of a leaf.
            let places = |frames: &[RawFrame]| -> Vec<_> {
                frames.iter().map(|frame| match *frame {
                    RawFrame::Lua(lua) => RawFrame::Lua(LuaFrame { called_by_c: false, ..lua }),
                    other => other,
                }).collect()
            };
            if cached.is_some() || !may_need_a_walk {
                prop_assert_eq!(cached.as_deref().map(places), Some(places(&walked)));
            }
        }
    }
}
