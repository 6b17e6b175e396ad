//! What a reader has to know of the files, lest the figures mislead.

use ljprof_core::analysis::{File, Holdings, Metric, Unit};
use ljprof_core::event::{HeapKind, Interval, Meta};
use ljprof_core::tarantool::ASSUMED_HZ;

use super::warning::{
    Code, ENDED_EARLY, Warning, cut_message, dropped_memory_message, print_warning,
    unsampled_message,
};
use super::{Input, InputFile, Origin};
use crate::facts::budget_outcome;
use crate::text::{counted, grouped, percent, plain, plain_path, quantity, time};
use crate::view::View;

/// The next file of a rotation starts as one ends, but the two are timed by different clocks.
const LEAST_OVERLAP_NANOS: u64 = 10_000_000;
/// A busy machine can take this long to complete a file.
const LEAST_GAP_NANOS: u64 = 1_000_000_000;

impl Input {
    /// What a reader of `metrics` has to know, lest the figures mislead.
    pub fn warnings(&self, view: &View, metrics: &[Metric]) -> Vec<Warning> {
        let recording = &self.profile.recording;
        let mut warnings = self.file_warnings(metrics);
        let mut warn = |code, message: &str| {
            warnings.push(Warning { code, message: message.into(), file: None });
        };

        let has_format = |is_sysprof| {
            self.each_file().any(|(input, file)| {
                input.origin == Origin::Tarantool && file.meta.cpu_hz.is_some() == is_sysprof
            })
        };
        if has_format(true) {
            let message = format!(
                "a sysprof file has no times, so each sample counts as {} ms, Tarantool's default; \
                 nor has it names of Lua functions, running lines, or the callers of traces",
                1000 / ASSUMED_HZ
            );
            warn(Code::SysprofFile, &message);
        }
        if has_format(false) {
            let message = "a memprof file has no callers, names of Lua functions or collections; \
                 INTERNAL shows as [unknown], and a trace under the function in which it starts";
            warn(Code::MemprofFile, message);
        }
        let is_filtered = self.filters.is_some();
        let holds_no = if is_filtered { "the filters leave no" } else { "it holds no" };
        let has_any = |wanted: &[Metric]| wanted.iter().any(|it| metrics.contains(it));
        let has_cpu = has_any(&[Metric::Cpu, Metric::Wall]);
        let Holdings { counted: all, listed, .. } = self.profile.holdings;
        if all != listed {
            let [off, all] = [all.abs_diff(listed), all].map(|it| quantity(it as f64, Unit::Bytes));
            warn(
                Code::UnsettledHeap,
                &format!(
                    "its objects miss the collector's count of {all} by {off}: the VM was in the middle of a change"
                ),
            );
        }
        let matters = |gap: &&ljprof_core::event::Text| {
            self.profile.recording.meta.waits
                || ***gap != *ljprof_core::notes::EARLIER_WAITS.as_bytes()
        };
        for gap in self.profile.latency.gaps.iter().filter(matters) {
            warn(Code::NotRecorded, &plain(gap));
        }
        if metrics == [Metric::Wait] && self.profile.latency.waits.is_empty() {
            warn(Code::NoWaits, &format!("{holds_no} waits"));
        }
        if recording.meta.waits
            && recording.dropped_samples > 0
            && has_any(&[Metric::Cpu, Metric::Wait, Metric::Wall])
        {
            warn(
                Code::DroppedSamples,
                &format!("{} CPU samples or waits dropped", grouped(recording.dropped_samples)),
            );
        }
        if has_cpu {
            if recording.cpu.samples == 0 {
                warn(Code::NoSamples, &format!("{holds_no} CPU samples"));
            }
            if let Some(message) = unsampled_message([recording]) {
                warn(Code::UnsampledThreads, &message);
            }
            if recording.dropped_samples > 0 && !recording.meta.waits {
                let dropped = counted(recording.dropped_samples, "CPU sample");
                warn(Code::DroppedSamples, &format!("{dropped} dropped"));
            }
        }
        if metrics.iter().any(|metric| metric.is_memory()) {
            let has = |metric| self.profile.weights(metric).next().is_some();
            if recording.memory_events == 0 || is_filtered && !has(Metric::AllocCount) {
                warn(Code::NoMemoryEvents, &format!("{holds_no} allocations"));
            }
            if recording.dropped_memory_events > 0 {
                let message = dropped_memory_message(recording.dropped_memory_events);
                warn(Code::DroppedMemoryEvents, &message);
            }
            if recording.began_late() {
                warn(Code::BeganLate, "the recording began after the VM: older blocks are unknown");
            }
            if recording.lacks_collection() && self.origin == Origin::Ljprof {
                warn(Code::NoCollection, "no collection was seen: garbage counts as live");
            }
        }
        let other_builds = self.other_builds.union(&view.native_lines.other_builds);
        let other_builds: Vec<_> = other_builds.map(|path| plain_path(path)).collect();
        if !other_builds.is_empty() {
            let message = format!(
                "not the build that was recorded, so not used for names or lines: {}",
                other_builds.join(", ")
            );
            warn(Code::OtherBuild, &message);
        }
        if let Some(refusals) = recording.refusals {
            let place = view.innermost_lua(refusals.last_stack);
            let message = format!(
                "the allocator refused {}, the last for {}{}",
                counted(refusals.count, "request"),
                quantity(refusals.last_size as f64, Unit::Bytes),
                place.map_or(String::new(), |label| format!(" in {}", label.text)),
            );
            warn(Code::OutOfMemory, &message);
        }
        if has_cpu && recording.unknown_cpu.samples * 100 > recording.cpu.samples {
            let (unknown, all) = (recording.unknown_cpu.samples, recording.cpu.samples);
            let message = format!("{unknown} of {all} CPU samples have an [unknown] frame");
            warn(Code::UnknownStacks, &message);
        }
        if let Some(message) = self.folded_message(metrics) {
            warn(Code::FoldedStacks, &message);
        }
        if let Some(spending) = recording.spending.filter(|it| !it.budget.covers(it.cost)) {
            let message = format!(
                "{}; some costs do not fall with the rates, and weigh most in a short recording or \
                 an idle process",
                budget_outcome(spending.budget, spending.cost)
            );
            warn(Code::OverBudget, &message);
        }
        if let Some(message) = self.peak_message().filter(|_| metrics.contains(&Metric::PeakBytes))
        {
            warn(Code::CoarsePeak, &message);
        }
        warnings
    }

    /// A budget can widen the interval past the size of the heap, unasked. The largest of many
    /// such estimates is then far above the truth.
    fn peak_message(&self) -> Option<String> {
        let recording = &self.profile.recording;
        let heaps = recording.vms.values().filter_map(|vm| Some(vm.heap?.largest));
        let counted = heaps.reduce(u64::saturating_add)? as f64;
        let peak = self.profile.total(Metric::PeakBytes).value;
        (recording.heap == HeapKind::Lua && recording.spending.is_some() && peak > 1.5 * counted).then(|| {
            format!(
                "the budget left too few samples to find the peak: it is estimated at {}, but the \
                 largest heap that the collector was seen to count is {}",
                quantity(peak, Unit::Bytes),
                quantity(counted, Unit::Bytes)
            )
        })
    }

    fn folded_message(&self, metrics: &[Metric]) -> Option<String> {
        let folded = metrics.iter().zip(self.profile.folded(metrics));
        let shares: Vec<_> = (folded.filter(|&(_, part)| part > 0.0))
            .map(|(&metric, part)| {
                format!("{} of {}", percent(part, self.profile.total(metric).value), metric.name())
            })
            .collect();
        (!shares.is_empty()).then(|| {
            format!(
                "too many distinct stacks, so some keep only their innermost frames, under \
                 [folded], and are missing from their callers' totals: {}",
                shares.join(", ")
            )
        })
    }

    pub fn print_warnings(&self, warnings: &[Warning]) {
        for warning in warnings {
            print_warning(warning.file.as_ref().unwrap_or(&self.name), &warning.message);
        }
    }

    fn file_warnings(&self, metrics: &[Metric]) -> Vec<Warning> {
        let mut warnings = self.skipped.clone();
        let mut warn = |input: &InputFile, code, message: String| {
            let file = (self.files.len() > 1).then(|| input.name.clone());
            warnings.push(Warning { code, message, file });
        };
        let mut before: Option<(&InputFile, &File)> = None;
        let mut seen_settings = Vec::new();
        for (input, file) in self.each_file() {
            if let Some(offset) = input.cut_at {
                warn(input, Code::Cut, cut_message(offset));
            }
            if !file.complete {
                warn(input, Code::EndedEarly, ENDED_EARLY.into());
            }
            if let Some((other, earlier)) = before.replace((input, file))
                && earlier.process == file.process
            {
                let (other, end) = (&other.name, earlier.end_nanos());
                let (shared, gap) = (
                    end.min(file.end_nanos()).saturating_sub(file.start_nanos),
                    file.start_nanos.saturating_sub(end),
                );
                if shared > LEAST_OVERLAP_NANOS {
                    let message =
                        format!("{} of it are also in {other}, and count twice", time(shared));
                    warn(input, Code::Overlap, message);
                } else if gap > LEAST_GAP_NANOS {
                    let message =
                        format!("no file covers the {} between {other} and it", time(gap));
                    warn(input, Code::Gap, message);
                }
            }
            let settings = settings(&file.meta, metrics);
            if !seen_settings.contains(&settings) {
                if let Some(first) = seen_settings.first() {
                    let other = &self.files[0].name;
                    let message =
                        format!("its settings differ: {settings}, but {other} has {first}");
                    warn(input, Code::SettingsDiffer, message);
                }
                seen_settings.push(settings);
            }
        }
        warnings
    }
}

/// Those that bear on `metrics`.
fn settings(meta: &Meta, metrics: &[Metric]) -> String {
    let cpu = meta.cpu_hz.map_or("no CPU samples".into(), |hz| format!("CPU at {hz} Hz"));
    let memory = match meta.memory {
        None => "no allocations".into(),
        Some(Interval::All) => "every allocation".into(),
        Some(Interval::Mean(bytes)) => {
            format!("an allocation every {}", quantity(bytes as f64, Unit::Bytes))
        }
    };
    let has = |wanted: [Metric; 2]| wanted.iter().any(|it| metrics.contains(it));
    let parts = [
        has([Metric::Cpu, Metric::Wall]).then_some(cpu),
        metrics.iter().any(|metric| metric.is_memory()).then_some(memory),
        has([Metric::Wait, Metric::Wall])
            .then(|| if meta.waits { "waits" } else { "no waits" }.into()),
    ];
    let rates = parts.into_iter().flatten().collect::<Vec<_>>().join(" and ");
    rates + &meta.budget.map_or(String::new(), |budget| format!(" within a budget of {budget}"))
}
