//! Numbers as the JSON holds them: whole.

use ljprof_core::analysis::Estimate;
use serde_json::Value;

/// Sets `name` and `name_error`.
pub fn set_estimate(fields: &mut Value, name: &str, estimate: Estimate) {
    fields[name] = whole(estimate.value).into();
    fields[format!("{name}_error")] = whole(estimate.margin().ceil()).into();
}

pub fn micros(nanos: u64) -> u64 {
    nanos.saturating_add(500) / 1000
}

pub fn whole(value: f64) -> u64 {
    value.round() as u64
}
