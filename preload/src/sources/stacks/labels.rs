//! Sends the labels of the events that follow, when they have changed. Signal-safe.

use ljprof_core::luajit::walk::Outcome;

use super::label_state::Key;
use super::sender::StackSender;
use super::view::View;
use crate::registry::coroutines::{self, OwnLabels};
use crate::registry::tasks::{Task, Tasks};

impl StackSender {
    /// For the stack of `task`, whose walk has had this outcome.
    pub fn label(&mut self, view: &View, tasks: &Tasks, task: Option<&Task>, outcome: Outcome) {
        let notes =
            outcome.vm.filter(|_| coroutines::are_labelled()).and_then(|vm| view.notes_of(vm));
        let own = notes.and_then(|notes| notes.coroutines.get(outcome.coroutine, task));
        let is_current = task.map(std::ptr::from_ref) == tasks.current().map(std::ptr::from_ref);
        // Two VMs' serials can be equal.
        let vm = own.and(outcome.vm).map_or(0, |vm| u64::from(vm) << 48);
        let key = self.key(tasks, own.map_or(0, |own| own.serial | vm));
        if !is_current || key != self.labels.sent {
            self.send_labels(tasks, task, own, if is_current { key } else { Key::default() });
        }
    }

    /// For what runs on the calling thread, in a sender that serves one VM.
    #[inline(always)]
    pub fn label_current(&mut self, tasks: &Tasks, own: Option<&OwnLabels>) {
        let key = self.key(tasks, own.map_or(0, |own| own.serial));
        if key != self.labels.sent {
            self.send_labels(tasks, tasks.current(), own, key);
        }
    }

    #[inline(always)]
    fn key(&self, tasks: &Tasks, own: u64) -> Key {
        let (stamp, generation) = (tasks.stamp(), self.records.generation());
        Key { tasks: std::ptr::from_ref(tasks).addr(), stamp, generation, own }
    }

    #[inline(never)]
    fn send_labels(
        &mut self,
        tasks: &Tasks,
        task: Option<&Task>,
        own: Option<&OwnLabels>,
        key: Key,
    ) {
        let packed = &mut self.labels.packed;
        packed.clear();
        tasks.append_automatic(task, packed);
        match own {
            Some(own) => packed.extend(&own.packed),
            None => _ = task.inspect(|task| task.append_own(packed)),
        }
        self.records.labels(packed);
        self.labels.sent = key;
    }
}
