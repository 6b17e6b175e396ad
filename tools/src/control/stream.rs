//! A recording beside a process's own, whose capture comes to us. It ends when we do.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use ljprof_core::settings::{NameFacts, Settings};

use super::channel;
use super::process::Process;
use crate::text::plain_path;
use crate::variables::{Assignment, as_pairs};

/// For the end of the capture, from a process that may have been stopped.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Stream {
    pub pid: u32,
    /// Where all that is read is also written.
    pub path: Option<PathBuf>,
    socket: UnixStream,
}

pub struct Capture {
    socket: UnixStream,
    copy: Option<File>,
}

impl Stream {
    /// `defaults` give way to `variables`.
    pub fn start(
        pid: u32,
        defaults: &[(&str, &str)],
        variables: &[Assignment],
        is_kept: bool,
    ) -> Result<(Self, Capture)> {
        let defaults = [("LJPROF_DURATION", "none")]
            .iter()
            .chain(defaults)
            .map(|&(name, value)| (name.into(), value.into()));
        let (_, socket) = channel::stream(pid, defaults.chain(as_pairs(variables)).collect())?;
        let (path, copy) = is_kept.then(|| create(pid, variables)).transpose()?.unzip();
        Ok((Self { pid, path, socket: socket.try_clone()? }, Capture { socket, copy }))
    }

    /// The capture then ends, complete.
    pub fn stop(&self) {
        let _ = self.socket.set_read_timeout(Some(PATIENCE));
        let _ = self.socket.shutdown(Shutdown::Write);
    }
}

impl Read for Capture {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.socket.read(buffer)?;
        self.copy.iter_mut().try_for_each(|file| file.write_all(&buffer[..length]))?;
        Ok(length)
    }
}

/// It is named as the process would name it, but in our own folder.
fn create(pid: u32, variables: &[Assignment]) -> Result<(PathBuf, File)> {
    let variables = variables.iter().map(|it| (it.variable.into(), it.value.clone()));
    let pattern = Settings::from_variables(variables, &std::env::current_dir()?).0.recording.out;
    let process = Process::find(pid)?;
    let executable = std::fs::read_link(process.file("exe"))
        .map_or(process.name.into(), PathBuf::into_os_string);
    let (host_name, unix_seconds) =
        (&nix::unistd::gethostname()?, SystemTime::UNIX_EPOCH.elapsed()?.as_secs());
    for number in 1.. {
        let mut path = pattern.expand(&NameFacts {
            executable: &executable,
            pid,
            host_name,
            number,
            unix_seconds,
        });
        if number > 1 && !pattern.has_number() {
            path.set_extension(format!("{number}.ljprof"));
        }
        match OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            file => return file.with_context(|| plain_path(&path)).map(|file| (path, file)),
        }
    }
    unreachable!("some number is free")
}
