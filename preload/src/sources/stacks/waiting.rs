//! Sends the stack of something that does not run.

use ljprof_core::event::VmId;
use ljprof_core::luajit::Memory;
use ljprof_core::luajit::walk::{self, Frames, NativeFrame, Start};

use super::sender::StackSender;
use super::view::View;
use crate::registry::tasks::{Place, Suspension, Tasks};

impl StackSender {
    /// With its labels. It sends nothing for a stack that has no Lua, as an idle fiber's of a pool.
    pub fn send_suspended(
        &mut self,
        view: &View,
        frames: &mut Frames,
        tasks: &Tasks,
        suspension: &Suspension,
    ) -> Option<VmId> {
        let task = suspension.task()?;
        let outcome = match suspension.place() {
            Place::Coroutine(coroutine) => walk::walk_yielded(view, coroutine, frames),
            Place::Stack { registers, mark } => {
                (view.u64(mark)? == std::ptr::from_ref(task) as u64).then_some(())?;
                walk::walk(view, Start::Waiting(NativeFrame::new(registers, true)), true, frames)
            }
        };
        let vm = view.vm_at(outcome.vm?)?.id;
        self.send(view, frames);
        self.label(view, tasks, Some(task), outcome);
        Some(vm)
    }
}
