//! Waits for a person.

use std::io::{self, Write};

use ljprof_core::analysis::{Recording, Unit, Urgency};
use ljprof_core::latency::{LOOK_NANOS, WaitKind};

use super::table;
use crate::style::TITLE;
use crate::text::{counted, estimate, grouped, label_list, percent, time};
use crate::view::waits::{Row, Waits};
use crate::view::{Kind, Label};

const MAIN_ROWS: usize = 6;
const LESSER_ROWS: usize = 3;
const MOST_REQUESTS: usize = 3;

pub fn write(out: &mut dyn Write, waits: &Waits, top: Option<usize>) -> io::Result<()> {
    if waits.rows.is_empty() {
        return writeln!(out, "\n{TITLE}Waits:{TITLE:#} none under Lua code");
    }
    let has_requests = !waits.of(Urgency::Request).is_empty();
    let sections = [
        (Urgency::Request, "Requests waited", "", MAIN_ROWS),
        match has_requests {
            true => (Urgency::Other, "Other waits", ", outside any request", LESSER_ROWS),
            false => (Urgency::Other, "Waited", "", MAIN_ROWS),
        },
        (
            Urgency::Idle,
            "Idle",
            ", asleep outside any request or parked for most of the time",
            LESSER_ROWS,
        ),
    ];
    let mut shown = Vec::new();
    for (urgency, title, remark, count) in sections {
        let rows = waits.of(urgency);
        let (first, rest) = rows.split_at(top.unwrap_or(count).min(rows.len()));
        if !rows.is_empty() {
            writeln!(out, "\n{TITLE}{title}:{TITLE:#} {}{remark}", total(rows))?;
        }
        let lines = first.iter().flat_map(|row| lines(waits, row));
        table::write(out, ["total", "count", "median", "p99", "stack"], lines)?;
        if !rest.is_empty() {
            let more = counted(rest.len() as u64, "more stack");
            writeln!(out, "  and {} in {more}; --top shows them", total(rest))?;
        }
        shown.extend(first);
    }
    if shown.iter().any(|row| row.lengths.are_sampled) {
        writeln!(
            out,
            "\n~ These were too many to walk each stack, and are estimated from a sample."
        )?;
    }
    if shown.iter().any(|row| row.kind == WaitKind::Blocked) {
        let look = time(LOOK_NANOS);
        writeln!(
            out,
            "\n~ A blocked thread is looked at every {look}. Its total holds, but of shorter calls"
        )?;
        writeln!(out, "  only some are counted, each as that long.")?;
    }
    Ok(())
}

fn lines(waits: &Waits, row: &Row) -> Vec<[String; 5]> {
    let about = if row.is_sampled() { "~" } else { "" };
    let [median, p99] =
        [50, 99].map(|percent| format!("{about}{}", time(row.lengths.percentile(percent))));
    let count = format!("{about}{}", grouped(row.lengths.count));
    let figures = [estimate(row.total, Unit::Microseconds), count, median, p99, String::new()];
    let mut lines = table::stack_rows(figures, waits.frames(row));
    let share = |(label, micros): &(_, f64)| match row.requests.len() {
        1 => label_list([label]),
        _ => format!("{} ({})", label_list([label]), percent(*micros, row.total.value)),
    };
    let mut requests: Vec<_> = row.requests.iter().take(MOST_REQUESTS).map(share).collect();
    requests.extend(
        (row.requests.len() > MOST_REQUESTS)
            .then(|| format!("{} more", row.requests.len() - MOST_REQUESTS)),
    );
    let remarks = [
        (!requests.is_empty()).then(|| format!("for {}", requests.join(", "))),
        (row.kind == WaitKind::Blocked).then(|| "with its thread blocked".into()),
        (row.open > 0).then(|| format!("{} still waiting at the end", grouped(row.open))),
    ];
    lines.extend(remarks.into_iter().flatten().map(|remark| table::remark(format!("  {remark}"))));
    lines
}

/// For the overview.
pub fn summary(out: &mut dyn Write, waits: &Waits) -> io::Result<()> {
    if waits.rows.is_empty() {
        return write(out, waits, None);
    }
    let (idle, requests) = (waits.of(Urgency::Idle), waits.of(Urgency::Request));
    let busy = &waits.rows[..waits.rows.len() - idle.len()];
    write!(out, "\n{TITLE}Waits:{TITLE:#} {}", total(busy))?;
    if !requests.is_empty() {
        write!(out, ", of which {} in requests", total(requests))?;
    }
    if !idle.is_empty() {
        write!(out, "; {} more is idle", total(idle))?;
    }
    writeln!(out, "; --waits shows the stacks")?;
    let cells = |row: &Row| {
        let (mut frames, name) =
            (waits.frames(row), |it: &Label| it.name.clone().unwrap_or(it.text.clone()));
        // Of the native frames, the outermost is the one that Lua knows.
        let callee = waits.frames(row).take_while(|label| label.kind != Kind::Lua).last().map(name);
        let lua = frames.find(|label| label.kind == Kind::Lua).map(|it| it.text.clone());
        let place = callee.into_iter().chain(lua).collect::<Vec<_>>().join(" <- ");
        let request =
            row.requests.first().map(|(label, _)| format!(", most for {}", label_list([label])));
        [estimate(row.total, Unit::Microseconds), place + &request.unwrap_or_default()]
    };
    table::write(out, ["waited", "function <- caller"], busy.iter().take(LESSER_ROWS).map(cells))
}

/// For a recording with no waits, whose CPU time explains little of it.
pub fn hint(out: &mut dyn Write, recording: &Recording) -> io::Result<()> {
    const SHORTEST_NANOS: u64 = 200_000_000;
    let recorded =
        recording.files.iter().map(|file| file.duration_nanos).fold(0, u64::saturating_add);
    let used = recording.usage.map_or(recorded, |usage| usage.process_nanos);
    if recording.meta.pauses && recorded >= SHORTEST_NANOS && used < recorded / 2 {
        let share = percent((recorded - used) as f64, recorded as f64);
        writeln!(
            out,
            "\n{TITLE}Mostly idle:{TITLE:#} off the CPU for {share} of the time. To see what it waits for,"
        )?;
        writeln!(out, "  record with LJPROF=all or `--mode all`, and run `ljprof report --waits`")?;
    }
    Ok(())
}

fn total(rows: &[Row]) -> String {
    estimate(rows.iter().map(|row| row.total).sum(), Unit::Microseconds)
}
