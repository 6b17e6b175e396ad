//! The JIT report for a person, on one screen.

use std::io::{self, Write};

use ljprof_core::analysis::Unit;
use ljprof_core::luajit::trace::aborts::Bearing;
use rustc_hash::FxHashSet;

use super::table;
use crate::input::Origin;
use crate::text::{counted, grouped, percent, quantity};
use crate::view::Label;
use crate::view::jit::{Abort, FunctionTime, Jit, TraceTime, explaining};

const FUNCTION_ROWS: usize = 6;
const EXPLAINED_FUNCTIONS: usize = 4;
const ABORTS_PER_FUNCTION: usize = 2;
const TRACE_ROWS: usize = 3;
const FUNCTIONS_PER_TRACE: usize = 3;
const ABORT_ROWS: usize = 3;
/// With less of the CPU time than this outside traces, a function is not worth compiling.
const HOT_SHARE: f64 = 0.01;

pub fn write(out: &mut dyn Write, jit: &Jit, origin: Origin, top: Option<usize>) -> io::Result<()> {
    let (shown, hints) = Default::default();
    let mut screen = Screen { out, jit, top, whole: jit.total.sum(), shown, hints };
    screen.functions()?;
    screen.unknown()?;
    if origin == Origin::Tarantool {
        screen.traces()?;
        return writeln!(screen.out, "\nTarantool's files do not record trace aborts");
    }
    screen.explanations()?;
    screen.traces()?;
    screen.other_aborts()
}

struct Screen<'a> {
    out: &'a mut dyn Write,
    jit: &'a Jit<'a>,
    top: Option<usize>,
    whole: f64,
    /// The aborts and the hints that have been printed.
    shown: FxHashSet<usize>,
    hints: FxHashSet<&'static str>,
}

impl Screen<'_> {
    fn functions(&mut self) -> io::Result<()> {
        let cells = |function: &FunctionTime| {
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
        let Jit { functions, recording, .. } = self.jit;
        let in_lua: f64 = functions.iter().map(|function| function.split.sum()).sum();
        writeln!(
            self.out,
            "  Under no Lua function: {}; {} [unknown], {} dropped",
            percent((self.whole - in_lua).round().max(0.0), self.whole),
            counted(recording.unknown_cpu.samples, "sample"),
            grouped(recording.dropped_samples),
        )
    }

    fn explanations(&mut self) -> io::Result<()> {
        let Jit { functions, aborts, total, .. } = self.jit;
        let is_hot = |function: &&FunctionTime| function.uncompiled >= HOT_SHARE * self.whole;
        let mut hot: Vec<_> = functions.iter().filter(is_hot).collect();
        hot.sort_by(|a, b| b.uncompiled.total_cmp(&a.uncompiled));
        if hot.is_empty() {
            let share = 100.0 * HOT_SHARE;
            return writeln!(self.out, "\nNo function spends {share}% of the time outside traces");
        }
        if total.compiled == 0.0 && aborts.is_empty() {
            return writeln!(
                self.out,
                "\nNo compiled code ran and no trace was aborted: is the JIT on? See jit.status()"
            );
        }
        writeln!(self.out, "\nWhy hot code is not compiled")?;
        hot.into_iter()
            .take(self.top.unwrap_or(EXPLAINED_FUNCTIONS))
            .try_for_each(|function| self.explain(function))
    }

    fn explain(&mut self, function: &FunctionTime) -> io::Result<()> {
        let micros = function.uncompiled;
        let (label, share) = (&function.label, percent(micros, self.whole));
        writeln!(
            self.out,
            "  {}: {} outside traces, {share} of all time",
            label.text,
            time(micros)
        )?;

        let found = explaining(&self.jit.aborts, &function.definition);
        for &index in found.iter().take(self.top.unwrap_or(ABORTS_PER_FUNCTION)) {
            let abort = &self.jit.aborts[index];
            let count = counted(abort.count, "abort");
            writeln!(self.out, "    {} ({count})", describe(abort, Some(label)))?;
            self.shown.insert(index);
            if let Some(hint) = abort.hint.filter(|&hint| self.hints.insert(hint)) {
                writeln!(self.out, "      hint: {hint}")?;
            }
        }
        if found.first().is_some_and(|&index| self.jit.aborts[index].bearing == Bearing::Cause) {
            return Ok(());
        }
        match &function.call {
            Some(call) => {
                let line = (call.line != 0).then_some(call.line);
                let (place, callee) = (place(label, line), &call.callee.text);
                writeln!(self.out, "    {place}: calls {callee}, which runs outside traces")
            }
            None if found.is_empty() => {
                writeln!(self.out, "    no trace was aborted in it: is the JIT off for it?")
            }
            None => Ok(()),
        }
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
                None => "lines unknown".into(),
            };
            [
                time(trace.micros),
                percent(trace.micros, self.whole),
                trace.number.to_string(),
                format!("{} ({runs})", place(&trace.start, trace.start.line)),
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

/// `app.lua:9 in f, calling string.find: REASON`. The function is left out if it is `within`.
fn describe(abort: &Abort, within: Option<&Label>) -> String {
    let Abort { place: label, builtin, reason, .. } = abort;
    let name = label.name.as_ref().filter(|_| within.is_none_or(|own| own.name != label.name));
    format!(
        "{}{}{}: {reason}",
        place(label, label.line),
        name.map_or(String::new(), |name| format!(" in {name}")),
        builtin.as_ref().map_or(String::new(), |builtin| format!(", calling {builtin}")),
    )
}

fn place(label: &Label, line: Option<u32>) -> String {
    let line = line.map_or("?".into(), |line| line.to_string());
    label.file.as_ref().map_or_else(|| label.text.clone(), |file| format!("{file}:{line}"))
}

fn time(micros: f64) -> String {
    quantity(micros, Unit::Microseconds)
}
