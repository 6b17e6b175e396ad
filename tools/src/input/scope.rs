//! Chooses among a history's files by their two ends, without reading what lies between.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use ljprof_core::event::Meta;
use ljprof_core::format::Ending;

use crate::errors::WrongUsage;
use crate::text::{clock_range, clock_time, plain};

/// How far the clock of a file that is not complete can have stepped back.
const STEP_BACK_NANOS: u64 = ljprof_core::budget::LONGEST_LAG_NANOS;
const MOST_LISTED: usize = 16;

/// Times are in nanoseconds since 1970.
#[derive(Clone, Default)]
pub struct Scope {
    pub since: Option<u64>,
    pub until: Option<u64>,
    pub hosts: Vec<String>,
    pub recursive: bool,
}

/// What a scope has been offered, to explain why it has taken nothing.
#[derive(Default)]
pub(super) struct Offered {
    hosts: BTreeSet<String>,
    latest_end: Option<u64>,
    earliest_start: Option<u64>,
}

impl Scope {
    pub fn has_times(&self) -> bool {
        self.since.or(self.until).is_some()
    }

    pub(super) fn flags(&self) -> impl Iterator<Item = String> {
        let times = [("since", self.since), ("until", self.until)].into_iter();
        let times = times
            .filter_map(|(flag, at)| Some(format!("--{flag} {}", clock_time(at?, "%FT%T%:z"))));
        times.chain(self.hosts.iter().map(|host| format!("--host {}", plain(host.as_bytes()))))
    }

    pub(super) fn check_order(&self) -> Result<()> {
        if let Some((since, until)) = self.since.zip(self.until).filter(|it| it.0 >= it.1) {
            let [since, until] = [since, until].map(|it| clock_time(it, "%F %T %Z"));
            bail!(WrongUsage::new(format!(
                "--until, {until}, must be later than --since, {since}"
            )));
        }
        Ok(())
    }

    pub fn has(&self, meta: &Meta, path: &Path, length: u64) -> bool {
        self.admits(meta, Some((path, length)), &mut Offered::default())
    }

    /// `file` is a regular file and its length. A pipe has to be read to its end.
    pub(super) fn admits(
        &self,
        meta: &Meta,
        file: Option<(&Path, u64)>,
        offered: &mut Offered,
    ) -> bool {
        if !self.hosts.is_empty() {
            let name = plain(&meta.host_name);
            let is_wanted = self.hosts.iter().any(|wanted| names(wanted, &name));
            offered.hosts.insert(name);
            if !is_wanted {
                return false;
            }
        }
        let start = meta.started_unix_nanos;
        if self.until.is_some_and(|until| start >= until) {
            offered.earliest_start = Some(offered.earliest_start.map_or(start, |it| it.min(start)));
            return false;
        }
        let Some(since) = self.since.filter(|&since| start < since) else { return true };
        let length = if meta.snapshot.is_some() { Some(0) } else { file.and_then(longest_nanos) };
        let end = length.map(|nanos| start.saturating_add(nanos)).filter(|&end| end < since);
        offered.latest_end = offered.latest_end.max(end);
        end.is_none()
    }

    pub(super) fn check_hosts(&self, offered: &Offered) -> Result<()> {
        for wanted in &self.hosts {
            let known: Vec<_> =
                offered.hosts.iter().take(MOST_LISTED).map(String::as_str).collect();
            ensure!(
                offered.hosts.iter().any(|name| names(wanted, name)),
                "no file is of the host {}; there are {}{}",
                plain(wanted.as_bytes()),
                known.join(", "),
                if offered.hosts.len() > MOST_LISTED { " and more" } else { "" }
            );
        }
        Ok(())
    }

    pub(super) fn nothing_covers(
        &self,
        latest_end: Option<u64>,
        earliest_start: Option<u64>,
    ) -> anyhow::Error {
        let time = |nanos| clock_time(nanos, "%F %T %Z");
        let range = match (self.since, self.until) {
            (Some(since), Some(until)) => format!("from {}", clock_range(since, until)),
            (Some(since), None) => format!("since {}", time(since)),
            (_, until) => format!("until {}", time(until.unwrap_or(0))),
        };
        let before = latest_end.map(|end| format!("; the last one before ends at {}", time(end)));
        let after =
            earliest_start.map(|start| format!("; the first one after starts at {}", time(start)));
        anyhow::anyhow!(
            "no capture covers the time {range}{}{}",
            before.unwrap_or_default(),
            after.unwrap_or_default()
        )
    }

    pub(super) fn took_nothing(&self, offered: &Offered) -> anyhow::Error {
        self.nothing_covers(offered.latest_end, offered.earliest_start)
    }
}

/// `db1` also names `db1.example.org`.
fn names(wanted: &str, host: &str) -> bool {
    let short = host.split('.').next().unwrap_or(host);
    [host, short].iter().any(|name| name.eq_ignore_ascii_case(wanted.trim()))
}

/// `None` for a gzipped file, among others.
fn longest_nanos((path, length): (&Path, u64)) -> Option<u64> {
    let file = File::open(path).ok().filter(|file| !super::origin::is_gzip(file))?;
    let Ending { nanos, is_complete } = Ending::of(&file, length)?;
    Some(nanos.saturating_add(if is_complete { 0 } else { STEP_BACK_NANOS }))
}
