//! `ljprof heap`: a snapshot of a process or of a core file.

mod copied;
mod core_file;
mod family;
mod outside;
mod remote;
mod stopped;

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use ljprof_core::event::{Event, Freezing, Meta};
use ljprof_core::format::CaptureReader;
use ljprof_core::snapshot::EXTENSION;
use ljprof_core::source::Source;

pub use self::family::each_with_vm;
pub use self::remote::{NoVm, Remote, Search};
pub use self::stopped::explain_refusal;
use crate::control::process::Process;
use crate::control::{channel, say};
use crate::errors::WrongUsage;
use crate::output::{Content, Output};
use crate::text::{base_name, clock_time, plain, plain_path, time};

pub struct Heap {
    /// A process's id, or a core file.
    pub target: PathBuf,
    pub output: Option<PathBuf>,
    pub children: bool,
    pub has_strings: bool,
}

impl Heap {
    pub fn run(self) -> Result<ExitCode> {
        let Some(pid) = self.target.to_str().and_then(|text| text.trim().parse().ok()) else {
            ensure!(
                !self.children,
                WrongUsage::new("--children takes a process, and not a core file")
            );
            self.save(|| core_file::snapshot(&self.target, self.has_strings))
                .with_context(|| plain_path(&self.target))?;
            return Ok(ExitCode::SUCCESS);
        };
        if let Some(folder) = self.output.as_ref().filter(|_| self.children) {
            std::fs::create_dir_all(folder).with_context(|| {
                format!("with --children, -o is a folder: {}", plain_path(folder))
            })?;
        }
        each_with_vm(pid, self.children, |member| self.save(|| self.of_process(member)))
    }

    fn of_process(&self, pid: u32) -> Result<Vec<u8>> {
        let process = Process::find(pid)?;
        // A process that is stopped cannot answer, and can be read as it is.
        let from_within = (process.has_our_threads() && !process.is_stopped)
            .then(|| channel::snapshot(pid, self.has_strings));
        from_within
            .transpose()?
            .flatten()
            .map_or_else(|| outside::snapshot(&process, self.has_strings), Ok)
    }

    /// The host is not disturbed for a file that could not be kept.
    fn save(&self, take: impl FnOnce() -> Result<Vec<u8>>) -> Result<()> {
        let named = self
            .output
            .as_deref()
            .filter(|path| !path.is_dir() && !path.as_os_str().as_bytes().ends_with(b"/"));
        let output = |path| Output::new(Some(path), [&self.target], Content::Snapshot);
        named.map(output).transpose()?;
        let folder = named
            .map_or(self.output.as_deref(), Path::parent)
            .filter(|it| !it.as_os_str().is_empty());
        folder.iter().try_for_each(|it| it.metadata().map(drop).with_context(|| plain_path(it)))?;
        let file = take()?;
        let meta = check(&file)?;
        let path = named
            .map_or_else(|| folder.unwrap_or(Path::new("")).join(name_of(&meta)), PathBuf::from);
        let output = Output::new(Some(&path), [&self.target], Content::Snapshot)?;
        let is_stdout = output.is_stdout();
        output.write(|out| Ok(out.write_all(&file)?))?;
        match meta.snapshot.map(|it| (it.method, time(it.pause_nanos))) {
            Some((Freezing::Cloned, pause)) => {
                say(format_args!("process {} paused for {pause}", meta.pid))
            }
            Some((Freezing::Stopped, pause)) => say(format_args!(
                "process {} was stopped for {pause}; with libljprof.so loaded, it would only be cloned",
                meta.pid
            )),
            _ => {}
        }
        if !is_stdout {
            writeln!(io::stdout(), "{}", plain_path(&path))?;
        }
        Ok(())
    }
}

fn check(file: &[u8]) -> Result<Meta> {
    const CUT: &str =
        "the snapshot ends early; the process's copy has failed, perhaps for want of memory";
    let (mut reader, mut events, mut is_complete) =
        (CaptureReader::new(file).context(CUT)?, Vec::new(), false);
    while reader.read(&mut events).is_ok() && !events.is_empty() {
        is_complete = events.last() == Some(&Event::Complete);
        events.clear();
    }
    ensure!(is_complete, CUT);
    Ok(reader.meta().clone())
}

fn name_of(meta: &Meta) -> String {
    let time = clock_time(meta.started_unix_nanos, "%Y%m%dT%H%M%S%.3f");
    format!("{}-{}-{time}.{EXTENSION}", plain(base_name(&meta.executable)), meta.pid)
}
