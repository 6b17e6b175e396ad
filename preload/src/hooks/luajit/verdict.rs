//! Tells the log and the `ljprof` command what has become of a LuaJIT.

use std::path::Path;

use ljprof_core::luajit::layout::Layout;
use ljprof_core::notes::{Fact, IS_IN_OTHER_NAMESPACE};

use crate::registry::objects::Loaded;
use crate::registry::runtimes::BuildInfo;
use crate::sys::{log, manifest};

static REFUSAL: once_cell::race::OnceBox<String> = once_cell::race::OnceBox::new();

/// Why the first LuaJIT to be declined was.
pub fn refusal() -> Option<String> {
    REFUSAL.get().cloned()
}

pub fn note(object: &Loaded, fact: Fact) {
    manifest::note([(&*object.file.path, fact)]);
}

pub fn decline(object: &Loaded, reason: String) {
    decline_file(&object.file.path, reason);
}

pub fn decline_other_namespace(file: &Path) {
    manifest::note([(file, Fact::Found { table: ".dynsym".into() })]);
    decline_file(file, IS_IN_OTHER_NAMESPACE.into());
}

fn decline_file(file: &Path, reason: String) {
    log::warn!("cannot profile the LuaJIT in {}: {reason}", file.display());
    let _ = REFUSAL.set(Box::new(format!("its LuaJIT cannot be profiled: {reason}")));
    manifest::note([(file, Fact::Declined { reason })]);
}

pub fn accept(object: &Loaded, build: &BuildInfo) {
    let Layout { objects, strings, global, .. } = &build.layout;
    let (gc64, jit, lines_in_traces) =
        (objects.gc64, global.traces.is_some(), build.compiler.is_some());
    let [gc64_word, jit_word, lines_word] =
        [gc64, jit, lines_in_traces].map(|it| if it { "yes" } else { "no" });
    log::debug!(
        "stacks check out in {}; GC64: {gc64_word}; JIT: {jit_word}; lines in traces: {lines_word}",
        build.version.escape_ascii(),
    );
    log::debug!(
        "layout: vmstate {}, cur_L {}, jit_base {}, string header {}, C state {}",
        global.vmstate,
        global.current_thread,
        global.jit_base,
        strings.header,
        global.c_state,
    );
    let version = String::from_utf8_lossy(&build.version).into();
    note(object, Fact::Checked { version, gc64, jit, lines_in_traces });
}
