//! Tells whether the host is in a signal handler, by unwinding its stack.

use ljprof_core::luajit::Memory;
use ljprof_core::luajit::walk::{NativeFrame, Step};

use crate::registry::objects::{OBJECTS, Unwinder};
use crate::registry::threads::Thread;
use crate::sys::arch;
use crate::sys::pages::OnePage;

/// No handler calls so deep before it forks.
const FRAMES: usize = 256;

pub fn is_in_signal_handler(thread: &Thread) -> bool {
    // Our own code never forks, so a handler has interrupted it, perhaps within our allocator.
    if !thread.is_in_host() {
        return true;
    }
    let mut frame = NativeFrame::new(arch::registers(), true);
    let search = || {
        let (table, memory) = (OBJECTS.get()?.table()?, OnePage::default());
        let mut unwinder = Unwinder::new();
        for _ in 0..FRAMES {
            let (Step::Caller | Step::CallerOfThrow) = unwinder.step(&table, &memory, &mut frame)
            else {
                break;
            };
            if memory.array(frame.registers.pc) == Some(arch::SIGNAL_RETURN) {
                return Some(());
            }
        }
        None
    };
    thread.run(search).flatten().is_some()
}
