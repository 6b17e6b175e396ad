//! One patched function of LuaJIT's.

use crate::hooks::state::{Listener, Origin};
use crate::registry::lua_api::State;
use crate::registry::runtimes::Runtime;
use crate::sys::patch::Patcher;

/// Every function that we hook takes a state and at most four more words, and gives one at most.
/// Only the low half of a result that is an `int` means anything.
type Original = unsafe extern "C-unwind" fn(State, usize, usize, usize, usize) -> usize;
pub type Replacement =
    unsafe extern "C-unwind" fn(State, usize, usize, usize, usize, &Hook) -> usize;

pub struct Hook {
    pub original: Original,
    pub runtime: &'static Runtime,
    pub listener: &'static dyn Listener,
    pub origin: Origin,
}

/// Has the function at `entry` call `replacement`, with the hook that `make` makes of the original.
pub fn redirect(
    patcher: &mut Patcher,
    entry: u64,
    replacement: Replacement,
    make: impl FnOnce(Original) -> Hook,
) -> Result<(), String> {
    let moved = patcher.move_entry(entry)?;
    // SAFETY: this code runs the function whole, which ignores the arguments that it lacks.
    let original = unsafe { std::mem::transmute::<u64, Original>(moved) };
    let hook: *const Hook = Box::leak(Box::new(make(original)));
    patcher.redirect(entry, replacement as usize as u64, hook as u64);
    Ok(())
}
