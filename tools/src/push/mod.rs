//! `ljprof push`: a folder's captures, as slices of time, to Grafana Pyroscope.

mod address;
mod credentials;
mod ending;
mod folder;
mod journal;
mod parts;
mod sender;
mod series;
mod server;
mod slicer;
mod sums;

pub use address::Address;
pub use credentials::Credentials;
pub use series::{Series, parse_tag};
pub use server::Target;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use sha2::{Digest, Sha256};

use crate::debug_files::{DebugFolders, Names};
use crate::input::{Opened, Scope};
use crate::text::{counted, grouped, plain_path};
use crate::view::ViewOptions;
use ending::Ending;
use folder::{Capture, Folder, id_of};
use journal::Journal;
use sender::{Counts, Sender};
use server::Server;
use slicer::Slicer;

/// Between two looks at the folder. A large one is looked at less often, to keep that cheap.
const PAUSE: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(10)];
const PAUSE_PER_LOOK: u32 = 200;

pub struct Push {
    pub folder: PathBuf,
    pub follows: bool,
    pub scope: Scope,
    pub state: Option<PathBuf>,
    pub series: Series,
    pub view: ViewOptions,
    pub debug: DebugFolders,
    pub target: Target,
}

/// The captures that this run has come to.
#[derive(Default)]
struct Readers {
    open: BTreeMap<String, (Capture, Slicer)>,
    /// With the length that each had.
    closed: FxHashMap<String, u64>,
}

impl Push {
    pub fn run(self) -> Result<ExitCode> {
        std::fs::metadata(&self.folder).with_context(|| plain_path(&self.folder))?;
        let journal = Journal::open(self.state.clone().unwrap_or_else(|| self.usual_state()))?;
        let Self { folder: path, follows, scope, series, view, debug, target, .. } = self;
        let ending = Ending::default();
        if follows {
            ending.catch_signals()?;
        }
        let (server, names) = (Server::new(target, ending.clone())?, Names::new(&debug));
        let mut sender =
            Sender { server, journal, series, view, debug, names, counts: Counts::default() };
        let (mut folder, mut readers) = (Folder::default(), Readers::default());
        loop {
            let (is_last, began) = (!follows || ending.is_asked(), Instant::now());
            let captures = folder.look(&path, &scope)?;
            let pause = (began.elapsed() * PAUSE_PER_LOOK).clamp(PAUSE[0], PAUSE[1]);
            readers.send(&captures, &mut sender, is_last)?;
            sender.journal.tidy(|id| captures.contains_key(id), is_last)?;
            if is_last {
                return Ok(conclude(&sender, captures.len(), folder.failures));
            }
            ending.sleep(pause);
        }
    }

    /// Each destination has its own.
    fn usual_state(&self) -> PathBuf {
        let folder = if self.folder.is_dir() {
            &self.folder
        } else {
            self.folder.parent().unwrap_or(Path::new("."))
        };
        let destination =
            serde_json::json!([self.target.address.base, self.target.tenant, self.series.service]);
        let digest: String = Sha256::digest(destination.to_string())[..6]
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        Path::new(".").join(folder).join(format!(".ljprof-push-{digest}"))
    }
}

impl Readers {
    fn send(
        &mut self,
        captures: &BTreeMap<String, Capture>,
        sender: &mut Sender,
        is_last: bool,
    ) -> Result<()> {
        self.closed.retain(|id, _| captures.contains_key(id));
        let is_same_file =
            |id: &String, old: &Capture| captures.get(id).is_some_and(|it| it.inode == old.inode);
        let gone: Vec<_> = self
            .open
            .iter()
            .filter(|(id, it)| !is_same_file(id, &it.0))
            .map(|it| it.0.clone())
            .collect();
        for (capture, mut slicer) in gone.iter().filter_map(|id| self.open.remove(id)) {
            // What has been deleted can still be read, but not what has been written over.
            if captures.values().any(|other| other.inode == capture.inode) {
                slicer.stop_reading();
            }
            sender.send_new(&capture, &mut slicer, true)?;
        }
        captures.values().try_for_each(|capture| self.send_one(capture, sender, is_last))
    }

    fn send_one(&mut self, capture: &Capture, sender: &mut Sender, is_last: bool) -> Result<()> {
        let slicer = match self.open.remove(&capture.id) {
            Some((_, slicer)) => Some(slicer),
            None if self.closed.get(&capture.id) == Some(&capture.bytes) => return Ok(()),
            None => open(capture, sender)?,
        };
        if let Some(mut slicer) = slicer {
            sender.send_new(capture, &mut slicer, is_last)?;

            if !(is_last || slicer.has_ended()) {
                self.open.insert(capture.id.clone(), (capture.clone(), slicer));
                return Ok(());
            }
        }
        self.closed.insert(capture.id.clone(), capture.bytes);
        Ok(())
    }
}

/// `None` if it has nothing to send.
fn open(capture: &Capture, sender: &mut Sender) -> Result<Option<Slicer>> {
    if sender
        .journal
        .get(&capture.id)
        .is_some_and(|it| it.bytes == capture.bytes && it.unsent.is_empty())
    {
        return Ok(None);
    }
    let source = Opened::capture(&capture.path).ok().filter(|it| id_of(it.meta()) == capture.id);
    let Some(mut slicer) = source.map(Slicer::new) else { return Ok(None) };
    Ok(sender.resume(capture, &mut slicer)?.then_some(slicer))
}

fn conclude(sender: &Sender, captures: usize, unread: u64) -> ExitCode {
    let Counts { sent, refused, too_old, damaged } = sender.counts;
    let mut line = format!(
        "sent {} to {}, from {}",
        counted(sent, "profile"),
        sender.server.target.address.base,
        counted(captures as u64, "capture")
    );
    for (count, fate) in [
        (refused - too_old, "refused, to be tried the next time"),
        (too_old, "refused, and given up for being over an hour old"),
        (unread + damaged, "of the captures could not be read"),
    ] {
        if count > 0 {
            line += &format!("; {} {fate}", grouped(count));
        }
    }
    let _ = writeln!(io::stderr(), "ljprof: {line}");
    if refused + damaged + unread == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
