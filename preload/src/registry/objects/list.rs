//! Keeps up with the loader. Runs on the host's threads.

use std::sync::{Arc, Mutex, PoisonError};

use super::loaded::{self, Loaded};
use super::table::{Lease, Retired, SharedTable};
use crate::sys::current::Current;
use crate::sys::elf::identity::ObjectFile;

pub static OBJECTS: Current<Objects> = Current::none();

#[derive(Default)]
pub struct Objects {
    list: Mutex<List>,
    table: SharedTable,
}

#[derive(Default)]
struct List {
    /// How many objects the loader had added and removed when we last looked.
    counts: Option<(u64, u64)>,
    objects: Vec<Arc<Loaded>>,
    /// Every file that was ever loaded, since a sample can be read after its library has gone.
    files: Vec<&'static ObjectFile>,
    retired: Retired,
}

impl Objects {
    /// For a forked child. A list that some other thread was changing is left behind.
    pub fn inherit(parent: &Self) -> Self {
        let list = parent.list.try_lock().map(|mut list| std::mem::take(&mut *list));
        Self { list: list.unwrap_or_default().into(), table: parent.table.hand_over() }
    }

    /// If anything has changed, `hear` is given all the objects and the new ones, and says whether
    /// stacks are to be walked through them. Gives its answer.
    pub fn refresh(&self, hear: impl FnOnce(&[Arc<Loaded>], &[Arc<Loaded>]) -> bool) -> bool {
        let mut list = self.list.lock().unwrap_or_else(PoisonError::into_inner);
        let List { counts, objects, files, retired } = &mut *list;
        let now = loaded::counts();
        if counts.replace(now) == Some(now) {
            return false;
        }
        let listed = loaded::list(objects, files);
        let before = std::mem::replace(objects, listed);
        let is_new = |object: &&Arc<Loaded>| !before.iter().any(|known| Arc::ptr_eq(known, object));
        let new: Vec<_> = objects.iter().filter(is_new).cloned().collect();
        let is_walked = hear(objects, &new);
        if is_walked {
            self.table.publish(objects, retired);
        }
        is_walked
    }

    /// Signal-safe.
    pub fn table(&'static self) -> Option<Lease> {
        self.table.lease()
    }
}
