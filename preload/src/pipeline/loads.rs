//! The working directories in which chunks with relative names were loaded.
//!
//! The table takes no lock and only grows, so it holds in a forked child as it is.

use std::os::unix::ffi::OsStrExt;

use ljprof_core::event::ChunkLoad;
use once_cell::race::OnceBox;

use super::recording::Recording;
use crate::sys::process;

static LOADS: [OnceBox<ChunkLoad>; 4096] = [const { OnceBox::new() }; _];

/// Runs on the thread that loads. Once the table is full, it does nothing.
pub fn note_load(load: &ChunkLoad) {
    LOADS.iter().find(|slot| slot.get_or_init(|| Box::new(load.clone())) == load);
}

/// How far the pipeline has read the table.
#[derive(Default)]
pub struct Loads {
    seen: usize,
    /// None is told until one is outside the first directory, which each file names anyway.
    told: usize,
}

impl Loads {
    pub fn drain(&mut self, recordings: &mut [Recording]) {
        while let Some(load) = LOADS.get(self.seen).and_then(OnceBox::get) {
            self.seen += 1;
            let first = process::first_directory().as_os_str().as_bytes();
            if self.told > 0 || *load.directory != *first {
                recordings.iter_mut().for_each(|it| tell(&LOADS[self.told..self.seen], it));
                self.told = self.seen;
            }
        }
    }

    pub fn introduce(&self, recording: &mut Recording) {
        tell(&LOADS[..self.told], recording);
    }
}

fn tell(loads: &[OnceBox<ChunkLoad>], Recording { subscriber, output, .. }: &mut Recording) {
    loads.iter().filter_map(OnceBox::get).for_each(|load| subscriber.chunk_loaded(output, load));
}
