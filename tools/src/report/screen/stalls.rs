//! Stalls for a person.

use std::io::{self, Write};

use ljprof_core::analysis::StallAt;
use ljprof_core::labels;
use ljprof_core::latency::StallKind;

use super::table;
use crate::facts::describe_stall;
use crate::style::{ALARM, TITLE};
use crate::text::{clock_time, counted, grouped, label_list, time};
use crate::view::stalls::Stalls;

const ROWS: usize = 10;

pub fn write(out: &mut dyn Write, stalls: &Stalls, top: Option<usize>) -> io::Result<()> {
    let (recording, threshold) = (&stalls.profile.recording, time(stalls.threshold_nanos));
    if stalls.all.is_empty() {
        let longest = stalls.profile.latency.stalls.iter().map(|it| it.stall.nanos).max();
        let longest =
            longest.map_or(String::new(), |nanos| format!("; the longest was {}", time(nanos)));
        return writeln!(out, "\n{TITLE}Stalls:{TITLE:#} none of {threshold} or more{longest}");
    }
    let total = time(stalls.all.iter().map(|it| it.stall.nanos).fold(0, u64::saturating_add));
    writeln!(
        out,
        "\n{TITLE}Stalls:{TITLE:#} {} of {threshold} or more, {total} in all",
        grouped(stalls.all.len() as u64)
    )?;
    let shown = stalls.longest(top.unwrap_or(ROWS));
    let clock = |at: &StallAt, format| {
        clock_time(recording.meta.started_unix_nanos.saturating_add(at.start_nanos), format)
    };
    let has_one_day = shown.iter().all(|at| clock(at, "%F") == clock(shown[0], "%F"));
    let lines = |at: &&StallAt| {
        let length =
            format!("{}{}", if at.stall.is_open { "over " } else { "" }, time(at.stall.nanos));
        let when = clock(at, if has_one_day { "%T%.3f" } else { "%F %T%.3f" });
        let figures = [
            when,
            time(at.start_nanos),
            length,
            describe_stall(at.stall.kind).into(),
            String::new(),
        ];
        let mut lines = table::stack_rows(figures, stalls.frames(at));
        let mut whose = label_list(
            at.labels.iter().filter(|it| *it.key != *labels::THREAD || at.labels.len() == 1),
        );
        if recording.processes.len() > 1 {
            whose += &format!(" (pid {})", recording.pid(at.thread.process));
        }
        lines.extend((!whose.is_empty()).then(|| table::remark(format!("  in {whose}"))));
        lines
    };
    let day = clock(shown[0], if has_one_day { "%F %Z" } else { "%Z" });
    table::write(out, [&day, "after", "length", "it", "stack"], shown.iter().flat_map(lines))?;
    if stalls.all.len() > shown.len() {
        writeln!(
            out,
            "  and {}; --top shows them",
            counted((stalls.all.len() - shown.len()) as u64, "shorter one")
        )?;
    }
    if shown.iter().any(|at| at.stall.kind == StallKind::Unseen) {
        let remedy = if recording.meta.waits {
            ""
        } else {
            " LJPROF=all looks for blocked calls more often."
        };
        writeln!(
            out,
            "\nOne that was not seen had few samples: it was blocked, stopped, or waiting for a core.{remedy}"
        )?;
    }
    Ok(())
}

/// For the overview.
pub fn summary(out: &mut dyn Write, stalls: &Stalls) -> io::Result<()> {
    let Some(longest) = stalls.all.iter().map(|it| it.stall.nanos).max() else { return Ok(()) };
    let [threshold, longest] = [stalls.threshold_nanos, longest].map(time);
    let count = grouped(stalls.all.len() as u64);
    writeln!(
        out,
        "\n{ALARM}Stalls:{ALARM:#} {count} of {threshold} or more, up to {longest}; --stalls shows them"
    )
}
