//! `ljprof doctor`: tries a command under the preload, and says whether it can be profiled.

mod samples;
mod sheet;
mod trial;

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io::{self, BufReader, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use ljprof_core::analysis::{Profile, Recording};
use ljprof_core::format::CaptureReader;
use ljprof_core::notes::{Fact, Note};
use ljprof_core::settings::{MANIFEST_VARIABLE, Settings};

use self::sheet::Sheet;
use self::trial::Trial;
use crate::diagnosis::folder::{self, User};
use crate::diagnosis::{self, Evidence, Problem};
use crate::library;
use crate::manifest::Manifest;
use crate::text::{plain, plain_path};
use crate::variables::{Assignment, escape_placeholders, settings_with};

pub struct Doctor {
    pub duration: Duration,
    pub variables: Vec<Assignment>,
    pub command: Vec<OsString>,
}

impl Doctor {
    pub fn run(self) -> Result<ExitCode> {
        let mut sheet = Sheet::default();
        self.examine(&mut sheet)?;
        // A closed pipe must not hide the verdict.
        let _ = write!(io::stdout(), "{sheet}");
        Ok(if sheet.is_clean() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn examine(&self, sheet: &mut Sheet) -> Result<()> {
        let library = library::locate()?;
        sheet.ok("library", plain_path(&library.path));
        let settings = self.check_variables(sheet);

        let manifest = Manifest::create()?;
        let scratch = manifest.shared_folder()?;
        let (log, stderr) = (File::create_new(scratch.join("log"))?, tempfile::tempfile()?);
        log.set_permissions(Permissions::from_mode(0o622))?;
        let (preloading, misfit) = diagnosis::preloading(&self.command, &library.path);
        let mut command = manifest.command(&self.command, &library, preloading)?;
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(stderr.try_clone()?);
        // Any other could keep it from recording, or make it write outside the scratch folder.
        for name in std::env::vars_os().map(|(name, _)| name) {
            let is_kept = name == MANIFEST_VARIABLE || name == "LJPROF_SIGNAL";
            if (name == "LJPROF" || name.as_bytes().starts_with(b"LJPROF_")) && !is_kept {
                command.env_remove(name);
            }
        }
        command
            .env("LJPROF_HZ", settings.recording.hz.to_string())
            .env("LJPROF_OUT", escape_placeholders(scratch.join("").as_os_str()))
            .env("LJPROF_LOG", "warn")
            .env("LJPROF_LOG_FILE", scratch.join("log"));
        let trial = match Trial::run(command, self.duration) {
            Ok(trial) => trial,
            Err(error) => {
                let problem = diagnosis::obstacle_in(&self.command[0]).ok_or(error);
                let name = self.command[0].display();
                sheet.fail("command", problem.with_context(|| format!("cannot run {name}"))?);
                return Ok(());
            }
        };
        describe_ending(sheet, &trial, &stderr);

        let entries = manifest.read()?;
        let seen: Vec<_> = trial.programs.iter().cloned().collect();
        let evidence = Evidence { command: &self.command, notes: &entries.notes, seen: &seen };
        if let Some(problem) = evidence.problem() {
            sheet.fail("LuaJIT", misfit.unwrap_or(problem));
            if trial.was_ended {
                sheet.note("command", "what it would have run later is not seen; see --duration");
            }
            return Ok(());
        }
        if let Some(Problem { cause, .. }) = misfit {
            sheet.note("command", format_args!("one program runs unprofiled: {cause}"));
        }
        describe_luajits(sheet, &evidence);
        let (ours, theirs): (Vec<_>, Vec<_>) =
            entries.captures.into_iter().partition(|path| path.starts_with(&scratch));
        let (recordings, owners): (Vec<_>, Vec<_>) = ours.iter().filter_map(read_capture).unzip();
        check_log(sheet, &fs::read(scratch.join("log")).unwrap_or_default());
        if recordings.is_empty() {
            sheet.note("timer", "not checked: the command left no capture that we can read");
        } else {
            samples::check_timers(sheet, &recordings, settings.recording.hz);
        }
        samples::check_stacks(sheet, &recordings);
        check_output(sheet, &settings, &trial, recordings.iter().zip(owners));
        for path in theirs {
            let path = plain_path(&path);
            sheet
                .note("output", format_args!("the command chose its own capture, and kept {path}"));
        }
        Ok(())
    }

    /// The settings that `ljprof run` would give the command.
    fn check_variables(&self, sheet: &mut Sheet) -> Settings {
        let (settings, warnings) = settings_with(self.variables.iter());
        warnings.iter().for_each(|warning| sheet.note("setting", warning));
        if !settings.enabled {
            sheet.fail("setting", Problem::new("LJPROF is off", "unset it, or set it to cpu,mem"));
        }
        settings
    }
}

fn describe_ending(sheet: &mut Sheet, trial: &Trial, stderr: &File) {
    match trial.status {
        None => sheet.ok("command", "it was still running, and has been ended"),
        Some(status) if !status.success() => {
            sheet.note("command", format_args!("it failed ({status})"));
            last_lines(stderr).iter().for_each(|line| sheet.more(format_args!("| {line}")));
        }
        Some(_) if trial.was_ended => {
            sheet.ok("command", "it exited, and what it left running has been ended");
        }
        Some(_) => sheet.ok("command", "it ran to its end"),
    }
    for pid in &trial.survivors {
        sheet.fail(
            "command",
            Problem::new(format!("process {pid} cannot be ended"), "end it as root"),
        );
    }
}

fn last_lines(file: &File) -> Vec<String> {
    let mut tail = [0; 2048];
    let start = file.metadata().map_or(0, |file| file.len()).saturating_sub(tail.len() as u64);
    let length = file.read_at(&mut tail, start).unwrap_or(0);
    let lines = tail[..length].split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
    let mut lines: Vec<_> = lines.map(|line| plain(line.trim_ascii())).collect();
    lines.split_off(lines.len().saturating_sub(5))
}

fn describe_luajits(sheet: &mut Sheet, evidence: &Evidence) {
    for Note { file, fact } in evidence.notes {
        let Fact::Found { table } = fact else { continue };
        let mut facts = evidence.notes.iter().filter(|it| it.file == *file).map(|it| &it.fact);
        let place = format!("{}, found through {}", plain_path(file), plain(table.as_bytes()));
        if let Some(problem) = evidence.refusal(file) {
            sheet.fail("LuaJIT", problem);
        } else if let Some(Fact::Checked { version, gc64, jit, lines_in_traces }) =
            facts.find(|fact| matches!(fact, Fact::Checked { .. }))
        {
            let yes = |fact: &bool| if *fact { "yes" } else { "no" };
            sheet.ok("LuaJIT", format_args!("{} in {place}", plain(version.as_bytes())));
            let [gc64, jit, lines] = [gc64, jit, lines_in_traces].map(yes);
            sheet.more(format_args!("GC64: {gc64}; JIT compiler: {jit}; lines in traces: {lines}"));
        } else {
            sheet.note("LuaJIT", format_args!("one in {place}, loaded no Lua code"));
        }
    }
}

/// A capture, and the user who made it.
fn read_capture(path: &PathBuf) -> Option<(Recording, User)> {
    let entry = fs::symlink_metadata(path).ok().filter(|entry| entry.is_file())?;
    let mut reader = CaptureReader::new(BufReader::new(File::open(path).ok()?)).ok()?;
    let owner = User { id: entry.uid(), group: entry.gid(), groups: Vec::new() };
    Some((Profile::read(&mut reader).0.recording, owner))
}

/// The library warns only when it has to leave something out.
fn check_log(sheet: &mut Sheet, log: &[u8]) {
    let lines = log.split(|&byte| byte == b'\n').filter_map(|line| line.strip_prefix(b"ljprof: "));
    let warnings: indexmap::IndexSet<_> =
        lines.filter(|line| !line.starts_with(b"cannot profile the LuaJIT")).collect();
    for warning in warnings {
        sheet.note("warning", plain(warning));
    }
}

fn check_output<'a>(
    sheet: &mut Sheet,
    settings: &Settings,
    trial: &Trial,
    recordings: impl Iterator<Item = (&'a Recording, User)>,
) {
    let mut cases = Vec::new();
    for (Recording { meta, .. }, owner) in recordings {
        let executable = Path::new(OsStr::from_bytes(&meta.executable));
        let folder = folder::of(&settings.recording.out, executable, meta.pid);
        // It opens its first file as one user, and may open the next as another.
        let last = trial.users.get(&meta.pid).cloned();
        let first = trial.users.values().find(|user| user.id == owner.id).cloned().unwrap_or(owner);
        for user in last.into_iter().chain([first]) {
            if !cases.iter().any(|(at, known): &(_, User)| *at == folder && known.id == user.id) {
                cases.push((folder.clone(), user));
            }
        }
    }
    if cases.is_empty() {
        cases.push((folder::of(&settings.recording.out, Path::new(""), 0), User::current()));
    }
    for (folder, user) in cases {
        let (name, id) = (plain_path(&folder), user.id);
        match folder::check(&folder, &user) {
            Some(Ok(())) => sheet.ok("output", format_args!("user {id} can write to {name}")),
            Some(Err(problem)) => sheet.fail("output", problem),
            None => sheet.note("output", format_args!("only root can check {name} for user {id}")),
        }
    }
}
