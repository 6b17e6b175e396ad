//! What the live view shows at one moment. It knows no terminal.

use ljprof_core::analysis::{Metric, Profile, ProfileBuilder, Selection, Unit};
use ljprof_core::event::{Function, Marker, Text};
use ljprof_core::labels;

use super::feed::Feed;
use crate::debug_files::DebugFolders;
use crate::text::{command_line, counted, label_list, percent, quantity};
use crate::view::{By, Frames, View, ViewOptions, groups, namesakes};

pub const METRICS: [(Metric, &str); 3] =
    [(Metric::Cpu, "CPU"), (Metric::AllocBytes, "Allocation"), (Metric::Wait, "Waits")];

pub struct Picture {
    pub title: String,
    profile: Profile,
    seconds: f64,
}

#[derive(Clone, PartialEq)]
pub struct Choice {
    /// Among `METRICS`.
    pub metric: usize,
    /// With none, the rows are functions.
    pub key: Option<Text>,
    pub is_by_total: bool,
}

pub struct Table {
    pub title: String,
    pub headings: [&'static str; 4],
    pub rows: Vec<[String; 4]>,
}

impl Picture {
    pub fn of(feeds: &[Feed]) -> Self {
        let mut builder = ProfileBuilder::new(0, Selection::default(), None);
        feeds.iter().filter_map(Feed::source).for_each(|mut source| _ = builder.read(&mut source));
        let mut profile = builder.finish();
        namesakes::tell_apart(&mut profile.stacks);
        let name =
            feeds.iter().find_map(|it| it.meta.as_ref()).map(command_line).unwrap_or_default();
        let title = match feeds {
            [one] => format!("{name} (pid {})", one.stream.pid),
            _ => format!("{name} ({} processes)", feeds.len()),
        };
        Self { title, profile, seconds: feeds.iter().map(Feed::seconds).fold(0.0, f64::max) }
    }

    fn rate(&self, value: f64, unit: Unit) -> String {
        format!("{}/s", quantity(value / self.seconds.max(1e-3), unit))
    }

    pub fn summary(&self) -> String {
        let (profile, recording) = (&self.profile, &self.profile.recording);
        let has = |metric: Metric| metric.is_recorded(&recording.meta);
        let heaps = recording
            .vms
            .values()
            .filter(|it| !it.closed)
            .filter_map(|it| Some(it.heap?.last))
            .reduce(|a, b| a + b);
        let parts = [
            Some(format!("Last {:.1} s", self.seconds)),
            has(Metric::Cpu).then(|| {
                format!("CPU {}", percent(profile.total(Metric::Cpu).value, self.seconds * 1e6))
            }),
            has(Metric::AllocBytes).then(|| {
                format!(
                    "allocating {}",
                    self.rate(profile.total(Metric::AllocBytes).value, Unit::Bytes)
                )
            }),
            heaps.map(|bytes| format!("heap {}", quantity(bytes as f64, Unit::Bytes))),
            has(Metric::AllocBytes).then(|| counted(recording.collections(), "collection")),
            Some(recording.dropped_samples + recording.dropped_memory_events)
                .filter(|&it| it > 0)
                .map(|it| format!("{} dropped", counted(it, "event"))),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join(", ")
    }

    pub fn has(&self, metric: usize) -> bool {
        METRICS[metric].0.is_recorded(&self.profile.recording.meta)
    }

    /// Those of requests come first.
    pub fn keys(&self) -> Vec<Text> {
        let mut keys: Vec<_> = self
            .profile
            .by_labels
            .iter()
            .flat_map(|(set, _)| set.iter())
            .map(|it| it.key.clone())
            .collect();
        keys.sort_by_key(|key| (!labels::REQUESTS.contains(&&**key), key.clone()));
        keys.dedup();
        keys
    }

    pub fn table(&self, choice: &Choice) -> Table {
        let (metric, name) = METRICS[choice.metric];
        let mut rows: Vec<(f64, f64, String)> = match &choice.key {
            Some(key) => (groups::by_keys(&self.profile, std::slice::from_ref(key)).iter())
                .map(|group| {
                    (
                        group.weights[metric].value,
                        group.weights[metric].value,
                        label_list(&group.labels),
                    )
                })
                .collect(),
            None => self.functions(metric),
        };
        rows.retain(|row| row.1 > 0.0);
        let weight = |row: &(f64, f64, _)| if choice.is_by_total { row.1 } else { row.0 };
        rows.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
        let whole = rows.iter().map(|row| row.0).sum();
        let cells = |(own, total, text)| {
            [self.rate(own, metric.unit()), percent(own, whole), percent(total, whole), text]
        };
        let (by, heading) = choice
            .key
            .as_ref()
            .map_or(("function".into(), "function"), |key| (crate::text::plain(key), "label"));
        let remark =
            if self.has(choice.metric) || self.seconds == 0.0 { "" } else { ": not recorded" };
        Table {
            title: format!("{name} by {by}{remark}"),
            headings: ["self", "self%", "total%", heading],
            rows: rows.into_iter().map(cells).collect(),
        }
    }

    fn functions(&self, metric: Metric) -> Vec<(f64, f64, String)> {
        let view = View::new(
            &self.profile,
            ViewOptions { by: By::Function, frames: Frames::Lua },
            &DebugFolders::default(),
        );
        if metric == Metric::Wait {
            return waits(&view);
        }
        view.functions(metric)
            .iter()
            .map(|row| (row.own.value, row.total.value, row.label.text.to_string()))
            .collect()
    }
}

/// By the Lua function that waits, since all end in the same few calls. What only idles is left out.
fn waits(view: &View) -> Vec<(f64, f64, String)> {
    let mut sums = std::collections::BTreeMap::<_, f64>::new();
    let is_idle = |stack| {
        view.profile
            .stacks
            .frames(stack)
            .any(|it| *view.profile.stacks.function(it.function) == Function::Marker(Marker::Idle))
    };
    for (stack, weight) in view.profile.weights(Metric::Wait).filter(|it| !is_idle(it.0)) {
        *sums.entry(view.innermost_lua(stack).map_or("[host]", |it| &it.text)).or_default() +=
            weight.value;
    }
    sums.into_iter().map(|(text, sum)| (sum, sum, text.into())).collect()
}
