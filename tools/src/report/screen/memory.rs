//! An answer for a person.

use std::io::{self, Write};

use ljprof_core::analysis::{Estimate, Trend, Unit};

use super::table;
use crate::style::{ALARM, TITLE};
use crate::text::{counted, estimate, percent, time};
use crate::view::memory::{Answer, Question, Row};

const MAIN_ROWS: usize = 8;
const LESSER_ROWS: usize = 3;

pub fn write(out: &mut dyn Write, answer: &Answer, top: Option<usize>) -> io::Result<()> {
    let (recording, total) = (&answer.profile.recording, bytes(answer.bytes()));
    let count = top.unwrap_or(MAIN_ROWS);
    match answer.question {
        Question::Leaks => leaks(out, answer, top),
        Question::Peak => {
            let when = match &recording.processes[..] {
                [process] => (process.peak_nanos.filter(|_| recording.duration_nanos > 0))
                    .map_or(String::new(), |nanos| format!(", {} after the start", time(nanos))),
                all => format!(", the sum of {} processes, each at its own peak", all.len()),
            };
            writeln!(out, "\n{TITLE}Live at the peak:{TITLE:#} {total}{when}")?;
            stacks(out, answer, &answer.rows, ["live", ""], count)
        }
        Question::Garbage => {
            let allocated = answer.profile.total(answer.question.metric());
            let blocks = estimate(answer.blocks(), Unit::Blocks);
            write!(out, "\n{TITLE}Short-lived garbage:{TITLE:#} {total} in {blocks} blocks")?;
            // Not a part of it: some of the garbage can be older than the selected time.
            writeln!(out, "; {} allocated", bytes(allocated))?;
            stacks(out, answer, &answer.rows, ["bytes", "blocks"], count)
        }
    }
}

fn leaks(out: &mut dyn Write, answer: &Answer, top: Option<usize>) -> io::Result<()> {
    write!(out, "Retained: {}", bytes(answer.bytes()))?;
    if answer.profile.recording.lacks_collection() {
        writeln!(out, "; only a collection can show growth, so record for longer")?;
    } else if answer.rows_of(Trend::Growing).is_empty() {
        writeln!(out, ", and none of it is seen to keep growing")?;
    } else {
        writeln!(out)?;
    }
    let sections = [
        (Trend::Growing, ALARM, "Keeps growing", "", MAIN_ROWS),
        (
            Trend::Unclear,
            TITLE,
            "Too early to tell",
            ", which rose only once or within its error",
            LESSER_ROWS,
        ),
        (Trend::Level, TITLE, "Level", "", LESSER_ROWS),
    ];
    for (trend, style, title, remark, count) in sections {
        let rows = answer.rows_of(trend);
        if !rows.is_empty() {
            let total = bytes(rows.iter().map(|row| row.bytes).sum());
            writeln!(out, "\n{style}{title}:{style:#} {total}{remark}")?;
            let growth = if trend == Trend::Level { "" } else { "growth" };
            stacks(out, answer, rows, ["retained", growth], top.unwrap_or(count))?;
        }
    }
    if let Some(live) = answer.not_freed.as_ref().filter(|live| !live.rows.is_empty()) {
        let total = bytes(live.bytes());
        writeln!(
            out,
            "\n{TITLE}Allocated and not freed:{TITLE:#} {total}, which can be garbage too"
        )?;
        stacks(out, live, &live.rows, ["live", ""], top.unwrap_or(MAIN_ROWS))?;
    }
    Ok(())
}

/// A column with no heading is left empty.
fn stacks(
    out: &mut dyn Write,
    answer: &Answer,
    rows: &[Row],
    [size, detail]: [&str; 2],
    count: usize,
) -> io::Result<()> {
    let (shown, rest) = rows.split_at(count.min(rows.len()));
    let (whole, mut lines) = (answer.bytes().value, Vec::new());
    for row in shown {
        let detail = match (row.blocks, row.growth) {
            (Some(blocks), _) => estimate(blocks, Unit::Blocks),
            (_, Some(growth)) if !detail.is_empty() => format!("+{}", bytes(growth.bytes)),
            _ => String::new(),
        };
        let figures = [bytes(row.bytes), percent(row.bytes.value, whole), detail, String::new()];
        lines.extend(table::stack_rows(figures, answer.paths.frames(row.path)));
    }
    table::write(out, [size, "share", detail, "stack"], lines.into_iter())?;
    if !rest.is_empty() {
        let total = bytes(rest.iter().map(|row| row.bytes).sum());
        let more = counted(rest.len() as u64, "more stack");
        writeln!(out, "  and {total} in {more}; --top shows them")?;
    }
    Ok(())
}

fn bytes(bytes: Estimate) -> String {
    estimate(bytes, Unit::Bytes)
}
