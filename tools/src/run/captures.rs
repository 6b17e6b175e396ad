//! A quick verdict on each capture that a run left.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use ljprof_core::event::Event;
use ljprof_core::format::CaptureReader;
use ljprof_core::source::{ReadError, Source};

use crate::input::is_capture;
use crate::text::{plain, plain_path};

/// More captures than this are too many to paste.
const MOST_NAMED: usize = 3;

/// What is wrong with a capture, if anything. Unless `thorough`, the first sample or allocation
/// settles it, so that a large file does not hold up the end of the run.
pub fn find_flaw(path: &Path, thorough: bool) -> Option<String> {
    // Opening a pipe would block, and a device keeps nothing to judge.
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return thorough.then(|| "it is not a regular file, and cannot be checked".into());
    }
    let judge_file = || judge(CaptureReader::new(BufReader::new(File::open(path)?))?, thorough);
    judge_file().unwrap_or_else(|error| Some(error.to_string()))
}

fn judge(mut source: impl Source, thorough: bool) -> Result<Option<String>, ReadError> {
    let (mut has_data, mut complete, mut dropped) = (false, false, 0u64);
    let (mut events, mut silent_thread) = (Vec::new(), None);
    loop {
        source.read(&mut events)?;
        if events.is_empty() {
            break;
        }
        for event in events.drain(..) {
            complete = event == Event::Complete;
            match event {
                Event::Sample { .. }
                | Event::Alloc { .. }
                | Event::Realloc { .. }
                | Event::BudgetedBlock { .. }
                | Event::Carried { .. } => has_data = true,
                Event::Unsampled { thread, name, .. } => silent_thread = Some((thread, name)),
                Event::Dropped { samples, memory_events } => {
                    dropped = dropped.saturating_add(samples).saturating_add(memory_events);
                }
                _ => {}
            }
        }
        if has_data && !thorough {
            return Ok(None);
        }
    }
    Ok(if dropped > 0 {
        Some(format!("{dropped} of its events were dropped"))
    } else if let Some((thread, name)) = silent_thread {
        Some(format!("thread {thread} ({}) ran Lua and got no samples", plain(&name)))
    } else if !complete {
        Some("it is incomplete: its process was killed, or is still running".into())
    } else if !has_data {
        Some("it holds no sample and no allocation".into())
    } else {
        None
    })
}

/// The shell words that name these captures, and no others.
pub fn as_arguments(paths: &[PathBuf]) -> String {
    if paths.len() > MOST_NAMED
        && let Some(folder) = folder_of_only(paths)
    {
        return as_typed(folder);
    }
    paths.iter().map(|path| as_typed(path)).collect::<Vec<_>>().join(" ")
}

/// A report of a folder would merge in the captures of earlier runs too.
fn folder_of_only(paths: &[PathBuf]) -> Option<&Path> {
    let (folder, ours) = (paths.first()?.parent()?, BTreeSet::from_iter(paths));
    let mut files = folder.read_dir().ok()?.flatten().map(|entry| entry.path());
    let is_only = paths.iter().all(|path| path.parent() == Some(folder))
        && !files.any(|path| !ours.contains(&path) && path.is_file() && is_capture(&path));
    is_only.then_some(folder)
}

/// The path as one would type it in a shell here.
pub fn as_typed(path: &Path) -> String {
    let here = std::env::current_dir().ok();
    let short = here.and_then(|here| path.strip_prefix(here).ok());
    let short = short.filter(|short| !short.as_os_str().as_encoded_bytes().starts_with(b"-"));
    let short = short.map(|short| if short == Path::new("") { Path::new(".") } else { short });
    let text = plain_path(short.unwrap_or(path));
    shlex::try_quote(&text).map_or_else(|_| text.clone(), String::from)
}

#[cfg(test)]
mod tests {
    use ljprof_core::event::{Meta, StackId, VmState};

    use super::*;

    const SAMPLE: Event = Event::Sample {
        thread: 1,
        vm: None,
        state: VmState::Host,
        stack: StackId::EMPTY,
        nanos: 1,
    };

    struct Replay(Meta, std::vec::IntoIter<Event>);

    impl Source for Replay {
        fn meta(&self) -> &Meta {
            &self.0
        }

        fn read(&mut self, events: &mut Vec<Event>) -> Result<(), ReadError> {
            events.extend(self.1.next());
            Ok(())
        }
    }

    fn flaw(events: Vec<Event>) -> String {
        judge(Replay(Meta::default(), events.into_iter()), true).unwrap().unwrap_or_default()
    }

    #[test]
    fn each_flaw_is_named() {
        assert_eq!(flaw(vec![SAMPLE, Event::Complete]), "");
        assert!(flaw(vec![Event::Complete]).contains("no sample"));
        assert!(flaw(vec![SAMPLE, Event::Complete, SAMPLE]).contains("incomplete"));
        let dropped = Event::Dropped { samples: 2, memory_events: 3 };
        assert_eq!(flaw(vec![SAMPLE, dropped, Event::Complete]), "5 of its events were dropped");
    }

    #[test]
    fn a_folder_stands_for_many_captures_if_it_has_no_others() {
        let folder = tempfile::tempdir().unwrap();
        let paths = ["1", "2", "3", "4", "5"].map(|it| folder.path().join(format!("{it}.ljprof")));
        paths.iter().for_each(|path| std::fs::write(path, "").unwrap());
        std::fs::write(folder.path().join("app.lua"), "return 1").unwrap();
        assert_eq!(as_arguments(&paths), as_typed(folder.path()));
        assert_eq!(as_arguments(&paths[1..]).matches(".ljprof").count(), 4);
        assert_eq!(as_typed(&std::env::current_dir().unwrap()), ".");
    }

    #[test]
    fn paths_are_safe_to_paste() {
        assert_eq!(as_typed("/a b/c".as_ref()), "'/a b/c'");
        assert!(!as_typed("/a\x1bc".as_ref()).contains(char::is_control));
        assert_eq!(as_typed(&std::env::current_dir().unwrap().join("x.ljprof")), "x.ljprof");
    }
}
