//! The JIT report for a person, on one screen.

mod compilers;
mod words;

use std::io::{self, Write};

use ljprof_core::luajit::trace::aborts::Bearing;
use rustc_hash::FxHashSet;

use self::words::{describe, place, place_in, time};
use super::table;
use crate::input::Origin;
use crate::text::{counted, grouped, percent};
use crate::view::jit::{Cause, Evidence, FunctionTime, Jit, Kind, TraceTime};

const FUNCTION_ROWS: usize = 6;
const EXPLAINED_FUNCTIONS: usize = 4;
const LINES_PER_FUNCTION: usize = 2;
const TRACE_ROWS: usize = 3;
const FUNCTIONS_PER_TRACE: usize = 3;
const ABORT_ROWS: usize = 3;
/// With less of the CPU time than this outside traces, a function is not worth compiling.
const HOT_SHARE: f64 = 0.01;
/// With less of that time than this, a cause would only distract from the main one.
const CAUSE_SHARE: f64 = 0.2;

pub fn write(out: &mut dyn Write, jit: &Jit, origin: Origin, top: Option<usize>) -> io::Result<()> {
    let (shown, hints) = Default::default();
    let mut screen = Screen { out, jit, top, whole: jit.total.split.sum(), shown, hints };
    screen.functions()?;
    screen.unknown()?;
    if origin == Origin::Tarantool {
        screen.traces()?;
        return writeln!(screen.out, "\nTarantool's files do not record trace aborts");
    }
    compilers::storm(screen.out, jit)?;
    screen.explanations()?;
    screen.traces()?;
    compilers::totals(screen.out, jit)?;
    screen.other_aborts()
}

struct Screen<'a> {
    out: &'a mut dyn Write,
    jit: &'a Jit<'a>,
    top: Option<usize>,
    whole: f64,
    /// The aborts and the hints that have been printed.
    shown: FxHashSet<usize>,
    hints: FxHashSet<String>,
}

impl Screen<'_> {
    fn functions(&mut self) -> io::Result<()> {
        let cells = |(function, _): &(FunctionTime, _)| {
            let split = function.split;
            let [compiled, interpreted, calls, other] =
                [split.compiled, split.interpreted, split.calls, split.other]
                    .map(|part| percent(part, split.sum()));
            [time(split.sum()), compiled, interpreted, calls, other, function.label.text.clone()]
        };
        let rows = self.jit.functions.iter().take(self.top.unwrap_or(FUNCTION_ROWS)).map(cells);
        let headings = ["time", "compiled", "interpreted", "builtins, C", "GC, JIT", "function"];
        table::write(self.out, headings, rows)
    }

    fn unknown(&mut self) -> io::Result<()> {
        let Jit { total, recording, .. } = self.jit;
        writeln!(
            self.out,
            "  Under no Lua function: {}; [profiler]: {}; {} [unknown], {} dropped",
            percent(total.outside_lua, self.whole),
            percent(total.profiler, self.whole),
            counted(recording.unknown_cpu.samples, "sample"),
            grouped(recording.dropped_samples),
        )
    }

    fn explanations(&mut self) -> io::Result<()> {
        let Jit { functions, aborts, total, compilers, storm, .. } = self.jit;
        let is_hot = |it: &&(FunctionTime, _)| it.0.uncompiled >= HOT_SHARE * self.whole;
        let mut hot: Vec<_> = functions.iter().filter(is_hot).collect();
        hot.sort_by(|a, b| b.0.uncompiled.total_cmp(&a.0.uncompiled));
        if hot.is_empty() {
            let share = 100.0 * HOT_SHARE;
            return match storm {
                Some(_) => Ok(()),
                None => {
                    writeln!(self.out, "\nNo function spends {share}% of the time outside traces")
                }
            };
        }
        if compilers.is_none() && total.split.compiled == 0.0 && aborts.is_empty() {
            return writeln!(
                self.out,
                "\nNo compiled code ran and no trace was aborted: is the JIT on? See jit.status()"
            );
        }
        writeln!(self.out, "\nWhy hot code is not compiled")?;
        hot.into_iter()
            .take(self.top.unwrap_or(EXPLAINED_FUNCTIONS))
            .try_for_each(|(function, causes)| self.explain(function, causes))
    }

    fn explain(&mut self, function: &FunctionTime, causes: &[Cause]) -> io::Result<()> {
        let (label, micros) = (&function.label, function.uncompiled);
        let (all, share) = (time(micros), percent(micros, self.whole));
        writeln!(self.out, "  {}: {all} outside traces, {share} of all time", label.text)?;

        let major = causes.partition_point(|cause| cause.micros >= CAUSE_SHARE * micros).max(1);
        let lines = (self.top.unwrap_or(LINES_PER_FUNCTION) / major).max(1);
        for cause in causes.iter().take(major) {
            let part = time(cause.micros);
            let part = if part == all { String::new() } else { format!("{part}: ") };
            if cause.evidence.is_empty() {
                let state =
                    if function.split.compiled > 0.0 { "it is partly compiled, and " } else { "" };
                writeln!(
                    self.out,
                    "    {part}{state}nothing that was recorded explains this time"
                )?;
            }
            for (index, evidence) in cause.evidence.iter().take(lines).enumerate() {
                let lead = if index == 0 { &part } else { "also " };
                self.evidence(lead, evidence, function)?;
            }
        }
        Ok(())
    }

    fn evidence(&mut self, lead: &str, evidence: &Evidence, of: &FunctionTime) -> io::Result<()> {
        let Evidence { kind, place, text, count, hint } = evidence;
        let text = match (*kind, place) {
            (Kind::Abort(index), _) => {
                self.shown.insert(index);
                describe(&self.jit.aborts[index], Some(&of.label))
            }
            (_, Some(place)) => format!("{}: {text}", place_in(place, Some(&of.label))),
            (_, None) => text.clone(),
        };
        let count = match (kind, *count) {
            (Kind::Abort(_), Some(count)) => format!(" ({})", counted(count, "abort")),
            (Kind::MaxSide | Kind::TrySide, Some(count)) => {
                format!("; {} given up", counted(count, "exit"))
            }
            _ => String::new(),
        };
        writeln!(self.out, "    {lead}{text}{count}")?;
        let hint = hint.as_ref().filter(|&hint| self.hints.insert(hint.clone()));
        hint.iter().try_for_each(|hint| writeln!(self.out, "      hint: {hint}"))
    }

    fn traces(&mut self) -> io::Result<()> {
        let traces = &self.jit.traces;
        if traces.is_empty() {
            return Ok(());
        }
        writeln!(self.out, "\nHottest traces, of {} sampled", grouped(traces.len() as u64))?;
        let cells = |trace: &TraceTime| {
            let runs = match &trace.functions {
                Some(functions) => {
                    let names = functions.iter().take(FUNCTIONS_PER_TRACE);
                    let names: Vec<_> = names
                        .map(|(label, _)| label.name.as_deref().unwrap_or(&label.text))
                        .collect();
                    let more = if functions.len() > names.len() { ", ..." } else { "" };
                    names.join(", ") + more
                }
                None => trace.lines.text().into(),
            };
            [
                time(trace.micros),
                percent(trace.micros, self.whole),
                trace.number.to_string(),
                format!("{} ({runs})", place(&trace.start)),
            ]
        };
        let rows = traces.iter().take(self.top.unwrap_or(TRACE_ROWS)).map(cells);
        table::write(self.out, ["time", "share", "trace", "start (functions in it)"], rows)
    }

    fn other_aborts(&mut self) -> io::Result<()> {
        let aborts = &self.jit.aborts;
        let count = aborts.iter().fold(0, |sum, abort| abort.count.saturating_add(sum));
        let since = if self.jit.recording.vms.values().any(|vm| vm.late || vm.continued) {
            ", counting those before the recording"
        } else {
            ""
        };
        let others = aborts.iter().enumerate().filter(|(index, _)| !self.shown.contains(index));
        let others: Vec<_> = others.map(|(_, abort)| abort).collect();
        let causes = others.partition_point(|abort| abort.bearing == Bearing::Cause);
        let (listed, rest) =
            others.split_at(self.top.unwrap_or(causes.min(ABORT_ROWS)).min(others.len()));

        writeln!(self.out, "\n{}{since}", counted(count, "trace abort"))?;
        let heading = if self.shown.is_empty() { "line and reason" } else { "other lines" };
        let rows = listed.iter().map(|abort| [grouped(abort.count), describe(abort, None)]);
        table::write(self.out, ["aborts", heading], rows)?;
        if !rest.is_empty() {
            let lines = counted(rest.len() as u64, "more line");
            let routine = rest.iter().filter(|abort| abort.bearing != Bearing::Cause).count();
            let routine = if routine == rest.len() { "all".into() } else { routine.to_string() };
            writeln!(self.out, "  and {lines}, {routine} routine or indirect; --top shows them")?;
        }
        Ok(())
    }
}
