//! Turns a client's request into the collector's. Runs on that client's thread.

use std::ffi::OsString;

use ljprof_core::control::{Recording, Request, Response};
use ljprof_core::settings::Options;

use crate::collector::requests::{self, Answer, Refusal, Summary};
use crate::collector::{Origin, Owner, Plan};
use crate::process;

pub fn carry_out(request: Request) -> Response {
    match request {
        Request::Start(variables) => match options(&variables) {
            Ok(options) => {
                respond(requests::start(Plan::capture(Owner::Process, options, Origin::FirstVm)))
            }
            Err(reason) => Response::Refused(reason),
        },
        Request::Stop => respond(requests::stop(Owner::Process)),
        Request::Rotate => respond(requests::rotate(Owner::Process)),
        Request::Status => status(),
    }
}

fn options(variables: &[(String, OsString)]) -> Result<Options, String> {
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

fn respond(answer: Answer) -> Response {
    match answer {
        Ok(summary) => Response::Done(recording(summary)),
        Err(Refusal::Running | Refusal::Idle) => status(),
        Err(Refusal::Failed(failure)) => Response::Refused(failure.message),
    }
}

fn status() -> Response {
    match requests::status(Owner::Process) {
        Ok(summary) => Response::Running(recording(summary)),
        Err(Refusal::Failed(failure)) => Response::Refused(failure.message),
        Err(_) => match requests::previous() {
            Ok(summary) => Response::Stopped(recording(summary)),
            Err(Refusal::Idle) => Response::Idle,
            Err(Refusal::Running) => Response::Finishing,
            Err(Refusal::Failed(failure)) => Response::Failed(failure.message),
        },
    }
}

fn recording(Summary { number, path, options, elapsed, recorded, dropped }: Summary) -> Recording {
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
    }
}
