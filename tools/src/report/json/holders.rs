//! A heap snapshot for scripts. docs/json.md is its contract.

use ljprof_core::analysis::Amount;
use ljprof_core::event::Freezing;
use serde_json::{Value, json};

use super::numbers::micros;
use crate::text::plain;
use crate::view::holders::{Holders, Row, joined};

pub fn value(holders: &Holders, top: usize) -> Value {
    let (holdings, recording) = (&holders.profile.holdings, &holders.profile.recording);
    let sum = |part: usize, of: fn(&Amount) -> u64| {
        holdings.types.values().map(|it| of(&it[part])).sum::<u64>()
    };
    let types = holdings.types.iter().map(|(name, [held, garbage])| {
        json!({
            "type": plain(name), "held_bytes": held.bytes, "held_objects": held.objects,
            "garbage_bytes": garbage.bytes, "garbage_objects": garbage.objects,
        })
    });
    let snapshots = recording.files.iter().filter_map(|file| file.meta.snapshot).map(|it| {
        let method = match it.method {
            Freezing::Cloned => "cloned",
            Freezing::Stopped => "stopped",
            Freezing::CoreFile => "core",
        };
        json!({ "method": method, "pause_us": micros(it.pause_nanos), "attempts": it.attempts, "strings": it.has_strings })
    });
    let holder = |row: &Row| {
        let origin = |&(path, bytes): &(_, u64)| {
            let frames: Vec<_> = holders.frames(path).collect();
            json!({ "bytes": bytes, "frames": Vec::from_iter(frames.into_iter().rev()) })
        };
        json!({
            "path": plain(&joined(&row.steps)),
            "steps": row.steps.iter().map(|step| plain(step)).collect::<Value>(),
            "bytes": row.held.bytes,
            "objects": row.held.objects,
            "instances": row.facts.instances,
            "entries": row.facts.entries,
            "shared": row.is_shared(),
            "remainder": row.is_remainder,
            "origins": row.made_by.iter().take(top).map(origin).collect::<Value>(),
        })
    };
    json!({
        "snapshots": snapshots.collect::<Value>(),
        "counted_bytes": holdings.counted,
        "listed_bytes": holdings.listed,
        "held_bytes": sum(0, |it| it.bytes),
        "held_objects": sum(0, |it| it.objects),
        "garbage_bytes": sum(1, |it| it.bytes),
        "garbage_objects": sum(1, |it| it.objects),
        "types": types.collect::<Value>(),
        "holders": holders.rows.iter().take(top).map(holder).collect::<Value>(),
    })
}
