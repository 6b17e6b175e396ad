//! `ljprof run`: runs a command under the preload, and says what it left.

mod captures;
mod child;
mod manifest;

use std::collections::HashMap;
use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::Result;
use clap::Args;
use ljprof_core::settings::{ANCESTOR_VARIABLE, MANIFEST_VARIABLE, Settings, Start};

use crate::library;
use crate::recording_flags::{Assignment, RecordingFlags, like, like_path};
use manifest::Manifest;

#[derive(Args)]
pub struct Run {
    /// Fail if nothing was recorded, or if a capture is empty, incomplete or has dropped events
    #[arg(long)]
    strict: bool,

    /// The program to profile, and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,

    #[command(flatten)]
    recording: RecordingFlags,

    #[command(flatten)]
    process: ProcessFlags,
}

/// The choices that hold for a process's whole life.
#[derive(Args)]
#[command(next_help_heading = "Process")]
struct ProcessFlags {
    /// When to start recording: now, or manual [default: now]
    #[arg(long, value_name = "WHEN", value_parser = like("LJPROF_START"))]
    start: Option<Assignment>,

    /// The signal that toggles recording, or `none` [default: RTMIN+4]
    #[arg(long, value_parser = like("LJPROF_SIGNAL"))]
    signal: Option<Assignment>,

    /// Which descendants record: all, fork or none [default: all]
    #[arg(long, value_name = "WHICH", value_parser = like("LJPROF_CHILDREN"))]
    children: Option<Assignment>,

    /// How much the library says: off, warn, info or debug [default: warn]
    #[arg(long, value_name = "LEVEL", value_parser = like("LJPROF_LOG"))]
    log: Option<Assignment>,

    /// Where the library says it [default: stderr]
    #[arg(long, value_name = "FILE", value_parser = like_path("LJPROF_LOG_FILE"))]
    log_file: Option<Assignment>,
}

impl Run {
    pub fn run(self) -> Result<ExitCode> {
        let manifest = Manifest::create()?;
        let status = child::run(self.preloaded_command(manifest.path())?)?;
        let paths = manifest.into_paths().unwrap_or_else(|error| {
            say(format_args!("{error:#}"));
            Vec::new()
        });
        if !self.describe(&paths) && self.strict && status.success() {
            say("failing because of --strict");
            return Ok(ExitCode::FAILURE);
        }
        Ok(child::end_like(status))
    }

    fn variables(&self) -> impl Iterator<Item = (OsString, OsString)> {
        let ProcessFlags { start, signal, children, log, log_file } = &self.process;
        let process = [start, signal, children, log, log_file].into_iter().flatten();
        let flags = self.recording.assignments().chain(process);
        flags.map(|flag| (flag.variable.into(), flag.value.clone()))
    }

    fn preloaded_command(&self, manifest: &Path) -> Result<Command> {
        let preload = env::var_os("LD_PRELOAD").unwrap_or_default();
        let mut command = Command::new(&self.command[0]);
        command
            .args(&self.command[1..])
            .env("LD_PRELOAD", library::add_to_preload(&preload, &library::locate()?)?)
            .env(MANIFEST_VARIABLE, manifest)
            .env_remove(ANCESTOR_VARIABLE);
        // The list at the end says all that the library's own notices would.
        if env::var_os("LJPROF_LOG").is_none_or(|level| level.is_empty()) {
            command.env("LJPROF_LOG", "warn");
        }
        command.envs(self.variables());
        Ok(command)
    }

    /// Tells the user what was recorded, and returns whether all is well with it.
    fn describe(&self, paths: &[PathBuf]) -> bool {
        if paths.is_empty() {
            say(format_args!("nothing was recorded: {}", self.why_nothing_was_recorded()));
            return false;
        }
        let mut all_well = true;
        for path in paths {
            let flaw = captures::find_flaw(path, self.strict);
            all_well &= flaw.is_none();
            let remark = flaw.map(|flaw| format!(", but {flaw}")).unwrap_or_default();
            say(format_args!("wrote {}{remark}", captures::as_typed(path)));
        }
        let words: Vec<_> = paths.iter().map(|path| captures::as_typed(path)).collect();
        let them = if paths.len() == 1 { "it" } else { "them" };
        say(format_args!("read {them} with: ljprof report {}", words.join(" ")));
        all_well
    }

    fn why_nothing_was_recorded(&self) -> String {
        // Flags replace the environment's values, as they do for the command.
        let variables: HashMap<_, _> = env::vars_os().chain(self.variables()).collect();
        let (settings, _) = Settings::from_variables(variables, Path::new("/"));
        if !settings.enabled {
            "LJPROF is off".into()
        } else if settings.start == Start::Manual {
            "the start is manual, and no recording was started".into()
        } else {
            format!(
                "{} started no LuaJIT that ljprof could reach, or no capture could be created; \
                 `--log debug` tells more",
                self.command[0].display()
            )
        }
    }
}

/// A closed stderr must not change how the run ends.
fn say(message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "ljprof: {message}");
}
