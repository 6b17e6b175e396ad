//! Each rule gives its faults, in words.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::graph::{Graph, Mention, Target};

/// Within one folder: from each file or subfolder to another, with an import that ties them.
type Siblings<'a> = BTreeMap<&'a [String], BTreeMap<&'a [String], String>>;

/// Cycles among siblings, where a folder counts as one. Every cycle of files makes such a cycle,
/// in the innermost folder that holds them all.
pub fn cycles(graph: &Graph) -> Vec<String> {
    let mut folders: BTreeMap<&[String], Siblings> = BTreeMap::new();
    for (mention, to) in graph.edges() {
        let shared = mention.from.iter().zip(to).take_while(|(a, b)| a == b).count();
        let [from_sibling, to_sibling] =
            [&mention.from, to].map(|module| &module[..module.len().min(shared + 1)]);
        let edges = folders.entry(&to[..shared]).or_default().entry(from_sibling).or_default();
        let file = graph.modules[to].file.display();
        edges.entry(to_sibling).or_insert_with(|| format!("{mention}, from {file}"));
    }
    let mut faults = BTreeSet::new();
    for siblings in folders.values() {
        for mut cycle in siblings.keys().filter_map(|start| shortest_cycle(siblings, start)) {
            let first = (0..cycle.len()).min_by_key(|&at| cycle[at]).unwrap();
            cycle.rotate_left(first);
            faults.insert(format!("a cycle:\n  {}", cycle.join("\n  ")));
        }
    }
    faults.into_iter().collect()
}

fn shortest_cycle<'a>(siblings: &'a Siblings, start: &'a [String]) -> Option<Vec<&'a str>> {
    let (mut queue, mut seen) = (VecDeque::from([(start, Vec::new())]), BTreeSet::new());
    while let Some((at, way)) = queue.pop_front() {
        for (&next, import) in siblings.get(at).into_iter().flatten() {
            let way = [&way[..], &[import.as_str()]].concat();
            if next == start {
                return Some(way);
            }
            if seen.insert(next) {
                queue.push_back((next, way));
            }
        }
    }
    None
}

/// `layers` are the top-level modules, highest first. The crate's root is above them all.
pub fn against_layers(graph: &Graph, layers: &[&str]) -> Vec<String> {
    let found: BTreeSet<_> = graph.modules.keys().filter_map(|m| Some(&m.first()?[..])).collect();
    if found != layers.iter().copied().collect() {
        return vec![format!("the top-level modules are {found:?}, and the layers {layers:?}")];
    }
    let depth = |module: &[String]| layers.iter().position(|l| module.starts_with(&[(*l).into()]));
    let upward = graph.edges().filter(|(mention, to)| depth(to) < depth(&mention.from));
    upward.map(|(mention, _)| format!("an import goes up: {mention}")).collect()
}

pub fn lua_in_sys(graph: &Graph) -> Vec<String> {
    faults(graph, "sys knows Lua", |mention| {
        let Target::Foreign(path) = &mention.target else { return false };
        mention.from.starts_with(&["sys".into()])
            && path.starts_with(&["ljprof_core".into(), "luajit".into()])
            && !path.iter().any(|name| name == "Memory" || name == "Registers")
    })
}

pub fn outside_arch(graph: &Graph) -> Vec<String> {
    faults(graph, "machine code outside arch", |Mention { from, path, .. }| {
        let is_machine_code = |name: &String| {
            matches!(name.trim_end_matches('!'), "iced_x86" | "asm" | "global_asm" | "naked_asm")
                || name.starts_with("REG_")
        };
        !from.contains(&"arch".into())
            && (path.iter().any(is_machine_code)
                || path.starts_with(&["gimli".into(), "X86_64".into()]))
    })
}

fn faults(graph: &Graph, fault: &str, has_it: impl Fn(&Mention) -> bool) -> Vec<String> {
    let mentions = graph.mentions.iter().filter(|mention| has_it(mention));
    mentions.map(|mention| format!("{fault}: {mention}")).collect()
}
