//! The comparison for a person.

use std::io::{self, Write};

use anstyle::Style;
use ljprof_core::analysis::Unit;

use super::change::Change;
use super::comparison::{Row, Yardstick};
use super::limit::Verdict;
use super::outcome::Outcome;
use crate::facts::covered_text;
use crate::facts::describe_metric;
use crate::style::{ALARM, COLUMNS, TITLE};
use crate::text::{counted, plain, quantity};
use crate::view::Kind;

const SCREENFUL: usize = 20;

pub fn write(out: &mut dyn Write, outcome: &Outcome, top: Option<usize>) -> io::Result<()> {
    let Outcome { inputs: [before, after], comparison, .. } = outcome;
    let unit = comparison.metric.unit();
    writeln!(out, "{} -> {}", before.name, after.name)?;
    let ranges =
        [before, after].map(|it| it.filters.as_ref().and(covered_text(&it.profile.recording)));
    if let [Some(before), Some(after)] = ranges {
        writeln!(out, "{before} -> {after}")?;
    }
    if let Some(scaling) = scaling(outcome) {
        writeln!(out, "Before is {scaling}")?;
    }
    let total = comparison.total();
    writeln!(
        out,
        "{TITLE}{}: {}{TITLE:#}",
        describe_metric(comparison.metric),
        summary(total, unit)
    )?;

    let mut rows = comparison.rows();
    // The host's own call chain would push the Lua callers off the screen.
    let only_calls = |row: &Row| {
        row.function.label.kind == Kind::Native
            && !row.own.is_significant()
            && row.total.is_significant()
    };
    rows.retain(|row| {
        (row.own.growth() != 0.0 || row.total.growth() != 0.0)
            && (top.is_some() || !only_calls(row))
    });
    let shown = &rows[..rows.len().min(top.unwrap_or(SCREENFUL))];
    if !shown.is_empty() {
        writeln!(out)?;
        let headings = [
            "self before",
            "after",
            "change",
            "",
            "total change",
            "",
            if comparison.metric.is_held() { "path" } else { "function" },
        ];
        write_row(out, COLUMNS, headings.map(String::from))?;
    }
    for Row { function, own, total } in shown {
        let style = match (own.is_significant(), total.is_significant()) {
            (true, _) if own.growth() > 0.0 => ALARM,
            (false, false) => COLUMNS,
            _ => Style::new(),
        };
        let [before, after] = [own.before, own.after].map(|value| quantity(value, unit));
        let [own, total] = [*own, *total].map(|it| (marked(it, signed(it, unit)), relative(it)));
        let name = function.label.text.clone();
        write_row(out, style, [before, after, own.0, own.1, total.0, total.1, name])?;
    }
    if rows.len() > shown.len() {
        writeln!(out, "  and {}; see --top", counted((rows.len() - shown.len()) as u64, "other"))?;
    }
    if shown.iter().any(|row| is_noise(row.own) || is_noise(row.total)) {
        writeln!(out, "  ~ within sampling error")?;
    }
    if let Some(verdict) = verdict(outcome) {
        writeln!(out, "\n{TITLE}{verdict}{TITLE:#}")?;
    }
    Ok(())
}

fn write_row(out: &mut dyn Write, style: Style, cells: [String; 7]) -> io::Result<()> {
    write!(out, "{style}")?;
    for (cell, width) in cells.iter().zip([12, 10, 11, 6, 13, 6]) {
        write!(out, " {cell:>width$}")?;
    }
    writeln!(out, "  {}{style:#}", cells[6])
}

/// `2.78 s -> 4.10 s, +1.32 s ±160 ms, +47%`
pub fn summary(change: Change, unit: Unit) -> String {
    let [before, after] = [change.before, change.after].map(|value| quantity(value, unit));
    let margin = format!(" ±{}", quantity(change.margin, unit));
    let margin = if change.margin >= 0.5 { &margin } else { "" };
    if change.growth() == 0.0 {
        return format!("{before} -> {after}, no change{margin}");
    }
    let doubt = if is_noise(change) { ", within sampling error" } else { "" };
    format!("{before} -> {after}, {}{margin}, {}{doubt}", signed(change, unit), relative(change))
}

pub fn scaling(outcome: &Outcome) -> Option<String> {
    let aim = match outcome.yardstick {
        Yardstick::None => return None,
        Yardstick::Total => "the same total".into(),
        Yardstick::Function(name) => format!("the same weight in {}", plain(name.as_bytes())),
        Yardstick::Requests([before, after]) => format!("{after} requests from {before}"),
    };
    Some(format!("scaled by {:.3}, to {aim}", outcome.comparison.scale.factor()))
}

pub fn verdict(outcome: &Outcome) -> Option<String> {
    let (limit, metric) = (outcome.limit?, outcome.comparison.metric.name());
    let text = &limit.text;
    Some(match limit.judge(outcome.comparison.total()) {
        Verdict::Passed => format!("Passed: {metric} did not grow by more than {text}"),
        Verdict::WithinError => {
            format!("Passed: the growth of {metric} is over {text}, but within sampling error")
        }
        Verdict::Failed => format!("Regression: {metric} grew by more than {text}"),
    })
}

fn is_noise(change: Change) -> bool {
    change.growth() != 0.0 && !change.is_significant()
}

fn marked(change: Change, text: String) -> String {
    if is_noise(change) { format!("~{text}") } else { text }
}

fn signed(change: Change, unit: Unit) -> String {
    match change.growth() {
        0.0 => "0".into(),
        growth => {
            format!("{}{}", if growth < 0.0 { '-' } else { '+' }, quantity(growth.abs(), unit))
        }
    }
}

fn relative(change: Change) -> String {
    match 100.0 * change.growth() / change.before {
        _ if change.growth() == 0.0 => String::new(),
        _ if change.before == 0.0 => "new".into(),
        _ if change.after == 0.0 => "gone".into(),
        percent @ 900.0.. => format!("{:.0}x", percent / 100.0 + 1.0),
        percent if percent.abs() < 9.95 || percent < -99.0 => format!("{percent:+.1}%"),
        percent => format!("{percent:+.0}%"),
    }
}
