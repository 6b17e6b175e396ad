//! Whether a signal has asked the command to finish.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};

const GLANCE: Duration = Duration::from_millis(200);

#[derive(Clone, Default)]
pub struct Ending(Arc<AtomicBool>);

impl Ending {
    /// A second signal ends the command at once.
    pub fn catch_signals(&self) -> std::io::Result<()> {
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register_conditional_default(signal, self.0.clone())?;
            signal_hook::flag::register(signal, self.0.clone())?;
        }
        Ok(())
    }

    pub fn is_asked(&self) -> bool {
        self.0.load(Relaxed)
    }

    pub fn sleep(&self, time: Duration) {
        let began = Instant::now();
        while let Some(left) = time.checked_sub(began.elapsed()).filter(|_| !self.is_asked()) {
            std::thread::sleep(left.min(GLANCE));
        }
    }
}
