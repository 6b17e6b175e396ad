//! An answer for scripts. docs/json.md is its contract.

use ljprof_core::analysis::Trend;
use serde_json::{Value, json};

use super::numbers::{micros, set_estimate};
use crate::view::memory::{Answer, Question, Row};

pub fn value(answer: &Answer, top: Option<usize>) -> Value {
    let mut fields = json!({});
    set_estimate(&mut fields, "bytes", answer.bytes());
    match answer.question {
        Question::Leaks => set_estimate(&mut fields, "growing_bytes", answer.growing()),
        Question::Garbage => set_estimate(&mut fields, "blocks", answer.blocks()),
        Question::Peak => {
            let processes = answer.profile.recording.processes.iter();
            fields["processes"] = processes
                .map(|it| json!({ "pid": it.meta.pid, "peak_us": it.peak_nanos.map(micros) }))
                .collect();
        }
    }
    fields["stacks"] = stacks(answer, top);
    if let Some(live) = &answer.not_freed {
        fields["not_freed"] = json!({ "stacks": stacks(live, top) });
        set_estimate(&mut fields["not_freed"], "bytes", live.bytes());
    }
    fields
}

fn stacks(answer: &Answer, top: Option<usize>) -> Value {
    answer.rows.iter().take(top.unwrap_or(usize::MAX)).map(|row| stack(answer, row)).collect()
}

fn stack(answer: &Answer, row: &Row) -> Value {
    let mut fields = json!({});
    set_estimate(&mut fields, "bytes", row.bytes);
    if let Some(blocks) = row.blocks {
        set_estimate(&mut fields, "blocks", blocks);
    }
    if let Some(growth) = row.growth {
        fields["trend"] = match growth.trend() {
            Trend::Growing => "growing",
            Trend::Unclear => "unclear",
            Trend::Level => "level",
        }
        .into();
        set_estimate(&mut fields, "growth", growth.bytes);
    }
    let mut frames: Vec<_> = answer.paths.frames(row.path).map(|label| json!(label)).collect();
    frames.reverse();
    fields["frames"] = frames.into();
    fields
}
