//! The best way to each object, which is the shortest among those with the most readable steps.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::graph::{Graph, NONE};
use super::trie::{Steps, TOP, Trie};
use crate::objects::{self, Kind, Label, Link, NameId, ThreadState};

#[derive(Clone, Copy)]
pub struct Way {
    /// `NONE` for the root and for garbage.
    pub from: u32,
    pub label: Label,
}

pub struct Routes<'a> {
    graph: &'a Graph,
    /// By object.
    pub ways: Vec<Way>,
    pub paths: Vec<u32>,
    pub trie: Trie,
    pub steps: Steps,
    pub registry: u32,
    /// `_G` and `package.loaded`.
    pub namespaces: [u32; 2],
    of_labels: FxHashMap<Label, u32>,
    /// By place and state.
    of_threads: FxHashMap<(NameId, u32), u32>,
    function_names: FxHashMap<u32, Label>,
    /// By prototype, the one that it is defined in.
    definers: FxHashMap<u32, u32>,
    has_fibers: bool,
}

impl<'a> Routes<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        let root = |name| graph.follow(graph.root(), Link::Root, name);
        let has_fibers =
            root(objects::MODULES).and_then(|it| graph.follow(it, Link::Field, b"fiber")).is_some();
        let (mut steps, (of_labels, of_threads, function_names, definers)) =
            (Steps::default(), Default::default());
        let mut routes = Self {
            graph,
            ways: vec![
                Way { from: NONE, label: Label::new(Link::Internal, 0) };
                graph.objects.len()
            ],
            paths: vec![TOP; graph.objects.len()],
            trie: Trie::new(&mut steps),
            steps,
            registry: root(objects::REGISTRY).unwrap_or(NONE),
            namespaces: [objects::GLOBALS, objects::MODULES].map(|name| root(name).unwrap_or(NONE)),
            of_labels,
            of_threads,
            function_names,
            definers,
            has_fibers,
        };
        routes.name_functions();
        routes.search();
        routes
    }

    /// A reference is taken only once all of a better rank have been.
    fn rank(&self, from: u32, label: Label, to: u32) -> usize {
        match label.link() {
            Link::Internal if self.graph.get(to).kind == Kind::String => 0,
            Link::Root if self.namespaces.contains(&to) => 0,
            Link::Entry | Link::Key if from == self.registry => {
                if self.graph.get(to).kind == Kind::Thread { 0 } else { 3 }
            }
            Link::Field | Link::Entry | Link::Key | Link::Upvalue | Link::Value => 0,
            Link::Local if label.name() != 0 => 1,
            Link::Root | Link::Internal | Link::Metatable => 1,
            Link::Local => 2,
            Link::Environment | Link::Code | Link::Place | Link::Weak => 4,
        }
    }

    fn search(&mut self) {
        let (graph, root) = (self.graph, self.graph.root());
        let (mut reached, mut later) = (VecDeque::from([root]), <[Vec<(Way, u32)>; 5]>::default());
        loop {
            while let Some(from) = reached.pop_front() {
                for (label, to) in graph.strong(from) {
                    if self.ways[to as usize].from == NONE && to != root {
                        match self.rank(from, label, to) {
                            0 => reached.push_back(self.reach(Way { from, label }, to)),
                            rank => later[rank].push((Way { from, label }, to)),
                        }
                    }
                }
            }
            let Some(best) = later.iter_mut().find(|ways| !ways.is_empty()) else { return };
            for (way, to) in std::mem::take(best) {
                if self.ways[to as usize].from == NONE {
                    reached.push_back(self.reach(way, to));
                }
            }
        }
    }

    #[inline]
    fn reach(&mut self, way: Way, to: u32) -> u32 {
        self.ways[to as usize] = way;
        self.paths[to as usize] = self.path_by(way, to);
        to
    }

    #[inline]
    pub fn path_by(&mut self, way: Way, to: u32) -> u32 {
        let (is_from_top, steps) = self.steps_of(way, to);
        let start = if is_from_top { TOP } else { self.paths[way.from as usize] };
        steps.into_iter().flatten().fold(start, |path, step| self.trie.child(path, step))
    }

    /// What a reference adds to a path, and whether the path starts anew with that. A thread that only
    /// the host holds is known by where it has stopped.
    #[inline]
    pub fn steps_of(&mut self, Way { from, label }: Way, to: u32) -> (bool, [Option<u32>; 2]) {
        let thread = (self.graph.get(to).kind == Kind::Thread).then(|| self.step_of_thread(to));
        if thread.is_some() && [self.registry, self.graph.root()].contains(&from) {
            return (true, [thread, None]);
        }
        let label = if label.link() == Link::Entry { Label::new(Link::Entry, 0) } else { label };
        let step = (label.link() != Link::Value).then(|| {
            *self
                .of_labels
                .entry(label)
                .or_insert_with(|| self.steps.number(&text_of(self.graph, label)))
        });
        (false, [step, thread])
    }

    fn step_of_thread(&mut self, thread: u32) -> u32 {
        let object = self.graph.get(thread);
        if let Some(&step) = self.of_threads.get(&(object.detail, object.count)) {
            return step;
        }
        let is = |state: ThreadState| object.count == state as u32;
        let proto = self.graph.follow(thread, Link::Place, b"");
        // One with no name is part of the function that it is written in.
        let mut outward =
            std::iter::successors(proto, |proto| self.definers.get(proto).copied()).take(16);
        let name = outward
            .find_map(|proto| self.function_names.get(&proto))
            .map_or(&b"<anonymous>"[..], |it| self.graph.text(it.name()));
        let at = |words: &[u8]| [words, name, b" (", self.graph.text(object.detail), b")"].concat();
        let text = match () {
            () if is(ThreadState::Main) => b"main thread".into(),
            () if is(ThreadState::InScript) => {
                [b"main chunk (", self.graph.text(object.detail), b")"].concat()
            }
            () if is(ThreadState::InCall) && self.has_fibers => at(b"fibers parked at "),
            () if is(ThreadState::InCall) => at(b"coroutines running at "),
            () if is(ThreadState::Yielded) => at(b"coroutines suspended at "),
            () => b"coroutines not begun or ended".into(),
        };
        *self.of_threads.entry((object.detail, object.count)).or_insert(self.steps.number(&text))
    }

    /// A function is named by where it is kept: best a field, and least a local variable.
    fn name_functions(&mut self) {
        let graph = self.graph;
        let threads = (0..graph.root()).filter(|&it| graph.get(it).kind == Kind::Thread);
        if threads
            .filter(|&it| graph.get(it).count != ThreadState::InScript as u32)
            .all(|it| graph.get(it).detail == 0)
        {
            return;
        }
        let worth = |label: Label| {
            [Link::Local, Link::Upvalue, Link::Field].iter().position(|&it| it == label.link())
        };
        for from in 0..graph.root() {
            for (label, mut to) in graph.strong(from) {
                if graph.get(from).kind == Kind::Prototype && graph.get(to).kind == Kind::Prototype
                {
                    self.definers.insert(to, from);
                }
                if label.name() == 0 || worth(label).is_none() {
                    continue;
                }
                if graph.get(to).kind == Kind::Upvalue {
                    to = graph.follow(to, Link::Value, b"").unwrap_or(to);
                }
                if graph.get(to).kind == Kind::Function
                    && let Some(proto) = graph.follow(to, Link::Code, b"")
                {
                    let known = self.function_names.entry(proto).or_insert(label);
                    // The order of objects differs from run to run, and must not choose.
                    let merit =
                        |it: Label| (worth(it), graph.text(it.name()).len(), graph.text(it.name()));
                    *known = std::cmp::max_by_key(*known, label, |&it| merit(it));
                }
            }
        }
    }
}

fn text_of(graph: &Graph, label: Label) -> Vec<u8> {
    let name = graph.text(label.name());
    let is_word = name.iter().all(|it| it.is_ascii_alphanumeric() || *it == b'_')
        && name.first().is_some_and(|it| !it.is_ascii_digit());
    match label.link() {
        Link::Field if is_word => name.into(),
        Link::Field => [b"[\"", name, b"\"]"].concat(),
        Link::Root => name.into(),
        Link::Upvalue if !name.is_empty() => [b"upvalue ", name].concat(),
        Link::Local if !name.is_empty() => [b"local ", name].concat(),
        Link::Upvalue | Link::Value => b"[upvalue]".into(),
        Link::Local => b"[stack]".into(),
        Link::Entry | Link::Weak => b"[*]".into(),
        Link::Key => b"[keys]".into(),
        Link::Metatable => b"[metatable]".into(),
        Link::Environment => b"[environment]".into(),
        Link::Code | Link::Place => b"[code]".into(),
        Link::Internal => Kind::Root.name().into(),
    }
}
