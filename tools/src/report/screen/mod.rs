//! The report for a person: an overview on one screen, or the table of one metric.

mod collector;
mod groups;
mod holders;
mod jit;
mod memory;
mod resident;
mod stalls;
mod table;
mod waits;

use crate::view::groups::{by_keys, requests};
use crate::view::stalls::{Stalls, USUAL_THRESHOLD_NANOS};
use crate::view::waits::Waits;
use std::cmp::Reverse;
use std::io::{self, Write};

use ljprof_core::analysis::{Metric, Recording, Unit};
use ljprof_core::event::{HeapKind, Interval};

use super::topic::Topic;
use crate::facts::{
    STATE_GROUPS, budget_outcome, budgeted_rate, covered_text, describe_heap, describe_metric,
    heading_facts, other_programs, sampling_interval, timer_name,
};
use crate::input::{Input, Origin};
use crate::style::{ALARM, TITLE};
use crate::text::{command_line, counted, estimate, grouped, percent, quantity, time};
use crate::view::memory::{Answer, Question};
use crate::view::resident::Resident;
use crate::view::{FunctionRow, Kind, Site, View};

const HOTTEST_ROWS: usize = 9;
const CALLER_ROWS: usize = 5;
const MEMORY_ROWS: usize = 5;
const METRIC_ROWS: usize = 30;
const REQUEST_ROWS: usize = 5;

pub fn write(
    out: &mut dyn Write,
    input: &Input,
    view: &View,
    topic: &Topic,
    top: Option<usize>,
) -> io::Result<()> {
    let recording = &view.profile.recording;
    let mut screen = Screen { out, view, origin: input.origin, recording };
    screen.heading()?;

    if let Some(filters) = &input.filters {
        writeln!(screen.out, "Filtered by {filters}")?;
    }
    if let Some(spending) = recording.spending {
        writeln!(screen.out, "Budget: {}", budget_outcome(spending.budget, spending.cost))?;
    }
    if !input.group_by.is_empty() {
        let groups = by_keys(view.profile, &input.group_by);
        groups::write(screen.out, view.profile, &groups, top.unwrap_or(METRIC_ROWS))?;
    } else if matches!(topic, Topic::Functions(None)) {
        groups::write(
            screen.out,
            view.profile,
            &requests(view.profile),
            top.unwrap_or(REQUEST_ROWS),
        )?;
    }
    let metric = match topic {
        Topic::Functions(metric) => *metric,
        Topic::Holders(all) => return holders::write(screen.out, all, top),
        Topic::Waits(all) => return waits::write(screen.out, all, top),
        Topic::Stalls(all) => return stalls::write(screen.out, all, top),
        Topic::Collector(all) => return collector::write(screen.out, all, top),
        Topic::Jit(jit) => {
            screen.cpu_summary()?;
            return jit::write(screen.out, jit, input.origin, top);
        }
        Topic::Memory(answer) => {
            screen.memory_summary(recording.meta.memory.unwrap_or(Interval::All))?;
            memory::write(screen.out, answer, top)?;
            writeln!(screen.out)?;
            screen.memory_gaps(answer.question.metric())?;
            for view in &input.views_of_other_heaps(view.options) {
                screen.of(view).growth_elsewhere()?;
            }
            return if answer.question == Question::Leaks {
                screen.resident(input)
            } else {
                Ok(())
            };
        }
    };
    if recording.meta.cpu_hz.is_some() && metric.is_none_or(|metric| metric == Metric::Cpu) {
        screen.cpu_summary()?;
        match metric {
            Some(metric) => screen.functions(metric, top.unwrap_or(METRIC_ROWS))?,
            None => screen.hottest(top.unwrap_or(HOTTEST_ROWS))?,
        }
        screen.cpu_gaps()?;
    }
    if let Some(interval) = recording.meta.memory.filter(|_| metric.is_none_or(Metric::is_memory)) {
        screen.memory_summary(interval)?;
        match metric {
            Some(metric) => {
                writeln!(screen.out, "\n{}: {}", describe_metric(metric), screen.total(metric))?;
                screen.functions(metric, top.unwrap_or(METRIC_ROWS))?;
            }
            None => screen.allocated_and_live(top.unwrap_or(MEMORY_ROWS))?,
        }
        screen.memory_gaps(metric.unwrap_or(Metric::AllocBytes))?;
    }
    match metric {
        Some(metric @ (Metric::Wait | Metric::Wall | Metric::HeldBytes | Metric::HeldCount)) => {
            writeln!(screen.out, "\n{}: {}", describe_metric(metric), screen.total(metric))?;
            screen.functions(metric, top.unwrap_or(METRIC_ROWS))
        }
        Some(_) => Ok(()),
        None => {
            for view in &input.views_of_other_heaps(view.options) {
                let mut screen = screen.of(view);
                screen
                    .memory_summary(view.profile.recording.meta.memory.unwrap_or(Interval::All))?;
                screen.allocated_and_live(top.unwrap_or(MEMORY_ROWS))?;
                screen.memory_gaps(Metric::AllocBytes)?;
            }
            screen.resident(input)?;
            screen.latency()
        }
    }
}

struct Screen<'a> {
    out: &'a mut dyn Write,
    view: &'a View<'a>,
    origin: Origin,
    recording: &'a Recording,
}

impl Screen<'_> {
    fn of<'a>(&'a mut self, view: &'a View<'a>) -> Screen<'a> {
        Screen { out: self.out, view, origin: self.origin, recording: &view.profile.recording }
    }

    fn resident(&mut self, input: &Input) -> io::Result<()> {
        let Some(all) = Resident::new(self.view.profile) else { return Ok(()) };
        resident::write(self.out, &all, self.recording, input.is_part)
    }

    /// For the heap that was not asked about.
    fn growth_elsewhere(&mut self) -> io::Result<()> {
        let (growing, heap) =
            (Answer::new(Question::Leaks, self.view).growing(), self.recording.heap.name());
        if growing.value > 0.0 {
            let growing = estimate(growing, Unit::Bytes);
            writeln!(
                self.out,
                "{ALARM}Keeps growing in {heap}:{ALARM:#} {growing}; --heap {heap} shows where"
            )?;
        }
        Ok(())
    }

    fn heading(&mut self) -> io::Result<()> {
        let Recording { meta, files, .. } = self.recording;
        if self.origin == Origin::Tarantool {
            let profiler = if meta.cpu_hz.is_some() { "sysprof" } else { "memprof" };
            let end = if self.recording.complete { "" } else { " (ended early)" };
            if files.len() > 1 {
                return writeln!(self.out, "{} files in Tarantool's formats{end}", files.len());
            }
            return writeln!(self.out, "A file in the format of Tarantool's {profiler}{end}");
        }
        let command = command_line(meta);
        let (others, facts) = (other_programs(self.recording), heading_facts(self.recording));
        let range = covered_text(self.recording).map_or(String::new(), |it| format!(", {it}"));
        writeln!(self.out, "{TITLE}{command}{TITLE:#}{others} ({}){range}", facts.join(", "))
    }

    fn cpu_summary(&mut self) -> io::Result<()> {
        let Recording { cpu, cpu_by_state, threads, .. } = self.recording;
        write!(
            self.out,
            "\n{TITLE}CPU:{TITLE:#} {} in {}",
            time(cpu.nanos),
            counted(cpu.samples, "sample")
        )?;
        if threads.len() > 1 {
            write!(self.out, " on {} threads", threads.len())?;
        }
        if let Some(rate) = budgeted_rate(self.recording) {
            write!(self.out, " at {rate}")?;
        }
        let timers: Vec<_> = self.recording.timers().map(timer_name).collect();
        if !timers.is_empty() {
            write!(self.out, " ({} timer)", timers.join(" and "))?;
        }
        writeln!(self.out)?;

        let mut groups = STATE_GROUPS.map(|(name, states)| {
            let nanos = states.iter().map(|&state| cpu_by_state[state as usize].nanos);
            (name, nanos.fold(0, u64::saturating_add))
        });
        groups.sort_by_key(|&(_, nanos)| Reverse(nanos));
        let shares: Vec<_> = (groups.iter().filter(|&&(_, nanos)| nanos > 0))
            .map(|&(name, nanos)| format!("{name} {}", percent(nanos as f64, cpu.nanos as f64)))
            .collect();
        for (index, line) in shares.chunks(4).enumerate() {
            let lead = if index == 0 { "By VM state:" } else { "" };
            writeln!(self.out, "  {lead:12} {}", line.join(", "))?;
        }
        Ok(())
    }

    /// The functions with the most self time, and then the Lua functions that spend the most in
    /// builtins, C and the collector. By total time alone, `main` and every wrapper would win.
    fn hottest(&mut self, count: usize) -> io::Result<()> {
        let mut rows = self.view.functions(Metric::Cpu);
        let busy = rows.partition_point(|row| row.own.value > 0.0);
        let mut callers = rows.split_off(busy.min(count));
        callers.retain(|row| row.label.kind == Kind::Lua);
        let direct = self.view.by_innermost_lua(Metric::Cpu);
        let beyond_self = |row: &FunctionRow| {
            direct.get(row.label).map_or(0.0, |it| (it - row.own.value).round())
        };
        callers.sort_by(|a, b| {
            beyond_self(b).total_cmp(&beyond_self(a)).then(b.total.value.total_cmp(&a.total.value))
        });
        callers.truncate(CALLER_ROWS);
        callers.sort_by(|a, b| b.total.value.total_cmp(&a.total.value));

        let whole = self.view.profile.total(Metric::Cpu).value;
        let cells = |row: &FunctionRow| {
            let time = quantity(row.own.value, Unit::Microseconds);
            let [own, total] = [row.own, row.total].map(|part| percent(part.value, whole));
            [time, own, total, row.label.text.clone()]
        };
        let rows = rows.iter().chain(&callers).map(cells);
        table::write(self.out, ["self", "self%", "total%", "function"], rows)
    }

    fn functions(&mut self, metric: Metric, count: usize) -> io::Result<()> {
        let mut rows = self.view.functions(metric);
        rows.retain(|row| row.label.kind != Kind::Trace || row.own.value > 0.0);
        // Of those that only call others, Lua functions come first. Groups come before all.
        rows.sort_by_key(|row| {
            (row.label.kind != Kind::Group, row.own.value == 0.0 && row.label.kind != Kind::Lua)
        });
        let (whole, unit) = (self.view.profile.total(metric).value, metric.unit());
        let cells = |row: &FunctionRow| {
            [
                estimate(row.own, unit),
                percent(row.own.value, whole),
                estimate(row.total, unit),
                percent(row.total.value, whole),
                row.label
                    .name
                    .clone()
                    .filter(|_| metric.is_held())
                    .unwrap_or(row.label.text.clone()),
            ]
        };
        let headings = [
            "self",
            "self%",
            "total",
            "total%",
            if metric.is_held() { "path" } else { "function" },
        ];
        table::write(self.out, headings, rows.iter().take(count).map(cells))?;
        if rows.len() > count {
            writeln!(self.out, "  and {} more; --top shows them", rows.len() - count)?;
        }
        Ok(())
    }

    fn cpu_gaps(&mut self) -> io::Result<()> {
        let Recording { cpu, unknown_cpu, dropped_samples, usage, .. } = *self.recording;
        writeln!(
            self.out,
            "  Not attributed: {} [unknown] ({}), {} dropped",
            counted(unknown_cpu.samples, "sample"),
            percent(unknown_cpu.nanos as f64, cpu.nanos as f64),
            grouped(dropped_samples),
        )?;
        let Some(usage) = usage else { return Ok(()) };
        let whose = if self.recording.processes.len() > 1 { "processes'" } else { "process's" };
        writeln!(
            self.out,
            "  Of the {whose} {}: {} not seen by samples ({}), {} on ljprof's threads",
            time(usage.process_nanos),
            time(usage.unseen_nanos()),
            percent(usage.unseen_nanos() as f64, usage.process_nanos as f64),
            time(usage.profiler_nanos),
        )
    }

    fn memory_summary(&mut self, interval: Interval) -> io::Result<()> {
        let method = match interval {
            Interval::All => "every allocation".into(),
            Interval::Mean(bytes) => {
                format!(
                    "estimated from a sample every {}",
                    sampling_interval(self.recording, bytes)
                )
            }
        };
        if self.recording.heap != HeapKind::Lua {
            let title = describe_heap(self.recording.heap);
            return writeln!(
                self.out,
                "\n{TITLE}{title}:{TITLE:#} {method}; sizes as requested, older blocks unknown"
            );
        }
        let collections = match self.recording.collections() {
            _ if self.origin == Origin::Tarantool => "collections are not recorded".into(),
            0 => "no collection seen, so garbage counts as live".into(),
            count => format!("{} seen", counted(count, "collection")),
        };
        writeln!(self.out, "\n{TITLE}Memory:{TITLE:#} {method}; {collections}")?;
        if self.recording.began_late() {
            writeln!(self.out, "  The recording began after the VM: older blocks are unknown")?;
        }
        Ok(())
    }

    fn allocated_and_live(&mut self, count: usize) -> io::Result<()> {
        let (bytes, blocks) = (self.total(Metric::AllocBytes), self.total(Metric::AllocCount));
        writeln!(self.out, "Allocated: {bytes} in {blocks} blocks")?;
        self.sites([("bytes", Metric::AllocBytes), ("blocks", Metric::AllocCount)], count)?;

        let [live, retained, peak] = [Metric::LiveBytes, Metric::RetainedBytes, Metric::PeakBytes]
            .map(|metric| self.total(metric));
        let peak = match self.recording.processes.len() {
            1 => format!("peak {peak}"),
            _ => format!("the processes' peaks add up to {peak}"),
        };
        let heap = self.recording.heap;
        if self.origin == Origin::Tarantool || heap != HeapKind::Lua {
            writeln!(self.out, "Live at the end: {live}; {peak}")?;
            self.sites([("live", Metric::LiveBytes), ("blocks", Metric::LiveCount)], count)?;
        } else {
            writeln!(self.out, "Live at the end: {live}, of which retained {retained}; {peak}")?;
            self.sites([("live", Metric::LiveBytes), ("retained", Metric::RetainedBytes)], count)?;
        }
        if self.view.profile.growth.is_empty() {
            return Ok(());
        }
        let growing = Answer::new(Question::Leaks, self.view).growing();
        if growing.value > 0.0 {
            let growing = estimate(growing, Unit::Bytes);
            let flag = if heap == HeapKind::Lua {
                String::new()
            } else {
                format!("--heap {} ", heap.name())
            };
            writeln!(
                self.out,
                "  {ALARM}Keeps growing:{ALARM:#} {growing}; {flag}--leaks shows where"
            )?;
        }
        Ok(())
    }

    fn sites(&mut self, columns: [(&str, Metric); 2], count: usize) -> io::Result<()> {
        let [(heading, metric), (other_heading, other)] = columns;
        let whole = self.view.profile.total(metric).value;
        let cells = |site: &Site| {
            let mut place = site.label.text.clone();
            if let Some(caller) = site.caller {
                // The file is said once, to keep the row on one line.
                let name = caller.name.as_ref().filter(|_| caller.file == site.label.file);
                place = format!("{place} <- {}", name.unwrap_or(&caller.text));
            }
            [
                estimate(site.weights[metric], metric.unit()),
                percent(site.weights[metric].value, whole),
                estimate(site.weights[other], other.unit()),
                place,
            ]
        };
        let sites = self.view.sites(metric, other);
        let headings = [heading, "share", other_heading, "function <- caller"];
        table::write(self.out, headings, sites.iter().take(count).map(cells))
    }

    fn memory_gaps(&mut self, metric: Metric) -> io::Result<()> {
        let unknown = self.view.unknown(metric);
        writeln!(
            self.out,
            "  Not attributed: {} [unknown] ({} of {}), {} dropped",
            estimate(unknown, metric.unit()),
            percent(unknown.value, self.view.profile.total(metric).value),
            metric.name(),
            counted(self.recording.dropped_memory_events, "event"),
        )
    }

    fn latency(&mut self) -> io::Result<()> {
        match self.recording.meta.waits {
            true => waits::summary(self.out, &Waits::new(self.view))?,
            false => waits::hint(self.out, self.recording)?,
        }
        if self.view.profile.latency.stalls.is_empty() {
            return Ok(());
        }
        stalls::summary(self.out, &Stalls::new(self.view, USUAL_THRESHOLD_NANOS))
    }

    fn total(&self, metric: Metric) -> String {
        estimate(self.view.profile.total(metric), metric.unit())
    }
}
