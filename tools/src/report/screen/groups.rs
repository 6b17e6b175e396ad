//! What each procedure, URI or other group has cost.

use std::io::{self, Write};

use ljprof_core::analysis::{Metric, Profile};

use super::table;
use crate::style::TITLE;
use crate::text::{estimate, label_list, percent, plain};
use crate::view::groups::{Group, METRICS};

pub fn write(
    out: &mut dyn Write,
    profile: &Profile,
    groups: &[Group],
    count: usize,
) -> io::Result<()> {
    let Some(first) = groups.first() else { return Ok(()) };
    let keys_of =
        |group: &Group| group.labels.iter().map(|it| plain(&it.key)).collect::<Vec<_>>().join(", ");
    let (keys, is_recorded) =
        (keys_of(first), |metric: Metric| metric.is_recorded(&profile.recording.meta));
    writeln!(out, "\n{TITLE}By {keys}:{TITLE:#}")?;
    let whole = profile.total(Metric::Cpu).value;
    let cells = |group: &Group| {
        let figure = |metric: Metric| {
            is_recorded(metric).then(|| estimate(group.weights[metric], metric.unit()))
        };
        let [cpu, waited, allocated] = METRICS.map(|metric| figure(metric).unwrap_or_default());
        let share =
            is_recorded(Metric::Cpu).then(|| percent(group.weights[Metric::Cpu].value, whole));
        let name = match &group.labels[..] {
            [only] if keys_of(group) == keys => plain(&only.value),
            all => label_list(all),
        };
        [cpu, share.unwrap_or_default(), waited, allocated, name]
    };
    let heading = |metric, text| if is_recorded(metric) { text } else { "" };
    let headings = [
        heading(Metric::Cpu, "CPU"),
        heading(Metric::Cpu, "share"),
        heading(Metric::Wait, "waited"),
        heading(Metric::AllocBytes, "allocated"),
        &keys,
    ];
    table::write(out, headings, groups.iter().take(count).map(cells))?;
    if groups.len() > count {
        writeln!(out, "  and {} more; --top shows them", groups.len() - count)?;
    }
    Ok(())
}
