//! What a process has answered, in words.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;

use ljprof_core::control::{Recording, Response};

use super::process::Process;
use crate::text::{plain, plain_path};

/// The rest of a sentence about the process.
pub fn describe(pid: u32, response: &Response) -> String {
    match response {
        Response::Running(recording) => format!("is recording{}", to_file(pid, recording)),
        Response::Idle | Response::Snapshot => "is not recording".into(),
        Response::Finishing => "is not recording; its last file is waiting for the disk".into(),
        Response::Done(recording) | Response::Stopped(recording) => match file(pid, recording) {
            Some(path) => format!("is not recording; its last file is {}", plain_path(&path)),
            None => "is not recording".into(),
        },
        Response::Failed(reason) | Response::Refused(reason) => {
            format!("is not recording; its last recording failed: {}", plain(reason.as_bytes()))
        }
    }
}

/// The recording's file, as we can open it.
pub fn file(pid: u32, recording: &Recording) -> Option<PathBuf> {
    let path = recording.path.as_ref()?;
    Some(Process::find(pid).map_or_else(|_| path.clone(), |process| process.reachable(path)))
}

pub fn to_file(pid: u32, recording: &Recording) -> String {
    file(pid, recording)
        .map_or(", with no file yet".into(), |at| format!(" to {}", plain_path(&at)))
}

pub fn say(message: impl Display) {
    let _ = writeln!(io::stderr(), "ljprof: {message}");
}
