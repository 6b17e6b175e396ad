//! The comparison for scripts. docs/json.md is its contract: fields are added, and never changed.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::change::Change;
use super::comparison::{Row, Yardstick};
use super::outcome::Outcome;
use super::warnings::Warning;
use crate::input;
use crate::text::unit_name;

const SCHEMA: u32 = 1;

pub fn write(
    out: &mut dyn Write,
    outcome: &Outcome,
    warnings_of_runs: &[Vec<input::Warning>; 2],
    warnings: &[Warning],
    top: Option<usize>,
) -> io::Result<()> {
    let Outcome { inputs, comparison, yardstick, limit } = outcome;
    let (total, rows) = (comparison.total(), comparison.rows());
    let run = |run: usize| {
        let input = &inputs[run];
        json!({
            "files": input.files.iter().map(|file| file.name.as_str()).collect::<Value>(),
            "complete": input.profile.recording.complete,
            "total": whole(input.profile.total(comparison.metric).value),
            "warnings": warnings_of_runs[run],
        })
    };
    let report = json!({
        "schema": SCHEMA,
        "metric": comparison.metric.name(),
        "unit": unit_name(comparison.metric.unit()),
        "before": run(0),
        "after": run(1),
        "normalized_by": match yardstick {
            Yardstick::None => None,
            Yardstick::Total => Some("total"),
            Yardstick::Function(_) => Some("function"),
            Yardstick::Requests(_) => Some("requests"),
        },
        "scale": comparison.scale.factor(),
        "total": change(total),
        "limit": limit.map(|limit| json!({
            "allowed": whole(limit.allowance(total)),
            "verdict": limit.judge(total),
        })),
        "warnings": warnings,
        "functions": rows.iter().take(top.unwrap_or(usize::MAX)).map(function).collect::<Value>(),
    });
    serde_json::to_writer_pretty(&mut *out, &report)?;
    writeln!(out)
}

fn function(row: &Row) -> Value {
    let mut fields = json!(row.function.label);
    fields["line"] = row.function.lines[1].into();
    fields["line_before"] = row.function.lines[0].into();
    fields["self"] = change(row.own);
    fields["total"] = change(row.total);
    fields
}

fn change(change: Change) -> Value {
    json!({
        "before": whole(change.before),
        "after": whole(change.after),
        "change": whole(change.growth()),
        "error": whole(change.margin),
        "significant": change.is_significant(),
    })
}

fn whole(value: f64) -> i64 {
    value.round() as i64
}
