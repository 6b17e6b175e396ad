//! A command about to run, in an empty folder and a clean environment.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

use super::{Outcome, Process, product};

/// Each run gets a folder of its own, so one `Launch` can run many times.
#[derive(Clone)]
pub struct Launch {
    words: Vec<OsString>,
    variables: BTreeMap<String, OsString>,
    files: Vec<(String, Vec<u8>)>,
    preloaded: bool,
    /// In place of the usual one.
    library: Option<PathBuf>,
}

impl Launch {
    /// `program` under the preload.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let words = vec![program.as_ref().into()];
        Self {
            words,
            variables: BTreeMap::new(),
            files: Vec::new(),
            preloaded: true,
            library: None,
        }
    }

    pub(super) fn with_library(mut self, library: Option<PathBuf>) -> Self {
        self.library = library;
        self
    }

    /// Leaves out the preload.
    pub fn bare(mut self) -> Self {
        self.preloaded = false;
        self
    }

    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.words.extend(arguments.into_iter().map(|argument| argument.as_ref().into()));
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.insert(name.into(), value.as_ref().into());
        self
    }

    /// Puts a file into the working directory, creating its folders.
    pub fn file(mut self, path: &str, contents: impl Into<Vec<u8>>) -> Self {
        self.files.push((path.into(), contents.into()));
        self
    }

    /// Starts the command by way of another, such as `nohup`.
    pub fn through(mut self, wrapper: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.words.splice(..0, wrapper.into_iter().map(|word| word.as_ref().into()));
        self
    }

    /// Starts the command by way of `ljprof run FLAGS --`, which then does the preloading.
    pub fn through_ljprof_run(self, flags: &[&str]) -> Self {
        self.bare().through(["--"]).through(flags).through(["run"]).through([product::executable()])
    }

    pub fn spawn(&self) -> Process {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).env_clear().env("PATH", "/usr/bin:/bin");
        // The first call builds it, which is not to happen while a process waits.
        let library = self.library.clone().unwrap_or_else(product::library);
        if self.preloaded {
            command.env("LD_PRELOAD", library);
        }
        command.envs(&self.variables);
        Process::start(command, &self.files)
    }

    /// Runs it to its end, however it ends.
    pub fn outcome(&self) -> Outcome {
        self.spawn().wait()
    }

    /// Runs it to its end, which must be a success.
    #[track_caller]
    pub fn run(&self) -> Outcome {
        let outcome = self.outcome();
        assert!(outcome.status.success(), "{outcome}");
        outcome
    }
}
