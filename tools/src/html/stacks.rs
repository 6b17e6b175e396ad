//! A profile's stacks as the page reads them. `page/data.js` describes each field.

use std::collections::BTreeSet;

use crate::text::plain;
use indexmap::{IndexMap, IndexSet};
use ljprof_core::event::{Frame, Function, FunctionId, Marker, Role, Text};
use ljprof_core::labels;
use ljprof_core::stacks::Stacks;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;

use super::sources::Chunk;
use crate::view::{Frames, Kind, Label};

/// The choices of `--frames`, each showing all that the one before it does.
const DETAILS: [Frames; 3] = [Frames::Lua, Frames::Mixed, Frames::All];

#[derive(Serialize)]
pub struct CallTree {
    detail: usize,
    frames: Vec<PageFrame>,
    sites: Vec<Site>,
    stacks: Columns,
    groups: Groups,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PageFrame {
    text: String,
    name: String,
    kind: &'static str,
    runs_its_caller: bool,
    source: Option<usize>,
    line: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
struct Site {
    frame: usize,
    source: Option<usize>,
    line: u32,
    compiled: bool,
    detail: usize,
}

#[derive(Serialize)]
struct Groups {
    sites: Vec<usize>,
    keys: Vec<Key>,
    first: Option<usize>,
}

#[derive(Serialize)]
struct Key {
    name: String,
    frames: Vec<usize>,
}

/// By stack number.
#[derive(Serialize)]
struct Columns {
    parent: Vec<u32>,
    site: Vec<usize>,
}

impl CallTree {
    /// Also gives the Lua chunks, in the order of the numbers that `source` holds.
    pub fn new(stacks: &Stacks, shown: Frames, first_key: Option<&Text>) -> (Self, Vec<Chunk>) {
        let mut tables = Tables::default();
        let mut columns = Columns { parent: vec![0], site: vec![0] };
        let mut known = FxHashMap::<FunctionId, _>::default();
        let mut sets = IndexMap::<_, _, FxBuildHasher>::default();
        for &(parent, Frame { function: id, position, role }) in stacks.nodes() {
            let function = stacks.function(id);
            let (frame, source) = *known.entry(id).or_insert_with(|| tables.frame(function));
            let line = source.map_or(0, |source| {
                let chunk = &mut tables.chunks[source];
                chunk.last_line = chunk.last_line.max(position);
                position
            });
            let detail = DETAILS.partition_point(|frames| !frames.shows(function, role));
            let site = Site { frame, source, line, compiled: role == Role::Compiled, detail };
            let (site, _) = tables.sites.insert_full(site);
            columns.parent.push(parent.0);
            columns.site.push(site);
            if let Function::Labels(labels) = function {
                sets.insert(site, labels);
            }
        }

        let (frame, source) = tables.frame(&Function::Marker(Marker::Host));
        let host = Site { frame, source, line: 0, compiled: false, detail: 0 };
        columns.parent.push(0);
        columns.site.push(tables.sites.insert_full(host).0);

        let keys: BTreeSet<_> =
            sets.values().flat_map(|set| set.iter().map(|label| &label.key)).collect();
        let mut key = |key: &Text| {
            let value = |set: &&labels::Labels| {
                labels::value(set, key).cloned().unwrap_or_else(|| labels::NONE.into())
            };
            let group =
                |value| tables.frame(&Function::Group(labels::Label { key: key.clone(), value })).0;
            Key { name: plain(key), frames: sets.values().map(value).map(group).collect() }
        };
        let groups = Groups {
            sites: sets.keys().copied().collect(),
            keys: keys.iter().map(|it| key(it)).collect(),
            first: keys.iter().position(|&key| Some(key) == first_key),
        };
        let tree = Self {
            groups,
            detail: DETAILS.iter().take_while(|&&frames| frames != shown).count(),
            frames: tables.frames.into_iter().map(PageFrame::new).collect(),
            sites: tables.sites.into_iter().collect(),
            stacks: columns,
        };
        (tree, tables.chunks.into_values().collect())
    }
}

#[derive(Default)]
struct Tables {
    /// With the number of each one's chunk.
    frames: IndexMap<Label, Option<usize>, FxBuildHasher>,
    sites: IndexSet<Site, FxBuildHasher>,
    chunks: IndexMap<Text, Chunk, FxBuildHasher>,
}

impl Tables {
    /// The numbers of a function's frame and of its chunk.
    fn frame(&mut self, function: &Function) -> (usize, Option<usize>) {
        let label = Label::new(function, None);
        let mut source = None;
        if let Function::Lua { chunk, line, .. } = function {
            let entry = self.chunks.entry(chunk.clone());
            source = Some(entry.index());
            let name = || label.file.clone().unwrap_or_default();
            entry.or_insert_with(|| Chunk::new(chunk.clone(), name())).definitions.insert(*line);
        }
        let entry = self.frames.entry(label);
        let frame = entry.index();
        entry.or_insert(source);
        (frame, source)
    }
}

impl PageFrame {
    fn new((label, source): (Label, Option<usize>)) -> Self {
        let kind = match label.kind {
            Kind::Lua => "lua",
            Kind::Holder if label.text.starts_with('[') => "native",
            Kind::Holder => "lua",
            Kind::Builtin => "builtin",
            Kind::Native => "native",
            Kind::Trace => "trace",
            Kind::Marker if label.is(Marker::Collector) => "collector",
            Kind::Marker | Kind::Group => "other",
        };
        if label.kind == Kind::Holder {
            let text = label
                .file
                .map_or(label.text.clone(), |within| format!("{} (in {within})", label.text));
            return Self {
                text,
                name: label.text,
                kind,
                runs_its_caller: false,
                source: None,
                line: 0,
            };
        }
        let (runs_its_caller, line) = (label.runs_its_caller(), label.line.unwrap_or(0));
        let before_place = || label.text.split_once(" (").filter(|_| label.kind == Kind::Lua);
        let name = label
            .name
            .unwrap_or_else(|| before_place().map_or(&*label.text, |(name, _)| name).into());
        Self { text: label.text, name, kind, runs_its_caller, source, line }
    }
}
