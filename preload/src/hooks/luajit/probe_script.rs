//! Starts the probe's script, and lends it what a host's own choice of libraries may lack.
//! Lua errors unwind through it.

use std::cell::Cell;
use std::ffi::{CStr, c_int};

use crate::registry::lua_api::{Activation, Api, CFunction, Libraries, State};

pub const CHUNK: &CStr = c"=ljprof";
const SCRIPT: &str = include_str!("probe.lua");

thread_local! {
    /// That of the script that this thread last ran.
    static API: Cell<Option<&'static Api>> = const { Cell::new(None) };
}

/// # Safety
/// The state must be a scratch VM's, within a protected call.
pub unsafe fn run(api: &'static Api, state: State, look: CFunction) {
    API.set(Some(api));
    // SAFETY: the caller vouches for the state, and a C function has room for these values.
    unsafe {
        if let Some(Libraries::All(open)) = api.libraries {
            open(state);
        }
        if (api.load_buffer)(state, SCRIPT.as_ptr(), SCRIPT.len(), CHUNK.as_ptr()) != 0 {
            return;
        }
        (api.push_closure)(state, look, 0);
        (api.push_closure)(state, call_from_c, 0);
        let (Some(Libraries::Some { openers, version, .. }), Some(stack)) =
            (&api.libraries, &api.stack)
        else {
            return (api.call)(state, 2, 0);
        };
        (api.push_closure)(state, line_at, 0);
        (stack.push_string)(state, version.as_ptr(), version.len());
        (stack.create_table)(state, 0, 0);
        for &(name, open) in openers {
            (stack.push_string)(state, name.as_ptr(), name.len());
            (api.push_closure)(state, open, 0);
            (api.call)(state, 0, 1);
            (stack.raw_set)(state, -3);
        }
        (api.call)(state, 5, 0);
    }
}

/// Calls its one argument.
unsafe extern "C-unwind" fn call_from_c(state: State) -> c_int {
    // SAFETY: the script passes a function.
    API.get().inspect(|api| unsafe { (api.call)(state, 0, 0) });
    0
}

/// The running line at a level of the stack, as the debug library counts them.
unsafe extern "C-unwind" fn line_at(state: State) -> c_int {
    let Some(Api { libraries: Some(Libraries::Some { debug, .. }), stack: Some(stack), .. }) =
        API.get()
    else {
        return 0;
    };
    let mut frame = Activation::default();
    // SAFETY: Lua is calling us with this state, and the frame outlives both calls.
    unsafe {
        let is_there = (debug.get_stack)(state, (stack.to_number)(state, 1) as c_int, &mut frame)
            != 0
            && (debug.get_info)(state, c"l".as_ptr(), &mut frame) != 0;
        (stack.push_number)(state, frame.line.into());
        is_there.into()
    }
}
