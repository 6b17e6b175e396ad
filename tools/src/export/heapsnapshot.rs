//! The JSON of V8's heap snapshots, which Chrome's DevTools and memlab read.

use std::io::Write;

use anyhow::Result;
use indexmap::IndexSet;
use ljprof_core::analysis::{Graph, Observer, Recording, VmKey};
use ljprof_core::objects::{Kind, Link};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde_json::json;

use crate::text::plain;

const NODE_FIELDS: [&str; 7] =
    ["type", "name", "id", "self_size", "edge_count", "trace_node_id", "detachedness"];
const NODE_TYPES: [&str; 10] = [
    "hidden",
    "array",
    "string",
    "object",
    "code",
    "closure",
    "regexp",
    "number",
    "native",
    "synthetic",
];
const EDGE_TYPES: [&str; 7] =
    ["context", "element", "property", "internal", "hidden", "shortcut", "weak"];

#[derive(Default)]
pub struct Graphs(Vec<(VmKey, Graph)>);

impl Observer for Graphs {
    fn objects(&mut self, vm: VmKey, graph: Graph) {
        self.0.push((vm, graph));
    }
}

#[derive(Default)]
struct Texts(IndexSet<String, FxBuildHasher>);

impl Texts {
    fn number(&mut self, text: &[u8]) -> usize {
        self.0.insert_full(plain(text)).0
    }
}

fn place_of(names: &[&str], name: &str) -> usize {
    names.iter().take_while(|&&it| it != name).count()
}

/// The first node is a root above all VMs, and each VM's objects follow.
pub fn write(out: &mut dyn Write, recording: &Recording, Graphs(graphs): &Graphs) -> Result<()> {
    let sum =
        |count: fn(&Graph) -> usize| graphs.iter().map(|(_, graph)| count(graph)).sum::<usize>();
    let head = json!({
        "meta": {
            "node_fields": NODE_FIELDS,
            "node_types": [NODE_TYPES, "string", "number", "number", "number", "number", "number"],
            "edge_fields": ["type", "name_or_index", "to_node"],
            "edge_types": [EDGE_TYPES, "string_or_number", "node"],
            "trace_function_info_fields": [], "trace_node_fields": [], "sample_fields": [],
            "location_fields": ["object_index", "script_id", "line", "column"],
        },
        "node_count": 1 + sum(|graph| graph.objects.len()),
        "edge_count": graphs.len() + sum(|graph| graph.references.len()),
        "trace_function_count": 0,
    });
    let mut texts = Texts::default();
    write!(
        out,
        "{{\"snapshot\":{head},\n\"nodes\":[{},{},1,0,{},0,0",
        place_of(&NODE_TYPES, "synthetic"),
        texts.number(b""),
        graphs.len()
    )?;
    let mut id = 1;
    for (vm, graph) in graphs {
        let mut known = FxHashMap::default();
        for (number, &object) in (0..).zip(&graph.objects) {
            let (kind, name) = *known.entry((object.kind, object.detail)).or_insert_with(|| {
                let (kind, name) = match object.kind {
                    Kind::Root => (
                        "object",
                        format!("LuaJIT VM {} of process {}", vm.id.0, recording.pid(vm.process))
                            .into(),
                    ),
                    Kind::String if object.detail != 0 => {
                        ("string", graph.text(object.detail).into())
                    }
                    Kind::String => ("string", b"(not kept)".into()),
                    Kind::Function => ("closure", graph.describe(object)),
                    Kind::Prototype | Kind::Trace => ("code", graph.describe(object)),
                    _ => ("object", graph.describe(object)),
                };
                (place_of(&NODE_TYPES, kind), texts.number(&name))
            });
            // V8 gives its objects odd numbers.
            id += 2;
            write!(out, "\n,{kind},{name},{id},{},{},0,0", object.bytes, graph.span(number).len())?;
        }
    }
    write!(out, "],\n\"edges\":[")?;
    let mut first = 1;
    for (index, (_, graph)) in graphs.iter().enumerate() {
        let root = (first + graph.root() as usize) * NODE_FIELDS.len();
        write!(
            out,
            "{}{},{},{root}",
            if index == 0 { "" } else { "," },
            place_of(&EDGE_TYPES, "element"),
            index + 1
        )?;
        first += graph.objects.len();
    }
    first = 1;
    for (_, graph) in graphs {
        write_edges(out, graph, first, &mut texts)?;
        first += graph.objects.len();
    }
    write!(
        out,
        "],\n\"trace_function_infos\":[],\"trace_tree\":[],\"samples\":[],\"locations\":[],\n\"strings\":"
    )?;
    serde_json::to_writer(&mut *out, &Vec::from_iter(&texts.0))?;
    Ok(writeln!(out, "}}")?)
}

fn write_edges(out: &mut dyn Write, graph: &Graph, first: usize, texts: &mut Texts) -> Result<()> {
    let mut known = FxHashMap::default();
    for object in 0..=graph.root() {
        for (index, &(label, to)) in graph.references[graph.span(object)].iter().enumerate() {
            let (kind, name) = *known.entry(label).or_insert_with(|| {
                let (kind, unnamed) = match label.link() {
                    Link::Entry if label.name() == 0 => {
                        return (place_of(&EDGE_TYPES, "element"), None);
                    }
                    Link::Field | Link::Entry | Link::Root => ("property", ""),
                    Link::Upvalue => ("context", "(upvalue)"),
                    Link::Local => ("context", "(stack)"),
                    Link::Weak => ("weak", "(entry)"),
                    Link::Key => ("internal", "key"),
                    Link::Value => ("internal", "value"),
                    Link::Metatable => ("internal", "metatable"),
                    Link::Environment => ("internal", "environment"),
                    Link::Code | Link::Place => ("internal", "code"),
                    Link::Internal => ("internal", "VM"),
                };
                let name =
                    if label.name() == 0 { unnamed.as_bytes() } else { graph.text(label.name()) };
                (place_of(&EDGE_TYPES, kind), Some(texts.number(name)))
            });
            write!(
                out,
                "\n,{kind},{},{}",
                name.unwrap_or(index),
                (first + to as usize) * NODE_FIELDS.len()
            )?;
        }
    }
    Ok(())
}
