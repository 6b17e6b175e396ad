//! Finds the registers with which a function that is on the stack would go on.

use std::ffi::{c_int, c_void};

struct Search<'a> {
    function: usize,
    numbers: &'a [c_int],
    found: &'a mut [usize],
}

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        search: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetRegionStart(frame: *mut c_void) -> usize;
    fn _Unwind_GetGR(frame: *mut c_void, register: c_int) -> usize;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
}

unsafe extern "C" fn visit(frame: *mut c_void, search: *mut c_void) -> c_int {
    // SAFETY: the unwinder passes our search and a live frame, and knows its preserved registers.
    unsafe {
        let Search { function, numbers, found } = &mut *search.cast::<Search>();
        let is_it = _Unwind_GetRegionStart(frame) == *function;
        for (index, value) in found.iter_mut().enumerate().filter(|_| is_it) {
            *value = numbers
                .get(index)
                .map_or_else(|| _Unwind_GetIP(frame), |&it| _Unwind_GetGR(frame, it));
        }
        is_it.into()
    }
}

/// Of the innermost frame of `function`: the preserved registers with these DWARF `numbers`, and
/// then its place.
pub fn find<const N: usize>(function: usize, numbers: &[c_int]) -> Option<[usize; N]> {
    let mut found = [0; N];
    let mut search = Search { function, numbers, found: &mut found };
    // SAFETY: the unwinder only reads the stack.
    unsafe { _Unwind_Backtrace(visit, (&raw mut search).cast()) };
    (found[N - 1] != 0).then_some(found)
}
