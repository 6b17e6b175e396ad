//! Draws a tree as a flame graph in SVG, with inferno.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt::Write as _;
use std::hash::Hash;
use std::io::Write;

use anyhow::{Context, Result};
use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap, StrokeColor};
use inferno::flamegraph::{self, FuncFrameAttrsMap, Options, TextTruncateDirection};
use rustc_hash::FxHashMap;

use crate::view::{ROOT, Step, Tree};

/// A box narrower than this part of the whole is left out.
const NARROWEST: u64 = 10_000;
const MOST_ROWS: usize = 256;
/// inferno takes each stack as a line of text, so wide and deep trees cost their product.
const MOST_LINE_BYTES: usize = 64 << 20;
pub const DEEPER: &str = "[deeper frames]";
const NARROW: &str = "[narrow frames]";

pub type Rgb = [u8; 3];
pub const GREY: Rgb = [214, 214, 214];

pub struct Flame<'a> {
    pub title: String,
    pub legend: &'a [(&'a str, Rgb)],
    pub root_colour: Rgb,
    /// What follows the figure in the root's box, and what one unit of weight counts there.
    pub unit: String,
    pub factor: f64,
}

/// How a node looks. The figures hold no parenthesis: the SVG's script cuts a label at the last.
pub struct Look {
    pub name: String,
    pub figures: String,
    pub colour: Rgb,
}

impl Flame<'_> {
    pub fn write<F: Ord + Hash>(
        &self,
        out: &mut dyn Write,
        tree: &Tree<F>,
        own: &[u64],
        look: impl Fn(usize) -> Look,
    ) -> Result<()> {
        let widths = tree.totals(own);
        if widths[ROOT] == 0 {
            return self.write_empty(out);
        }
        let boxes = widest_boxes(tree, &widths, look);

        let (mut palette, mut titles) = (PaletteMap::default(), String::new());
        palette.insert("", colour(self.root_colour));
        palette.insert(DEEPER, colour(GREY));
        palette.insert(NARROW, colour(GREY));
        for drawn in boxes.values() {
            palette.insert(&drawn.key, colour(drawn.colour));
            writeln!(titles, "{}\ttitle=\"{}\"", drawn.key, drawn.title)?;
        }
        let mut options = Options::default();
        options.title = xml_safe(&self.title);
        // Makes room for the legend.
        options.subtitle = Some(String::new());
        (options.count_name, options.factor) = (self.unit.clone(), self.factor);
        options.name_type = String::new();
        options.stroke_color = StrokeColor::Color(colour([255; 3]));
        options.bgcolors = Some(BackgroundColor::Flat(colour([255; 3])));
        options.text_truncate_direction = TextTruncateDirection::Right;
        options.min_width = 0.0;
        options.palette_map = Some(&mut palette);
        options.func_frameattrs = FuncFrameAttrsMap::from_reader(titles.as_bytes())?;
        // Keeps the lines in our order, though reversed.
        options.flame_chart = true;

        let (lines, mut svg) = (lines(tree, &widths, &boxes), Vec::new());
        flamegraph::from_lines(&mut options, lines.iter().rev().map(String::as_str), &mut svg)?;
        out.write_all(svg.strip_suffix(b"</svg>").context("the flame graph has no end")?)?;
        // A whole pixel of outline would hide the thin boxes.
        write!(
            out,
            "<style>#frames > g > rect {{ stroke-width: 0.4 }} #search {{ opacity: 0.7 }}</style>"
        )?;
        write!(out, r#"<text id="legend" x="50%" y="48" text-anchor="middle">"#)?;
        for (meaning, [red, green, blue]) in self.legend {
            write!(out, r#"<tspan dx="16" font-size="18" fill="rgb({red},{green},{blue})">"#)?;
            write!(out, "■</tspan> {meaning}")?;
        }
        Ok(writeln!(out, "</text></svg>")?)
    }

    fn write_empty(&self, out: &mut dyn Write) -> Result<()> {
        write!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" width="600" height="60">"#)?;
        Ok(writeln!(out, r#"<text x="10" y="30">Nothing to draw: the total is 0.</text></svg>"#)?)
    }
}

struct Drawn {
    /// inferno finds colours and titles by a frame's text, so this has the figures too.
    key: String,
    title: String,
    colour: Rgb,
    row: usize,
    line_bytes: usize,
}

fn widest_boxes<F: Eq + Hash>(
    tree: &Tree<F>,
    widths: &[u64],
    look: impl Fn(usize) -> Look,
) -> FxHashMap<usize, Drawn> {
    let narrowest = widths[ROOT].div_ceil(NARROWEST);
    // Among equals the earlier node comes first, so a parent always precedes its children.
    let mut waiting: BinaryHeap<_> = (1..tree.size())
        .filter(|&node| widths[node] >= narrowest)
        .map(|node| (widths[node], Reverse(node)))
        .collect();
    let (mut boxes, mut bytes) = (FxHashMap::<usize, Drawn>::default(), 0);
    while bytes < MOST_LINE_BYTES
        && let Some((_, Reverse(node))) = waiting.pop()
    {
        let parent = tree.node(node).parent;
        let (row, line_bytes) = match boxes.get(&parent) {
            None if parent == ROOT => (1, 0),
            Some(parent) if parent.row < MOST_ROWS => (parent.row + 1, parent.line_bytes),
            _ => continue,
        };
        let Look { name, figures, colour } = look(node);
        let title = xml_safe(&format!("{name} ({figures})"));
        let key = line_safe(&title);
        let line_bytes = line_bytes + key.len();
        bytes += line_bytes;
        boxes.insert(node, Drawn { key, title, colour, row, line_bytes });
    }
    boxes
}

/// What is not drawn stays in the width of its caller.
fn lines<F: Ord + Hash>(
    tree: &Tree<F>,
    widths: &[u64],
    boxes: &FxHashMap<usize, Drawn>,
) -> Vec<String> {
    let (mut rest, mut deeper) = (widths.to_vec(), FxHashMap::<usize, u64>::default());
    for (index, node) in tree.nodes() {
        if boxes.contains_key(&index) {
            rest[node.parent] -= widths[index];
        } else if boxes.get(&node.parent).is_some_and(|parent| parent.row == MOST_ROWS) {
            rest[node.parent] -= widths[index];
            *deeper.entry(node.parent).or_default() += widths[index];
        }
    }
    let (mut lines, mut path) = (Vec::new(), Vec::new());
    for step in tree.walk(|node| boxes.contains_key(&node)) {
        match step {
            Step::Enter(node) => path.push(boxes[&node].key.as_str()),
            Step::Leave(node) => {
                if let Some(width) = deeper.get(&node).filter(|&&width| width > 0) {
                    lines.push(format!("{};{DEEPER} {width}", path.join(";")));
                }
                if rest[node] > 0 {
                    lines.push(format!("{} {}", path.join(";"), rest[node]));
                }
                path.pop();
            }
        }
    }
    if rest[ROOT] > 0 {
        lines.push(format!("{NARROW} {}", rest[ROOT]));
    }
    lines
}

fn colour([r, g, b]: Rgb) -> Color {
    Color { r, g, b }
}

/// These are all that XML forbids in a text that is already `plain`.
fn xml_safe(text: &str) -> String {
    text.replace('\u{fffe}', r"\u{fffe}").replace('\u{ffff}', r"\u{ffff}")
}

/// inferno splits a line at `;`, trims it, and skips it if it starts with `#`.
fn line_safe(text: &str) -> String {
    let mut characters = text.chars();
    match characters.next() {
        Some(first) if first == '#' || first.is_whitespace() => {
            format!("{}{}", first.escape_unicode(), characters.as_str())
        }
        _ => text.to_owned(),
    }
    .replace(';', r"\x3b")
}
