//! Keeps the labels that a program gives. Those of a task's first coroutine are the task's, so they
//! also cover its C code and its later phases, and end with it.

use std::sync::atomic::Ordering::Relaxed;

use ljprof_core::luajit::layout::kind;

use crate::registry::context::Exclusive;
use crate::registry::coroutines;
use crate::registry::tasks::{Task, Tasks};
use crate::registry::vms::{Code, Vm};
use crate::sys::pages::Trusted;

/// A copy, in the draft's room.
fn of(code: &mut Code, coroutine: u64, task: Option<&Task>) -> Vec<u8> {
    let mut packed = std::mem::take(&mut code.coroutines.draft);
    packed.clear();
    match code.coroutines.get(coroutine, task) {
        Some(own) => packed.extend(&own.packed),
        None => _ = task.inspect(|task| task.append_own(&mut packed)),
    }
    packed
}

/// Has `change` edit the running coroutine's labels, packed. If it gives `None`, they stay.
///
/// # Safety
/// The VM must be calling us, on this thread.
pub unsafe fn change<T>(
    (vm, tasks): (&Vm, &Tasks),
    exclusive: &Exclusive,
    change: impl FnOnce(&mut Vec<u8>) -> Option<T>,
) -> Option<Option<T>> {
    coroutines::expect_labels();
    // SAFETY: it reads only the VM's state, and the running coroutine's.
    let memory = unsafe { Trusted::new() };
    let (heap, task) = (vm.heap(&memory), tasks.current());
    let coroutine = heap.running_coroutine(vm.global)?;
    let is_first =
        |task: &&Task| task.root.load(Relaxed) == coroutine || !heap.is_resumed(coroutine);
    let ends_with_work = |task: &&Task| task.serial() != 0 || task.is_single_use.load(Relaxed);
    vm.change_code(exclusive, |code| {
        let mut new = of(code, coroutine, task);
        let result = change(&mut new)?;
        match task.filter(is_first).filter(ends_with_work) {
            Some(task) => {
                code.coroutines.remove(coroutine);
                tasks.set_own(task, &new);
            }
            None => set(vm, code, coroutine, &new, task),
        }
        code.coroutines.draft = new;
        Some(result)
    })
}

/// For a coroutine that is about to start, at an address that another may have had.
pub fn inherit((vm, tasks): (&Vm, &Tasks), exclusive: &Exclusive, parent: Option<u64>, child: u64) {
    vm.change_code(exclusive, |code| {
        let task = tasks.current();
        let packed = parent.map(|parent| of(code, parent, task));
        match packed.as_ref().filter(|packed| !packed.is_empty()) {
            Some(packed) => set(vm, code, child, packed, task),
            None => code.coroutines.remove(child),
        }
        packed.into_iter().for_each(|room| code.coroutines.draft = room);
    });
}

fn set(vm: &Vm, code: &mut Code, coroutine: u64, packed: &[u8], task: Option<&Task>) {
    code.coroutines.set(coroutine, packed, task);
    if code.coroutines.is_worth_pruning() {
        code.pages.forget();
        let heap = vm.heap(&code.pages);
        code.coroutines
            .prune(|it| heap.is(it, kind::THREAD) && heap.global_of(it) == Some(vm.global));
    }
}
