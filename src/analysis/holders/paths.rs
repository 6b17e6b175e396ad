//! Gives each object the path of its holders. It follows the dominators, so that a path holds just
//! what releasing its end would free. A dominator that has no reference of its own to an object
//! leads to it in one step, whose text is the whole way.

use rustc_hash::FxHashMap;

use super::dominators::Dominators;
use super::graph::{Graph, NONE};
use super::routes::{Routes, Way};
use super::trie::{Steps, TOP, Trie};
use crate::objects::{self, Kind, Link, SHARED};

pub struct Paths {
    /// By object. It is `NONE` for garbage.
    pub of: Vec<u32>,
    pub trie: Trie,
    pub steps: Steps,
}

/// All that the path of an object with an indirect dominator depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Detour {
    /// The dominator's path, and its route.
    below: [u32; 2],
    route: u32,
    other_route: Option<u32>,
    is_variable: bool,
}

impl Paths {
    pub fn new(graph: &Graph) -> Self {
        let dominators = Dominators::new(graph);
        let mut routes = Routes::new(graph);
        let others = other_holders(graph, &dominators, &routes);
        let (mut of, mut trie) = (vec![NONE; graph.objects.len()], Trie::new(&mut routes.steps));
        let mut detours = FxHashMap::default();
        of[graph.root() as usize] = TOP;
        for &object in &dominators.order[1..] {
            let (dominator, way) = (dominators.of[object as usize], routes.ways[object as usize]);
            let is_anchored = graph.get(object).kind == Kind::Thread
                && [routes.registry, graph.root()].contains(&way.from);
            of[object as usize] = if way.from == dominator || is_anchored {
                let (is_from_top, steps) = routes.steps_of(way, object);
                let start = if is_from_top { TOP } else { of[dominator as usize] };
                steps.into_iter().flatten().fold(start, |path, step| trie.child(path, step))
            } else {
                let other = Some(others[object as usize]).filter(|other| other.from != NONE);
                let detour = Detour {
                    below: [of[dominator as usize], routes.paths[dominator as usize]],
                    route: routes.paths[object as usize],
                    other_route: other.map(|other| routes.path_by(other, object)),
                    is_variable: matches!(way.label.link(), Link::Upvalue | Link::Value),
                };
                *detours.entry(detour).or_insert_with(|| detour.path(&mut routes, &mut trie))
            };
        }
        of[graph.root() as usize] =
            trie.child(TOP, routes.steps.number(Kind::Root.name().as_bytes()));
        Self { of, trie, steps: routes.steps }
    }
}

impl Detour {
    fn path(self, routes: &mut Routes, trie: &mut Trie) -> u32 {
        let [held_by, base] = self.below;
        // A chain or a thread can have taken the route out from under the dominator's.
        let is_under = |route| base != TOP && routes.trie.up(route).any(|it| it.0 == base);
        let steps = |route| -> Vec<u32> {
            let own = routes.trie.up(route).take_while(|it| it.0 != base).map(|it| it.1);
            own.collect::<Vec<_>>().into_iter().rev().collect()
        };
        let text = |steps: &[u32]| {
            steps
                .iter()
                .fold(Vec::new(), |path, &step| objects::join(&path, routes.steps.text(step)))
        };
        let is_from_top = !is_under(self.route)
            && (base == TOP || routes.paths.get(routes.registry as usize) == Some(&base));
        let (route, start) = (steps(self.route), if is_from_top { TOP } else { held_by });
        let texts = match self.other_route.map(|other| text(&steps(other))) {
            _ if route.is_empty() || !is_from_top && !is_under(self.route) => Vec::new(),
            Some(other) if other.is_empty() || other == text(&route) => {
                vec![SHARED.into(), text(&route)]
            }
            Some(other) => {
                let mut both = [text(&route), other];
                both.sort();
                vec![SHARED.into(), both.join(&b" and "[..])]
            }
            // Nobody releases `_G`, so it may stand above what others hold too.
            None if is_from_top => vec![text(&route[..1]), text(&route[1..])],
            None if self.is_variable => vec![text(&route[route.len() - 1..])],
            None => vec![text(&route)],
        };
        let texts = texts.iter().filter(|text| !text.is_empty());
        texts.fold(start, |path, text| trie.child(path, routes.steps.number(text)))
    }
}

/// For each object that is shared, a second reference to it. A global's or a module's name for it,
/// or another variable of the same name, is only an alias.
fn other_holders(graph: &Graph, dominators: &Dominators, routes: &Routes) -> Vec<Way> {
    let (spans, mut others) =
        (dominators.spans(), vec![Way { from: NONE, ..routes.ways[0] }; graph.objects.len()]);
    let name = |way: Way| match way.label.link() {
        Link::Value => routes.ways[way.from as usize].label.name(),
        Link::Entry => 0,
        _ => way.label.name(),
    };
    let is_in_table = |way: Way| matches!(way.label.link(), Link::Field | Link::Entry | Link::Key);
    let is_holder = |way: Way| match way.label.link() {
        Link::Field | Link::Entry | Link::Key => {
            way.from != routes.registry && !routes.namespaces.contains(&way.from)
        }
        Link::Value | Link::Local => name(way) != 0,
        _ => false,
    };
    for from in (0..graph.root()).filter(|&it| dominators.of[it as usize] != NONE) {
        for (label, to) in graph.strong(from) {
            let (best, other) = (routes.ways[to as usize], Way { from, label });
            if best.from == dominators.of[to as usize]
                || from == best.from
                || !is_holder(best)
                || !is_holder(other)
            {
                continue;
            }
            let [start, end] = spans[to as usize];
            let is_alias = name(best) == name(other) && !(is_in_table(best) && is_in_table(other));
            // Of several, the one whose route was found first is the same in every run, or nearly.
            let known = others[to as usize].from;
            let is_better =
                known == NONE || routes.paths[from as usize] < routes.paths[known as usize];
            if is_better && !is_alias && !(start..end).contains(&spans[from as usize][0]) {
                others[to as usize] = other;
            }
        }
    }
    others
}
