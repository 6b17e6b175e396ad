//! Tells whether the host is in a signal handler, by unwinding its stack.

use ljprof_core::luajit::Memory;
use ljprof_core::luajit::walk::Step;

use crate::registry::objects::OBJECTS;
use crate::registry::threads::Thread;
use crate::sys::arch::{self, UnwindCache};
use crate::sys::pages::OnePage;

/// No handler calls so deep before it forks.
const FRAMES: usize = 256;

pub fn is_in_signal_handler(thread: &Thread) -> bool {
    // Our own code never forks, so a handler has interrupted it, perhaps within our allocator.
    if !thread.is_in_host() {
        return true;
    }
    let mut registers = arch::registers();
    let search = || {
        let (table, memory) = (OBJECTS.get()?.table()?, OnePage::default());
        let mut cache = UnwindCache::new_in();
        for _ in 0..FRAMES {
            let Step::Caller(caller) = table.step(registers, registers.pc - 1, &mut cache, &memory)
            else {
                break;
            };
            registers = caller;
            if memory.array(caller.pc) == Some(arch::SIGNAL_RETURN) {
                return Some(());
            }
        }
        None
    };
    thread.run(search).flatten().is_some()
}
