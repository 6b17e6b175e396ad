//! Names and opens capture files, and keeps them within the allowance of disk.
//! Runs on a writer's thread.

use std::ffi::OsString;
use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ljprof_core::settings::{NameFacts, Options, OutPattern};

use super::destination::{Destination, Failure};
use super::ledger::{Ledger, SharedLedger};
use super::own_file::{OwnFile, lock};
use super::shared_folder::{SharedFolder, Turn};
use crate::sys::{clock, manifest, process};

/// How many taken names we pass over.
const ATTEMPTS: u32 = 100_000;

const DISK_IS_USED: &str = "this process has used the disk that LJPROF_MAX_DISK allows";
const FOLDER_IS_FULL: &str = "captures that are being written, or that it may not delete, fill what LJPROF_MAX_FOLDER allows";

pub struct CaptureFiles {
    ledger: SharedLedger,
    pattern: OutPattern,
    folder: SharedFolder,
    max_disk: u64,
    drops_oldest: bool,
    /// Tells the ledger that the recording still runs.
    running: Arc<()>,
    file: Option<OwnFile>,
    written: u64,
}

impl CaptureFiles {
    pub fn new(options: &Options, ledger: SharedLedger) -> Self {
        let (pattern, max_disk, drops_oldest) =
            (options.out.clone(), options.max_disk, options.rotate.is_some());
        Self {
            ledger,
            pattern,
            folder: SharedFolder::new(options),
            max_disk,
            drops_oldest,
            running: Arc::default(),
            file: None,
            written: 0,
        }
    }

    fn expand(&self, number: u32) -> PathBuf {
        self.pattern.expand(&NameFacts {
            executable: &process::command_line().0,
            pid: std::process::id(),
            host_name: &nix::unistd::gethostname().unwrap_or_default(),
            number,
            unix_seconds: clock::unix() / clock::SECOND,
        })
    }

    fn create(&self) -> Result<OwnFile, (PathBuf, io::Error)> {
        let mut path = PathBuf::new();
        for attempt in 0..ATTEMPTS {
            let number = {
                let mut ledger = self.ledger.lock();
                ledger.last_number += 1;
                ledger.last_number
            };
            path = self.expand(number);
            let is_first_use = self.pattern.is_literal()
                && attempt == 0
                && !self.ledger.lock().spelled.contains(&path);
            if process::is_descendant() && !self.pattern.has_pid() && !is_device(&path) {
                path = with_suffix(&path, std::process::id().to_string());
            } else if is_first_use || is_device(&path) {
                self.ledger.lock().spelled.extend(is_first_use.then(|| path.clone()));
                if let Some(file) = replace(&path).map_err(|error| (path.clone(), error))? {
                    return Ok(file);
                }
                path = with_suffix(&path, std::process::id().to_string());
            }
            if !self.pattern.has_number() && (attempt > 0 || number > 1) {
                path = with_suffix(&path, format!("{number:04}"));
            }
            // This follows no link, and replaces nothing.
            match OwnFile::open(&path, OpenOptions::new().create_new(true)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                opened => {
                    let locked = opened.and_then(|mut file| file.get().map(lock).map(|_| file));
                    return locked.map_err(|error| (path, error));
                }
            }
        }
        Err((path, ErrorKind::AlreadyExists.into()))
    }

    /// Whether `bytes` more fit in the allowance, once what may go has gone.
    fn make_room(&mut self, bytes: u64) -> bool {
        let mut ledger = self.ledger.lock();
        let fits = |ledger: &Ledger| ledger.used().saturating_add(bytes) <= self.max_disk;
        if !fits(&ledger) {
            ledger.recount();
        }
        while !fits(&ledger)
            && let Some((_, oldest)) = ledger.expendable().pop_front()
        {
            let _ = fs::remove_file(oldest);
            ledger.recount();
        }
        fits(&ledger)
    }

    fn settle(&mut self) -> Option<OwnFile> {
        let (file, bytes) = (self.file.take()?, std::mem::take(&mut self.written));
        let mut ledger = self.ledger.lock();
        ledger.open_bytes -= bytes;
        // A device or a pipe takes no disk, and is not ours to delete.
        if !file.is_regular {
            return Some(file);
        }
        ledger.closed_bytes += bytes;
        ledger.files.push((file.path.clone(), bytes));
        if ledger.files.len().is_multiple_of(256) && ledger.files.len().is_power_of_two() {
            ledger.recount();
        }
        if self.drops_oldest {
            ledger.expendable().push_back((Arc::downgrade(&self.running), file.path.clone()));
        }
        Some(file)
    }

    fn make_room_in_folder(&mut self, bytes: u64) -> Result<Option<Turn>, Failure> {
        let Some(file) = self.file.as_ref().filter(|file| file.is_regular) else { return Ok(None) };
        self.folder.make_room(&file.path, bytes).map(Some).ok_or_else(|| over_limit(FOLDER_IS_FULL))
    }
}

impl Destination for CaptureFiles {
    fn open(&mut self) -> Result<PathBuf, Failure> {
        if !self.make_room(self.max_disk / 8) {
            return Err(over_limit(DISK_IS_USED));
        }
        let file = self.create().map_err(|(path, error)| {
            let mut failure =
                Failure::new(format_args!("cannot record to {}", path.display()), &error);
            let user = nix::unistd::geteuid();
            failure.message +=
                &format!("; set LJPROF_OUT to a folder that user {user} can write to");
            failure
        })?;
        manifest::add_capture(&file.path);
        Ok(self.file.insert(file).path.clone())
    }

    fn write(&mut self, chunk: &[u8]) -> Result<(), Failure> {
        if !self.make_room(chunk.len() as u64) {
            return Err(over_limit(DISK_IS_USED));
        }
        let _turn = self.make_room_in_folder(chunk.len() as u64)?;
        let Some(file) = &mut self.file else { return Ok(()) };
        self.written += chunk.len() as u64;
        self.ledger.lock().open_bytes += chunk.len() as u64;
        file.write(chunk).map_err(|error| cannot_write(&file.path, &error))
    }

    fn file(&mut self) -> Option<&mut OwnFile> {
        self.file.as_mut()
    }

    fn close(&mut self) -> Result<(), Failure> {
        let Some(file) = self.settle() else { return Ok(()) };
        let path = file.path.clone();
        file.close().map_err(|error| cannot_write(&path, &error))
    }

    /// With rotation, no file may be so large that dropping it leaves nothing.
    fn why_full(&mut self) -> Option<&'static str> {
        let (of_process, of_folder) = match self.drops_oldest {
            true => (self.written > self.max_disk / 3, self.folder.wants_rotation(self.written)),
            false => (!self.make_room(self.max_disk / 8), self.folder.is_full(self.written)),
        };
        of_process.then_some(DISK_IS_USED).or(of_folder.then_some(FOLDER_IS_FULL))
    }
}

impl Drop for CaptureFiles {
    fn drop(&mut self) {
        self.settle();
    }
}

fn over_limit(reason: &str) -> Failure {
    Failure { message: format!("recording has stopped: {reason}"), errno: libc::EDQUOT }
}

fn cannot_write(path: &Path, error: &io::Error) -> Failure {
    Failure::new(format_args!("recording has stopped: cannot write {}", path.display()), error)
}

/// Such as `/dev/null`, which has no siblings.
fn is_device(path: &Path) -> bool {
    use std::os::unix::fs::FileTypeExt;
    fs::symlink_metadata(path).is_ok_and(|metadata| metadata.file_type().is_char_device())
}

/// `app.ljprof` becomes `app-SUFFIX.ljprof`.
fn with_suffix(path: &Path, suffix: String) -> PathBuf {
    let mut name = OsString::from(path.file_stem().unwrap_or_default());
    name.push(format!("-{suffix}"));
    if let Some(extension) = path.extension() {
        name.extend([".".as_ref(), extension]);
    }
    path.with_file_name(name)
}

/// Opens the file that the user has named, unless it is the capture of a process of this run.
fn replace(path: &Path) -> io::Result<Option<OwnFile>> {
    let mut own = OwnFile::open(path, OpenOptions::new().create(true))?;
    if own.is_regular {
        let file = own.get()?;
        if !lock(file) || manifest::has_capture(path) {
            return Ok(None);
        }
        file.set_len(0)?;
        let _ = file.set_permissions(fs::Permissions::from_mode(0o600));
    }
    Ok(Some(own))
}
