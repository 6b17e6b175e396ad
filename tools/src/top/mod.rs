//! `ljprof top`: what a process is doing now. Its recording ends when the command does.

mod feed;
mod picture;
mod screen;

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ljprof_core::event::Text;
use ljprof_core::source::ReadError;

use self::feed::Feed;
use self::picture::{Choice, METRICS, Picture};
use self::screen::Screen;
use crate::control::process::{self, Process};
use crate::control::{Targets, say};
use crate::text::plain_path;
use crate::variables::Assignment;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub struct Top {
    pub targets: Targets,
    pub variables: Vec<Assignment>,
    pub group_by: Option<Text>,
    pub interval: Duration,
    pub window: Duration,
    pub count: Option<u64>,
    /// In each table that is printed.
    pub rows: usize,
}

impl Top {
    pub fn run(self) -> Result<ExitCode> {
        let interrupted = Arc::new(AtomicBool::new(false));
        // Not SIGHUP: a read of a terminal that has gone would never return.
        for signal in [libc::SIGINT, libc::SIGTERM] {
            signal_hook::flag::register_conditional_default(signal, interrupted.clone())?;
            signal_hook::flag::register(signal, interrupted.clone())?;
        }
        let mut feeds = Vec::new();
        let code = self
            .targets
            .each(|pid| Feed::start(pid, &self.variables).map(|feed| feeds.push(feed)))?;
        let shown = if feeds.is_empty() { Ok(()) } else { self.show(&mut feeds, &interrupted) };
        feeds.iter().for_each(|feed| feed.stream.stop());
        for feed in feeds {
            match (feed.stream.path.clone(), feed.finish()) {
                (Some(path), Err(ReadError::Io(error))) => {
                    return Err(error).context(plain_path(&path));
                }
                (Some(path), _) => say(format_args!("wrote {}", plain_path(&path))),
                (None, _) => {}
            }
        }
        shown.map(|()| code)
    }

    fn show(&self, feeds: &mut Vec<Feed>, interrupted: &AtomicBool) -> Result<()> {
        let choice = Choice { metric: 0, key: self.group_by.clone(), is_by_total: false };
        let mut screen =
            io::stdout().is_terminal().then(|| Screen::new(choice.clone())).transpose()?;
        let (mut picture, mut known) =
            (Picture::of(feeds), BTreeSet::from_iter(feeds.iter().map(|it| it.stream.pid)));
        let mut shown = 0;
        while self.count != Some(shown) {
            screen.iter_mut().try_for_each(|it| it.draw(&picture))?;
            let began = Instant::now();
            // A process sends its events about once a second.
            let is_empty = |feeds: &[Feed]| {
                feeds.iter().all(|it| it.seconds() == 0.0) && began.elapsed() < 3 * self.interval
            };
            while (began.elapsed() < self.interval || is_empty(feeds))
                && !feeds.iter().all(|it| it.has_ended)
            {
                let goes_on = match &mut screen {
                    Some(screen) => screen.listen(&picture, POLL_INTERVAL)?,
                    None => {
                        std::thread::sleep(POLL_INTERVAL);
                        true
                    }
                };
                if !goes_on || interrupted.load(SeqCst) {
                    return Ok(());
                }
                feeds.iter_mut().for_each(|feed| feed.catch_up(self.window));
            }
            if screen.as_ref().is_none_or(|it| !it.is_paused) {
                (picture, shown) = (Picture::of(feeds), shown + 1);
            }
            if screen.is_none() {
                self.print(&picture, &choice)?;
            }
            if feeds.iter().all(|it| it.has_ended) {
                break;
            }
            self.follow_children(feeds, &mut known);
        }
        Ok(())
    }

    /// Workers come and go.
    fn follow_children(&self, feeds: &mut Vec<Feed>, known: &mut BTreeSet<u32>) {
        feeds.retain(|feed| !feed.has_ended);
        let family = self
            .targets
            .children
            .then(|| process::descendants(self.targets.pid))
            .into_iter()
            .flatten();
        let new = family.filter(|&pid| {
            Process::find(pid).is_ok_and(|it| it.has_our_threads()) && known.insert(pid)
        });
        feeds.extend(new.filter_map(|pid| Feed::start(pid, &self.variables).ok()));
    }

    fn print(&self, picture: &Picture, choice: &Choice) -> io::Result<()> {
        let mut out = io::stdout().lock();
        writeln!(out, "{}\n{}", picture.title, picture.summary())?;
        for metric in (0..METRICS.len()).filter(|&it| picture.has(it)) {
            let table = picture.table(&Choice { metric, ..choice.clone() });
            if !table.rows.is_empty() {
                writeln!(out, "\n{}", table.title)?;
                for [own, share, total, text] in [table.headings.map(String::from)]
                    .iter()
                    .chain(table.rows.iter().take(self.rows))
                {
                    writeln!(out, "{own:>14}  {share:>6}  {total:>6}  {text}")?;
                }
            }
        }
        writeln!(out)
    }
}
