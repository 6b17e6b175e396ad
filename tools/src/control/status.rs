//! `ljprof status`: whether a process is recording, for a person or for a script.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use ljprof_core::analysis::Unit;
use ljprof_core::control::{Recording, Request, Response};
use ljprof_core::event::Interval;
use serde_json::{Value, json};

use super::Targets;
use super::describe::{describe, file};
use crate::facts::budget_outcome;
use crate::text::{counted, plain, plain_path, quantity, time};

const SCHEMA: u32 = 1;

pub struct Status {
    pub targets: Targets,
    pub json: bool,
}

impl Status {
    pub fn run(self) -> Result<ExitCode> {
        let mut processes = Vec::new();
        let code = self.targets.ask(&Request::Status, |pid, response| {
            if self.json {
                processes.push(as_json(pid, &response));
                return Ok(());
            }
            writeln!(io::stdout(), "process {pid} {}", describe(pid, &response))?;
            if let Response::Running(recording) = &response {
                details(recording)
                    .iter()
                    .try_for_each(|line| writeln!(io::stdout(), "  {line}"))?;
            }
            Ok(())
        })?;
        if self.json {
            writeln!(io::stdout(), "{:#}", json!({ "schema": SCHEMA, "processes": processes }))?;
        }
        Ok(code)
    }
}

fn details(recording: &Recording) -> Vec<String> {
    let span = |span: Duration| time(u64::try_from(span.as_nanos()).unwrap_or(u64::MAX));
    let mut clock = format!("for {}", span(recording.elapsed));
    clock.extend(recording.duration.map(|duration| format!(" of {}", span(duration))));
    clock.extend(recording.rotate.map(|period| format!(", in a new file every {}", span(period))));
    let (hz, interval) = rates(recording);
    let cpu = hz.map(|hz| {
        let (samples, dropped) = (counted(recording.samples, "sample"), recording.dropped_samples);
        format!("CPU at {hz} Hz: {samples}, {dropped} dropped")
    });
    let heaps = match (recording.memory, recording.native) {
        (_, None) => "memory",
        (None, _) => "native memory",
        _ => "Lua and native memory",
    };
    let memory = interval.map(|interval| {
        let every = match interval {
            Interval::All => "allocation".into(),
            Interval::Mean(bytes) => quantity(bytes as f64, Unit::Bytes),
        };
        let events = counted(recording.memory_events, "event");
        format!("{heaps} at every {every}: {events}, {} dropped", recording.dropped_memory_events)
    });
    let budget = recording.budget.map(|(budget, _, cost)| budget_outcome(budget, cost));
    let waits = recording.waits.map(|waits| counted(waits, "wait"));
    [Some(clock), cpu, memory, waits, budget].into_iter().flatten().collect()
}

/// Those in force, which a budget may have lowered.
fn rates(
    &Recording { hz, memory, native, budget, .. }: &Recording,
) -> (Option<u32>, Option<Interval>) {
    let memory = memory.or(native);
    let Some((_, rates, _)) = budget else { return (hz, memory) };
    (hz.and(Some(rates.cpu_hz)), memory.map(|interval| interval.doubled(rates.doublings)))
}

fn as_json(pid: u32, response: &Response) -> Value {
    let (state, recording, error) = match response {
        Response::Running(recording) => ("recording", Some(recording), None),
        Response::Idle | Response::Snapshot => ("idle", None, None),
        Response::Finishing => ("finishing", None, None),
        Response::Done(recording) | Response::Stopped(recording) => ("idle", Some(recording), None),
        Response::Failed(reason) | Response::Refused(reason) => ("failed", None, Some(reason)),
    };
    let micros = |time: Duration| time.as_micros() as u64;
    let recording = recording.map(|recording| {
        json!({
            "file": file(pid, recording).map(|path| plain_path(&path)),
            "elapsed_us": micros(recording.elapsed),
            "duration_us": recording.duration.map(micros),
            "rotate_us": recording.rotate.map(micros),
            "cpu_hz": recording.hz,
            "memory_interval": recording.memory.map(Interval::bytes),
            "native_interval": recording.native.map(Interval::bytes),
            "budget": recording.budget.map(|(budget, _, cost)| json!({
                "limit_ppm": budget.millionths,
                "cost_us": cost.nanos / 1000,
                "process_us": cost.process_nanos / 1000,
                "met": budget.covers(cost),
                "cpu_hz": rates(recording).0,
                "memory_interval": rates(recording).1.map(Interval::bytes),
            })),
            "samples": recording.samples,
            "memory_events": recording.memory_events,
            "waits": recording.waits,
            "dropped_samples": recording.dropped_samples,
            "dropped_memory_events": recording.dropped_memory_events,
        })
    });
    let error = error.map(|reason| plain(reason.as_bytes()));
    json!({ "pid": pid, "state": state, "recording": recording, "error": error })
}
