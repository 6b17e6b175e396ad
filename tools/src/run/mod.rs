//! `ljprof run`: runs a command under the preload, and says what it left.

mod captures;
mod child;

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::process::{Command, ExitCode};

use anyhow::{Result, anyhow};
use ljprof_core::notes::Note;
use ljprof_core::settings::Start;

use crate::diagnosis::folder::{self, User};
use crate::diagnosis::{self, Evidence};
use crate::library::{self, Preloading};
use crate::manifest::{Entries, Manifest};
use crate::variables::{Assignment, settings_with};

pub struct Run {
    pub strict: bool,
    pub command: Vec<OsString>,
    pub variables: Vec<Assignment>,
}

impl Run {
    pub fn run(self) -> Result<ExitCode> {
        let manifest = Manifest::create()?;
        let library = library::locate()?;
        let (preloading, misfit) = diagnosis::preloading(&self.command, &library.path);
        let mut command = manifest.command(&self.command, &library, preloading)?;
        self.set_variables(&mut command);
        if let Some(problem) = misfit {
            let what = if preloading == Preloading::Off { "the command" } else { "one program" };
            say(format_args!("{what} runs unprofiled: {problem}"));
        }
        let status = child::run(command).map_err(|error| {
            let is_foreign = error.downcast_ref::<io::Error>().and_then(io::Error::raw_os_error)
                == Some(libc::ENOEXEC);
            let obstacle = diagnosis::obstacle_in(&self.command[0]).filter(|_| is_foreign);
            obstacle.map_or(error, |problem| anyhow!("{problem}"))
        })?;
        let entries = manifest.read().unwrap_or_else(|error| {
            say(format_args!("{error:#}"));
            Entries::default()
        });
        // We may be about to die of a signal.
        drop(manifest);
        let all_well = preloading != Preloading::Off && self.describe(&entries);
        if !all_well && self.strict && status.success() {
            say("failing because of --strict");
            return Ok(ExitCode::FAILURE);
        }
        Ok(child::end_like(status))
    }

    fn set_variables(&self, command: &mut Command) {
        // The list at the end says all that the library's own notices would.
        if env::var_os("LJPROF_LOG").is_none_or(|level| level.is_empty()) {
            command.env("LJPROF_LOG", "warn");
        }
        command.envs(self.variables.iter().map(|flag| (flag.variable, &flag.value)));
    }

    /// Tells the user what was recorded, and returns whether all is well with it.
    fn describe(&self, Entries { captures: paths, notes }: &Entries) -> bool {
        if paths.is_empty() {
            say(format_args!("nothing was recorded: {}", self.why_nothing_was_recorded(notes)));
            return false;
        }
        let mut all_well = true;
        for path in paths {
            let flaw = captures::find_flaw(path, self.strict);
            all_well &= flaw.is_none();
            let remark = flaw.map(|flaw| format!(", but {flaw}")).unwrap_or_default();
            say(format_args!("wrote {}{remark}", captures::as_typed(path)));
        }
        let them = if paths.len() == 1 { "it" } else { "them" };
        say(format_args!("read {them} with: ljprof report {}", captures::as_arguments(paths)));
        all_well
    }

    fn why_nothing_was_recorded(&self, notes: &[Note]) -> String {
        let (settings, _) = settings_with(self.variables.iter());
        if !settings.enabled {
            return "LJPROF is off".into();
        }
        if let Some(problem) = (Evidence { command: &self.command, notes, seen: &[] }).problem() {
            return problem.to_string();
        }
        if settings.start == Start::Manual {
            return "the start is manual, and no recording was started".into();
        }
        let out = folder::of(&settings.recording.out, self.command[0].as_ref(), 0);
        match folder::check(&out, &User::current()) {
            Some(Err(problem)) => problem.to_string(),
            _ => "LuaJIT ran, but its capture could not be created, or has been deleted; \
                  `ljprof doctor` checks the folder for the user that the command becomes"
                .into(),
        }
    }
}

/// A closed stderr must not change how the run ends.
fn say(message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "ljprof: {message}");
}
