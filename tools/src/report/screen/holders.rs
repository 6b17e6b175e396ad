//! A heap snapshot for a person.

use std::cmp::Reverse;
use std::io::{self, Write};

use ljprof_core::analysis::{Amount, Unit};
use ljprof_core::event::{Freezing, Snapshot};

use super::table;
use crate::style::TITLE;
use crate::text::{counted, grouped, percent, plain, quantity, time};
use crate::view::Kind;
use crate::view::holders::{Holders, Row, joined};

const TYPE_ROWS: usize = 6;
const HOLDER_ROWS: usize = 8;
const ORIGIN_ROWS: usize = 2;

fn size(bytes: u64) -> String {
    quantity(bytes as f64, Unit::Bytes)
}

pub fn write(out: &mut dyn Write, holders: &Holders, top: Option<usize>) -> io::Result<()> {
    let (holdings, recording) = (&holders.profile.holdings, &holders.profile.recording);
    let (mut held, mut garbage) = (Amount::default(), Amount::default());
    holdings.types.values().for_each(|[one, other]| _ = (held += *one, garbage += *other));
    let method = match recording.meta.snapshot.filter(|_| recording.files.len() == 1) {
        Some(Snapshot { method: Freezing::Cloned, pause_nanos, .. }) => {
            format!("; the host paused for {}", time(pause_nanos))
        }
        Some(Snapshot { method: Freezing::Stopped, pause_nanos, .. }) => {
            format!("; the host was stopped for {}", time(pause_nanos))
        }
        _ => String::new(),
    };
    let sum =
        if holdings.counted == holdings.listed { ", and the objects add up to that" } else { "" };
    writeln!(
        out,
        "\n{TITLE}Heap:{TITLE:#} {} by the collector's count{sum}{method}",
        size(holdings.counted)
    )?;
    let [held_text, garbage_text] = [held, garbage]
        .map(|it| format!("{} in {}", size(it.bytes), counted(it.objects, "object")));
    writeln!(out, "  Held: {held_text}. Garbage: {garbage_text}")?;

    let mut types = Vec::from_iter(&holdings.types);
    types.sort_by_key(|(_, [held, garbage])| Reverse(held.bytes + garbage.bytes));
    let cells = |(name, [own, garbage]): &(&_, &[Amount; 2])| {
        let name: &ljprof_core::event::Text = name;
        [
            size(own.bytes),
            percent(own.bytes as f64, held.bytes as f64),
            grouped(own.objects),
            size(garbage.bytes),
            plain(name),
        ]
    };
    table::write(
        out,
        ["held", "share", "objects", "garbage", "type"],
        types.iter().take(top.unwrap_or(TYPE_ROWS)).map(cells),
    )?;

    writeln!(out, "\n{TITLE}Biggest holders:{TITLE:#} what releasing each would free")?;
    let (shown, rest) = holders.rows.split_at(top.unwrap_or(HOLDER_ROWS).min(holders.rows.len()));
    table::write(
        out,
        ["held", "share", "path"],
        shown.iter().flat_map(|row| lines(holders, row, held.bytes)),
    )?;
    if !rest.is_empty() {
        let bytes = size(rest.iter().map(|row| row.held.bytes).sum());
        writeln!(out, "  and {bytes} in {} more; --top shows them", grouped(rest.len() as u64))?;
    }
    if holders.rows.iter().all(|row| row.made_by.is_empty()) {
        writeln!(
            out,
            "\nA snapshot that is taken while ljprof records memory also tells where the objects were made."
        )?;
    }
    Ok(())
}

fn lines(holders: &Holders, row: &Row, whole: u64) -> Vec<[String; 3]> {
    let (count, mut steps) = (row.facts.instances, row.steps.clone());
    let last = steps.pop().unwrap_or_default();
    let last = match last
        .iter()
        .position(|&it| it == b' ')
        .filter(|&at| row.facts.are_threads && last[..at].ends_with(b"s"))
    {
        Some(at) => {
            [counted(count, &String::from_utf8_lossy(&last[..at - 1])).as_bytes(), &last[at..]]
                .concat()
        }
        None => last.into(),
    };
    steps.push(&last);
    // Counts are of all that is there, and would mislead beside the bytes of a part.
    let holdings = &holders.profile.holdings;
    let is_whole =
        holdings.types.values().flatten().map(|it| it.bytes).sum::<u64>() == holdings.listed;
    let mut path = plain(&joined(&steps));
    if row.is_remainder {
        path += ", apart from what is listed within it";
    } else if is_whole && row.facts.is_many && !row.facts.are_threads {
        path += &format!(": {}", counted(count, "object"));
    } else if is_whole && row.facts.entries > 0 {
        path += &format!(
            ": {} {}",
            grouped(row.facts.entries),
            if row.facts.entries == 1 { "entry" } else { "entries" }
        );
    }
    let mut lines =
        vec![[size(row.held.bytes), percent(row.held.bytes as f64, whole as f64), path]];
    let (within, bytes) = &row.mostly;
    if within.iter().any(|step| *step != b"[*]") {
        lines.push(table::remark(format!(
            "  {} of it in {}",
            size(*bytes),
            plain(&joined(within))
        )));
    }
    // One sample can stand for more than a small holder has.
    let is_notable =
        |&&(_, bytes): &&(_, u64)| bytes >= row.held.bytes / 10 && row.held.bytes >= whole / 100;
    for &(origin, bytes) in row.made_by.iter().take(ORIGIN_ROWS).filter(is_notable) {
        let mut lua_frames = 0;
        let frames = holders.frames(origin).take_while(|label| {
            let has_room = lua_frames < 2;
            lua_frames += usize::from(label.kind == Kind::Lua);
            has_room
        });
        let frames: Vec<_> = frames.take(4).map(|label| &*label.text).collect();
        lines.push(table::remark(format!(
            "  about {} made by {}",
            size(bytes.min(row.held.bytes)),
            frames.join(" <- ")
        )));
    }
    lines
}
