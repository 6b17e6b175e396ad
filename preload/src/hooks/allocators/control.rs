//! Makes the patches and takes them back. Runs on the pipeline's thread.

use std::sync::Arc;

use ljprof_core::event::Event;
use once_cell::race::OnceBox;

use super::patches::{self, Group};
use crate::pipeline::NativeControl;
use crate::registry::objects::Loaded;
use crate::sources::native_heap;
use crate::sys::{background, log};

/// Both describe the address space, and so hold in a forked child.
static FIRST_OBJECTS: OnceBox<Vec<Arc<Loaded>>> = OnceBox::new();
static GROUPS: OnceBox<Vec<Group>> = OnceBox::new();

/// On a host's thread. One of ours must not take the loader's lock: the host might fork meanwhile.
pub fn note_objects(objects: &[Arc<Loaded>]) {
    FIRST_OBJECTS.get_or_init(|| Box::new(objects.into()));
}

pub struct Allocators;

impl NativeControl for Allocators {
    fn watch(&self) -> Vec<Event> {
        let prepare = || {
            let objects = FIRST_OBJECTS.get().ok_or(())?;
            background::isolated(|| Box::new(patches::prepare(objects))).ok_or(())
        };
        let Ok(groups) = GROUPS.get_or_try_init(prepare) else {
            return vec![gap(
                "calls of malloc are not recorded: no thread can be started to find it",
            )];
        };
        groups.iter().flat_map(watch).collect()
    }

    fn unwatch(&self) {
        if let Some(groups) = GROUPS.get() {
            groups.iter().for_each(unwatch);
            native_heap::forget_blocks();
        }
    }
}

fn watch(group: &Group) -> Vec<Event> {
    let patches = group.patches.as_ref().map_err(String::clone);
    if let Err(why) =
        patches.and_then(|patches| patches.iter().try_for_each(|patch| patch.set(true)))
    {
        unwatch(group);
        return vec![gap(&format!("{} are not recorded: {why}", group.gives))];
    }
    let gaps = group
        .left_out
        .iter()
        .map(|name| gap(&format!("calls of {name} may be missing: it cannot be patched")));
    [Event::HeapWatched(group.heap)].into_iter().chain(gaps).collect()
}

fn unwatch(group: &Group) {
    group.patches.iter().flatten().rev().for_each(|patch| _ = patch.set(false));
}

fn gap(sentence: &str) -> Event {
    log::warn!("{sentence}");
    Event::Gap(sentence.as_bytes().into())
}
