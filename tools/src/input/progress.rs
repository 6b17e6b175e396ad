//! A progress bar on stderr, when that is a terminal and the read is long.

use std::io::{self, Read};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// A shorter read would only make the bar flash.
const PATIENCE: Duration = Duration::from_millis(500);

/// The bar is wiped when the last clone is dropped.
#[derive(Clone)]
pub struct Progress {
    bar: ProgressBar,
    started: Instant,
}

impl Progress {
    /// The length of a pipe is `None`.
    pub fn new(bytes: Option<u64>) -> Self {
        let template = match bytes {
            Some(_) => "Reading {wide_bar} {bytes} of {total_bytes}, {eta} left",
            None => "Reading {spinner} {bytes}",
        };
        let style = ProgressStyle::with_template(template).expect("the templates are valid");
        let bar = ProgressBar::with_draw_target(bytes, ProgressDrawTarget::hidden());
        Self { bar: bar.with_style(style), started: Instant::now() }
    }

    fn advance(&self, bytes: usize) {
        if self.bar.is_hidden() && self.started.elapsed() > PATIENCE {
            // This one stays hidden when stderr is no terminal.
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.inc(bytes as u64);
    }
}

/// Counts what is read of one file, once it has a bar: a pipe is opened before there is one.
#[derive(Clone, Default)]
pub struct Meter(Arc<OnceLock<Progress>>);

impl Meter {
    pub fn connect(&self, progress: &Progress) {
        self.0.get_or_init(|| progress.clone());
    }

    pub fn wrap<R: Read>(&self, input: R) -> Metered<R> {
        Metered { input, meter: self.clone() }
    }
}

pub struct Metered<R> {
    input: R,
    meter: Meter,
}

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.input.read(buffer)?;
        if let Some(progress) = self.meter.0.get() {
            progress.advance(bytes);
        }
        Ok(bytes)
    }
}
