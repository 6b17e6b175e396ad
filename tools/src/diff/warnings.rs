//! What makes two runs a poor pair.

use std::collections::{BTreeMap, BTreeSet};

use ljprof_core::analysis::{Metric, Recording, Unit};
use ljprof_core::event::Interval;
use serde::Serialize;

use super::comparison::Comparison;
use super::limit::{Limit, Verdict};
use crate::facts::timer_name;
use crate::input::Input;
use crate::text::{base_name, plain, quantity};

#[derive(Serialize)]
pub struct Warning {
    pub code: &'static str,
    pub message: String,
}

pub fn of(inputs: &[Input; 2], comparison: &Comparison, limit: Option<&Limit>) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let mut warn = |code, message| warnings.push(Warning { code, message });
    let [before, after] =
        inputs.each_ref().map(|it| settings(&it.profile.recording, comparison.metric));
    for ((setting, before), (_, after)) in before.into_iter().zip(after) {
        if before != after && !before.is_empty() && !after.is_empty() {
            warn("settings-differ", format!("{setting} differs: {before} before, {after} after"));
        }
    }
    if let Some([before, after]) = moved_folder(&comparison.files) {
        let flags = [before, after].map(|folder| {
            let quoted = shlex::try_quote(folder).unwrap_or(folder.into());
            if folder.is_empty() { String::new() } else { format!(" --strip-prefix {quoted}") }
        });
        let message = "files of one name are in different folders, so their functions do not match";
        warn("folders-differ", format!("{message}; try{}", flags.concat()));
    }
    let total = comparison.total();
    if let Some(limit) = limit.filter(|limit| limit.judge(total) != Verdict::Failed)
        && total.margin > limit.allowance(total)
    {
        let (margin, limit) = (quantity(total.margin, comparison.metric.unit()), &limit.text);
        let message = format!(
            "the sampling error, ±{margin}, is more than --fail-above {limit}, so a regression of \
             that size would pass; record for longer, or sample more often"
        );
        warn("too-few-samples", message);
    }
    warnings
}

/// Each as its name and its values, which are empty when unknown.
fn settings(recording: &Recording, metric: Metric) -> Vec<(&'static str, String)> {
    fn list(values: impl Iterator<Item = String>) -> String {
        Vec::from_iter(values.filter(|it| !it.is_empty()).collect::<BTreeSet<_>>()).join(" and ")
    }
    let metas = || recording.files.iter().map(|file| &file.meta);
    let recorded = |is_recorded| String::from(if is_recorded { "on" } else { "off" });
    let intervals = metas().filter_map(|meta| meta.memory).map(|interval| match interval {
        Interval::All => "all".into(),
        Interval::Mean(bytes) => quantity(bytes as f64, Unit::Bytes),
    });
    let budgets = metas().map(|meta| meta.budget.map_or("none".into(), |it| it.to_string()));
    let mut settings = vec![
        ("the program", list(metas().map(|meta| plain(base_name(&meta.executable))))),
        ("LuaJIT's version", list(recording.vms.values().map(|vm| plain(&vm.version)))),
        // It bears on CPU time too, since sampling memory takes some.
        ("LJPROF_MEM_INTERVAL", list(intervals)),
        ("LJPROF_BUDGET", list(budgets)),
    ];
    if metric == Metric::Cpu {
        let timers = recording.timers().map(|timer| timer_name(timer).into());
        settings.extend([
            ("LJPROF_HZ", list(metas().filter_map(|meta| Some(meta.cpu_hz?.to_string())))),
            ("the timer", list(timers)),
            ("memory recording", list(metas().map(|meta| recorded(meta.memory.is_some())))),
        ]);
    }
    settings
}

/// The two folders that the most files of one run alone seem to have moved between.
fn moved_folder(files: &[Vec<String>; 2]) -> Option<[&str; 2]> {
    let files = files.each_ref().map(|files| BTreeSet::from_iter(files.iter().map(String::as_str)));
    let by_name = |run: usize| -> BTreeMap<_, _> {
        files[run]
            .difference(&files[1 - run])
            .map(|&path| (base_name(path.as_bytes()), path))
            .collect()
    };
    let (after, mut moves) = (by_name(1), BTreeMap::<_, u32>::new());
    for (name, before) in by_name(0) {
        let Some(&after) = after.get(name) else { continue };
        let parts = before.rsplit('/').zip(after.rsplit('/'));
        let shared: usize = parts.take_while(|(a, b)| a == b).map(|(part, _)| part.len() + 1).sum();
        let folders = [before, after].map(|path| &path[..path.len() + 1 - shared]);
        *moves.entry(folders).or_default() += 1;
    }
    moves.into_iter().max_by_key(|&(_, count)| count).map(|(folders, _)| folders)
}
