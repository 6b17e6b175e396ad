//! Turns a client's request into the pipeline's. Runs on that client's thread.

use std::ffi::OsString;

use ljprof_core::control::{Recording, Request, Response};
use ljprof_core::settings::Options;

use crate::pipeline::{self, Answer, PROCESS_RECORDING, Pipeline, Refusal, Summary};
use crate::sys::process;

pub fn carry_out(request: Request) -> Response {
    let Ok(pipeline) = pipeline::running() else {
        return Response::Refused("ljprof is off in this process".into());
    };
    let answer = match request {
        Request::Start(variables) => match options(&variables) {
            Ok(options) => pipeline.start(pipeline.process_plan(options)),
            Err(reason) => return Response::Refused(reason),
        },
        Request::Stop => pipeline.stop(PROCESS_RECORDING),
        Request::Rotate => pipeline.rotate(PROCESS_RECORDING),
        Request::Status => return status(pipeline),
        Request::Heap { .. } | Request::Stream(_) => {
            return Response::Refused("it needs its connection".into());
        }
    };
    respond(pipeline, answer)
}

pub fn options(variables: &[(String, OsString)]) -> Result<Options, String> {
    let mut settings = process::settings().ok_or("ljprof is off in this process")?.clone();
    for (name, value) in variables {
        let outcome = settings.set(name, value, process::first_directory());
        outcome.map_err(|reason| format!("{name}={value:?}: {reason}"))?;
    }
    if !settings.enabled {
        return Err("the mode is off, so there is nothing to record".into());
    }
    Ok(settings.recording)
}

fn respond(pipeline: &Pipeline, answer: Answer) -> Response {
    match answer {
        Ok(summary) => Response::Done(recording(summary)),
        Err(Refusal::Running | Refusal::Idle) => status(pipeline),
        Err(Refusal::Failed(failure)) => Response::Refused(failure.message),
    }
}

fn status(pipeline: &Pipeline) -> Response {
    match pipeline.status(PROCESS_RECORDING) {
        Ok(summary) => Response::Running(recording(summary)),
        Err(Refusal::Failed(failure)) => Response::Refused(failure.message),
        Err(_) => match pipeline.previous(PROCESS_RECORDING) {
            Ok(summary) => Response::Stopped(recording(summary)),
            Err(Refusal::Idle) => Response::Idle,
            Err(Refusal::Running) => Response::Finishing,
            Err(Refusal::Failed(failure)) => Response::Failed(failure.message),
        },
    }
}

pub fn recording(summary: Summary) -> Recording {
    let Summary { number, path, options, elapsed, recorded, dropped, budget } = summary;
    Recording {
        id: number,
        path: (!path.as_os_str().is_empty()).then_some(path),
        hz: options.cpu.then_some(options.hz),
        memory: options.memory.then_some(options.interval),
        elapsed,
        duration: options.duration,
        rotate: options.rotate,
        samples: recorded.samples,
        memory_events: recorded.memory_events,
        dropped_samples: dropped.samples,
        dropped_memory_events: dropped.memory_events,
        budget,
        waits: options.waits.then_some(recorded.waits),
        native: options.native.then_some(options.interval),
    }
}
