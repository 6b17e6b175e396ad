//! Follows the JIT compiler: the lines of each trace, and why it gives one up. Runs on the thread
//! of its VM.

use ljprof_core::luajit::trace::watch::{Moment, TraceRecorder};

use crate::pipeline::{Aborted, News, PIPELINE};
use crate::registry::context::Exclusive;
use crate::registry::lua_api::State;
use crate::registry::vms::{Code, Vm};
use crate::sys::pages::FewPages;

/// `after` is `None` for a step that has failed.
pub fn follow(
    vm: &Vm,
    state: State,
    before: Moment,
    after: Option<Moment>,
    exclusive: &Exclusive,
) -> Option<()> {
    let compiler = vm.build.compiler.as_ref()?;
    let abort = vm.change_code(exclusive, |Code { definitions, traces, watcher, pages }| {
        let recorder = TraceRecorder {
            heap: vm.heap::<FewPages>(pages),
            compiler,
            global: vm.global,
            thread: state.address(),
        };
        if before.is_between_traces() {
            pages.forget();
        }
        match after {
            Some(after) => watcher.step(&recorder, (before, after), definitions, traces),
            None => return watcher.fail(&recorder, before, definitions),
        }
        None
    })??;
    let builtin = abort.builtin.and_then(|number| vm.build.builtins.get(&number).cloned());
    PIPELINE.get()?.post(News::TraceAborted(vm.id, Box::new(Aborted { abort, builtin })));
    Some(())
}
