//! Narrows a report to a time, a process, a VM, some stacks or some labels.

use ljprof_core::labels;
use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use ljprof_core::analysis::{Profile, Selection};
use ljprof_core::event::{Function, HeapKind, Text, VmId};
use regex_lite::Regex;

use super::files::Found;
use super::{Origin, Scope};
use crate::errors::WrongUsage;
use crate::text::{plain, plain_code, time};
use crate::view::{Kind, Label, namesakes};

/// How many process ids an error offers.
const MOST_LISTED: usize = 16;

#[derive(Clone, Default)]
pub struct Filters {
    pub scope: Scope,
    pub heap: Option<HeapKind>,
    pub from: Option<Duration>,
    pub to: Option<Duration>,
    pub pid: Vec<u32>,
    pub vm: Vec<u32>,
    pub focus: Vec<Regex>,
    pub ignore: Vec<Regex>,
    /// Each key must match one of its patterns.
    pub labels: Vec<(Text, Regex)>,
    pub group_by: Vec<Text>,
}

type Pattern<'a> = Option<Box<dyn Fn(&Function) -> bool + 'a>>;

impl Filters {
    /// The flags as they could be typed, fit to print; `None` when there are none.
    pub fn describe(&self) -> Option<String> {
        let times = [("from", self.from), ("to", self.to)].into_iter().filter_map(|(flag, at)| {
            Some(format!(
                "--{flag} {}",
                humantime::format_duration(at?).to_string().replace(' ', "")
            ))
        });
        let numbers = [("pid", &self.pid), ("vm", &self.vm)]
            .into_iter()
            .flat_map(|(flag, numbers)| numbers.iter().map(move |it| format!("--{flag} {it}")));
        let patterns = [("focus", &self.focus), ("ignore", &self.ignore)].into_iter().flat_map(
            |(flag, patterns)| patterns.iter().map(move |it| format!("--{flag} {}", as_typed(it))),
        );
        let labels =
            self.labels.iter().map(|(key, it)| format!("--label {}={}", plain(key), as_typed(it)));
        let heap =
            self.heap.filter(|&it| it != HeapKind::Lua).map(|it| format!("--heap {}", it.name()));
        let flags: Vec<_> = heap
            .into_iter()
            .chain(self.scope.flags())
            .chain(times)
            .chain(numbers)
            .chain(patterns)
            .chain(labels)
            .collect();
        (!flags.is_empty()).then(|| flags.join(" "))
    }

    pub(super) fn choose_files(
        &self,
        files: &mut Vec<Found>,
        origin_unix_nanos: u64,
    ) -> Result<()> {
        if self.to.is_some_and(|to| to <= self.from.unwrap_or_default()) {
            bail!(WrongUsage::new("--to must be later than --from, and than 0"));
        }
        if let Some(file) = files.iter().find(|file| file.origin == Origin::Tarantool) {
            ensure!(
                self.from.or(self.to).is_none() && self.pid.is_empty(),
                "{}: Tarantool's files hold no times or process ids to filter by",
                file.name
            );
        }
        ensure!(
            self.from.or(self.to).is_none() || files.iter().all(|it| it.meta.snapshot.is_none()),
            "a snapshot is of one moment, so --from and --to do not apply"
        );
        let pids: BTreeSet<_> = files.iter().map(|file| file.meta.pid).collect();
        if let Some(pid) = self.pid.iter().find(|pid| !pids.contains(pid)) {
            bail!("no file is of process {pid}; there are {}", list(&pids));
        }
        let end = self.to.map_or(u64::MAX, nanos);
        files.retain(|file| {
            (self.pid.is_empty() || self.pid.contains(&file.meta.pid))
                && file.meta.started_unix_nanos.saturating_sub(origin_unix_nanos) < end
        });
        ensure!(!files.is_empty(), "the files of those processes all start after --to");
        Ok(())
    }

    /// The heap that was asked for, or else the first that the files have.
    pub(super) fn choose_heap(&self, files: &[Found]) -> Result<HeapKind> {
        let has = |interval: fn(&Found) -> bool| files.iter().any(interval);
        let has_only_native =
            has(|it| it.meta.native.is_some()) && !has(|it| it.meta.memory.is_some());
        match self.heap {
            None if has_only_native && self.vm.is_empty() => Ok(HeapKind::Malloc),
            None | Some(HeapKind::Lua) => Ok(HeapKind::Lua),
            Some(heap) => {
                let name = heap.name();
                ensure!(
                    self.vm.is_empty(),
                    WrongUsage::new(format!(
                        "--heap {name} belongs to no VM, so --vm does not apply"
                    ))
                );
                ensure!(
                    has(|it| it.meta.native.is_some()),
                    "--heap {name} was not recorded; use LJPROF=native, or LJPROF=all"
                );
                Ok(heap)
            }
        }
    }

    pub(super) fn patterns(&self) -> [Pattern<'_>; 2] {
        [&self.focus, &self.ignore].map(|patterns| -> Pattern {
            let matches = |function: &Function| {
                // Whether it has a namesake is known only once all is read.
                [Some(function), namesakes::marked(function).as_ref()].into_iter().flatten().any(
                    |function| {
                        let Label { text, kind, name, .. } = Label::new(function, None);
                        let path = name.filter(|_| kind == Kind::Holder);
                        patterns.iter().any(|pattern| {
                            [&text].into_iter().chain(&path).any(|it| pattern.is_match(it))
                        })
                    },
                )
            };
            if patterns.is_empty() { None } else { Some(Box::new(matches)) }
        })
    }

    pub(super) fn admits(&self, set: &[labels::Label]) -> bool {
        let matches = |(key, pattern): &(Text, Regex)| {
            labels::value(set, key)
                .is_some_and(|value| pattern.is_match(&String::from_utf8_lossy(value)))
        };
        self.labels.iter().all(|(key, _)| self.labels.iter().filter(|it| it.0 == *key).any(matches))
    }

    pub(super) fn selection<'a>(
        &self,
        files: &[Found],
        origin_unix_nanos: u64,
        patterns: &'a [Pattern; 2],
        admits: &'a dyn Fn(&[labels::Label]) -> bool,
    ) -> Selection<'a> {
        // A snapshot is taken whole, or not at all.
        let is_timed = files.iter().all(|file| file.meta.snapshot.is_none());
        let elapsed = |time: Option<u64>| {
            time.filter(|_| is_timed).map(|it| it.saturating_sub(origin_unix_nanos))
        };
        Selection {
            from_nanos: self.from.map(nanos).or(elapsed(self.scope.since)),
            to_nanos: self.to.map(nanos).or(elapsed(self.scope.until)),
            vms: self.vm.iter().copied().map(VmId).collect(),
            focus: patterns[0].as_deref(),
            ignore: patterns[1].as_deref(),
            labels: (!self.labels.is_empty()).then_some(admits),
            group_by: self.group_by.clone(),
            ..Selection::default()
        }
    }

    /// An empty report would hide a mistake in these flags.
    pub(super) fn check(&self, profile: &Profile) -> Result<()> {
        let recording = &profile.recording;
        if let Some(heap) =
            self.heap.filter(|it| *it != HeapKind::Lua && !recording.heaps.contains(it))
        {
            let gap = profile
                .latency
                .gaps
                .iter()
                .map(|gap| plain(gap))
                .find(|gap| gap.contains(heap.name()));
            let usual = if heap == HeapKind::Tuples {
                "only Tarantool has them"
            } else {
                "its files end too early"
            };
            bail!("--heap {} was not recorded: {}", heap.name(), gap.as_deref().unwrap_or(usual));
        }
        self.labels
            .iter()
            .map(|(key, _)| key)
            .chain(&self.group_by)
            .try_for_each(|key| check_key(profile, key))?;
        let end = recording.files.iter().map(|file| file.end_nanos()).max().unwrap_or(0);
        let last = recording.meta.started_unix_nanos.saturating_add(end);
        ensure!(
            self.scope.since.is_none_or(|since| since <= last),
            self.scope.nothing_covers(Some(last), None)
        );
        ensure!(
            self.from.is_none_or(|from| nanos(from) <= end),
            "--from is after the end of the recording, at {}",
            time(end)
        );
        if let Some(vm) = self.vm.iter().find(|&&vm| recording.vms.keys().all(|it| it.id.0 != vm)) {
            bail!("there is no VM {vm}; `ljprof report --json` lists them under `vms`");
        }
        Ok(())
    }
}

pub fn check_key(profile: &Profile, key: &Text) -> Result<()> {
    let keys: BTreeSet<_> =
        profile.by_labels.iter().flat_map(|(set, _)| set.iter().map(|it| &it.key)).collect();
    ensure!(!keys.is_empty(), "nothing that was recorded has any label");
    let names: Vec<_> = keys.iter().map(|key| plain(key)).collect();
    ensure!(
        keys.contains(key),
        "nothing has the label `{}`; there are {}",
        plain(key),
        names.join(", ")
    );
    Ok(())
}

/// `shlex` would double its backslashes, and it would be hard to know again.
fn as_typed(pattern: &Regex) -> String {
    let text = plain_code(pattern.as_str().as_bytes());
    let is_word = !text.is_empty() && text.chars().all(|it| it.is_alphanumeric() || it == '_');
    if is_word { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

fn nanos(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

fn list(numbers: &BTreeSet<u32>) -> String {
    let shown: Vec<_> = numbers.iter().take(MOST_LISTED).map(u32::to_string).collect();
    shown.join(", ") + if numbers.len() > MOST_LISTED { " and more" } else { "" }
}
