//! A capture file, seen through the `ljprof` command or event by event.

use std::fs::File;
use std::io::BufReader;
use std::path::PathBuf;

use ljprof_core::event::Event;
use ljprof_core::format::CaptureReader;
use ljprof_core::source::Source;

use super::process::Sandbox;
use super::{Folded, Outcome, product};

pub struct Capture {
    pub path: PathBuf,
    _sandbox: Sandbox,
}

impl Capture {
    pub(super) fn new(path: PathBuf, sandbox: Sandbox) -> Self {
        Self { path, _sandbox: sandbox }
    }

    /// Runs `ljprof ARGUMENTS FILE`, which must succeed.
    #[track_caller]
    pub fn ljprof(&self, arguments: &[&str]) -> Outcome {
        product::ljprof(arguments).arg(&self.path).run()
    }

    pub fn json_report(&self) -> serde_json::Value {
        self.json_with(&[])
    }

    pub fn json_with(&self, flags: &[&str]) -> serde_json::Value {
        serde_json::from_str(&self.ljprof(&[&["report", "--json"], flags].concat()).stdout).unwrap()
    }

    /// Whole stacks, native frames included, with the lines that define their functions.
    pub fn folded(&self, metric: &str) -> Folded {
        self.folded_with(&["--metric", metric])
    }

    /// Stacks without native frames, with the lines that were running.
    pub fn lua_lines(&self, metric: &str) -> Folded {
        self.folded_with(&["--metric", metric, "--frames", "lua", "--by", "line"])
    }

    pub fn folded_with(&self, flags: &[&str]) -> Folded {
        Folded::parse(&self.ljprof(&[&["export", "--format", "folded"], flags].concat()).stdout)
    }

    pub fn events(&self) -> Vec<Event> {
        let mut reader =
            CaptureReader::new(BufReader::new(File::open(&self.path).unwrap())).unwrap();
        let mut events = Vec::new();
        loop {
            let before = events.len();
            reader.read(&mut events).unwrap();
            if events.len() == before {
                return events;
            }
        }
    }

    pub fn count(&self, is_wanted: impl Fn(&Event) -> bool) -> usize {
        self.events().into_iter().filter(is_wanted).count()
    }

    pub fn samples(&self) -> usize {
        self.count(|event| matches!(event, Event::Sample { .. }))
    }

    pub fn allocations(&self) -> usize {
        self.count(|event| matches!(event, Event::Alloc { .. }))
    }

    /// Fails if the file ends early, or if any event was dropped.
    #[track_caller]
    pub fn assert_complete(&self) {
        let events = self.events();
        assert_eq!(events.last(), Some(&Event::Complete));
        for event in events {
            if let Event::Dropped { samples, memory_events } = event {
                assert_eq!((samples, memory_events), (0, 0), "dropped samples and memory events");
            }
        }
    }
}
