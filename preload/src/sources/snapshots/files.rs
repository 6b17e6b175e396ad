//! The snapshots that the host itself brings on, which go to files.

use std::fs::{File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use crossbeam_channel::{Receiver, bounded};
use ljprof_core::settings::NameFacts;
use ljprof_core::snapshot::EXTENSION;

use super::freezing::{self, ATTEMPTS, Turn};
use crate::pipeline;
use crate::sys::errno::describe;
use crate::sys::{background, clock, descriptors, log, process};

/// It tells twice: when the process has been frozen, and when the file is complete.
pub struct Begun(Receiver<Result<PathBuf, String>>);

impl Begun {
    pub fn next(&self) -> Result<PathBuf, String> {
        let (mut news, silence) = (None, || Err("the disk does not answer".into()));
        freezing::wait_until(|| {
            news = self.0.recv_timeout(Duration::from_millis(50)).ok();
            news.is_some()
        });
        news.unwrap_or_else(silence)
    }
}

/// With no `path`, it goes beside the captures.
pub fn to_file(path: Option<PathBuf>, has_strings: bool) -> Result<Begun, String> {
    begin(path, (ATTEMPTS, has_strings))
}

/// In the allocator hook. The first heap to pass `LJPROF_HEAP_ABOVE` gets a snapshot.
#[inline]
pub fn note_heap_size(bytes: u64) {
    if process::settings().and_then(|it| it.heap_above).is_some_and(|limit| bytes > limit)
        && is_first(1)
    {
        // Its sizes add up now, and will not while a large block is being filled.
        let begun = begin(None, (ATTEMPTS, false)).inspect_err(|reason| warn(reason));
        let _ = begun.map(|it| it.0.recv_timeout(Duration::from_millis(200)));
    }
}

/// In the allocator hook. The host may not outlive this call, and nothing changes while it waits.
pub fn after_refusal() {
    if process::settings().is_some_and(|it| it.heap_above.is_some()) && is_first(2) {
        super::spare_room::release();
        let _ = begin(None, (1, false))
            .inspect_err(|reason| warn(reason))
            .and_then(|it| it.next().and_then(|_| it.next()));
    }
}

/// For a VM that is about to close, perhaps just after it has passed the limit.
pub fn wait_for_freezing() {
    if pipeline::current().is_some_and(|it| it.snapshot_occasions.load(SeqCst) != 0) {
        freezing::wait_for_all();
    }
}

fn is_first(occasion: u32) -> bool {
    pipeline::current()
        .is_some_and(|it| it.snapshot_occasions.fetch_or(occasion, SeqCst) & occasion == 0)
}

fn warn(reason: &str) {
    log::warn!("no snapshot of the heap was taken: {reason}");
}

#[cold]
fn begin(path: Option<PathBuf>, terms: (u32, bool)) -> Result<Begun, String> {
    let (turn, (tell, news)) = (Turn::wait_for()?, bounded(2));
    let take = move || {
        let _meter = background::CpuMeter::default();
        descriptors::leave_host_table();
        let outcome = create(path).and_then(|path| {
            // The copy opens it again, so that no descriptor is ever left in the host's reach.
            let is_frozen = || _ = tell.send(Ok(path.clone()));
            let pause = freezing::take_in(&turn, terms, None, || open(&path, false), is_frozen);
            let millis = pause.inspect_err(|_| remove_if_empty(&path))? as f64 / 1e6;
            log::info!(
                "wrote {0} after a pause of {millis:.1} ms; read it with: ljprof report {0}",
                path.display()
            );
            Ok(path)
        });
        let _ = tell.send(outcome.inspect_err(|reason| warn(reason)));
    };
    background::spawn("ljprof-snapshot", take)
        .map_err(|error| format!("no thread can be started: {}", describe(&error)))?;
    Ok(Begun(news))
}

fn create(path: Option<PathBuf>) -> Result<PathBuf, String> {
    let failure = |path: &Path, error| format!("{}: {}", path.display(), describe(&error));
    if let Some(path) = path {
        return open(&path, false).map_err(|error| failure(&path, error)).map(|_| path);
    }
    let (executable, pid) = (Path::new(&process::command_line().0), std::process::id());
    let host_name = &nix::unistd::gethostname().unwrap_or_default();
    let facts = NameFacts {
        executable: executable.as_os_str(),
        pid,
        host_name,
        number: 1,
        unix_seconds: clock::unix() / clock::SECOND,
    };
    let beside =
        process::settings().ok_or("ljprof is off in this process")?.recording.out.expand(&facts);
    for number in 1..10_000 {
        let name = executable.file_name().unwrap_or_default().to_string_lossy();
        let path = beside.with_file_name(format!("{name}-{pid}-{number:04}.{EXTENSION}"));
        match open(&path, true) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            opened => return opened.map_err(|error| failure(&path, error)).map(|_| path),
        }
    }
    Err("every name for its file is taken".into())
}

fn open(path: &Path, is_new: bool) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.write(true).create(true).truncate(true).create_new(is_new).mode(0o600);
    let file = options.custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
    if file.metadata()?.is_file() {
        file.set_permissions(Permissions::from_mode(0o600))?;
    }
    Ok(file)
}

fn remove_if_empty(path: &Path) {
    if path.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() == 0) {
        let _ = std::fs::remove_file(path);
    }
}
