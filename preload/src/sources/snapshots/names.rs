//! Finds the names of the functions that were loaded before we came, in a frozen copy of the process.

use std::sync::{Arc, OnceLock};

use ljprof_core::luajit::census::{Census, Place};
use ljprof_core::luajit::definitions::Definitions;
use ljprof_core::luajit::layout::Objects;

use super::freezing::{ATTEMPTS, Frozen};
use crate::registry::epochs;
use crate::sys::frozen_copy::{FrozenCopy, SharedWords};
use crate::sys::{background, log};

/// Pages that are never touched cost nothing.
const MOST_WORDS: usize = 8 << 20;

pub struct Unnamed {
    pub global: u64,
    pub objects: Objects,
    pub names: Arc<OnceLock<Definitions>>,
}

/// It does not wait. `ljprof attach` waits for the end of the thread, by its name.
pub fn find_names(mut vms: Vec<Unnamed>) {
    if vms.is_empty() {
        return;
    }
    let _ = background::spawn("ljprof-names", move || {
        let _meter = background::CpuMeter::default();
        // A VM that has closed has let go of its table.
        let is_over = |_| {
            vms.retain(|vm| vm.names.get().is_none() && Arc::strong_count(&vm.names) > 1);
            vms.is_empty() || attempt(&vms).is_none()
        };
        if !(0..ATTEMPTS).any(is_over) {
            log::debug!("functions that were loaded earlier are named only by their callers");
        }
    });
}

fn attempt(vms: &[Unnamed]) -> Option<()> {
    let mut shared = SharedWords::new(MOST_WORDS)?;
    // For each VM that adds up: its index, its count of words, and those.
    let copy = FrozenCopy::start(None, |_| {
        let (image, mut words) = (Frozen::new(), Vec::new());
        for (index, vm) in (1..).zip(vms) {
            let census = Place::of_global(&image, vm.global, vm.objects)
                .and_then(|it| Census::take(&image, it));
            if let Some(own) =
                census.filter(|it| it.error() == 0).map(|it| it.definitions(&image).to_words())
            {
                words.extend([index, own.len() as u64].into_iter().chain(own));
            }
        }
        shared.words().iter_mut().zip(words).for_each(|(place, word)| *place = word);
        0
    });
    copy.ok()?.wait()?;
    let mut words = &*shared.words();
    while let Some(&[index @ (1..), count]) = words.split_off(..2) {
        let _ = vms
            .get(index as usize - 1)?
            .names
            .set(Definitions::from_words(words.split_off(..count as usize)?));
    }
    epochs::invalidate_all();
    Some(())
}
