//! The loads that may fault. Each lists itself in a section, with the place at which it then goes
//! on. Signal-safe.

/// Two places in the code, each from its own field.
#[repr(C)]
struct Entry {
    load: i32,
    failure: i32,
}

unsafe extern "C" {
    static __start_ljprof_loads: Entry;
    static __stop_ljprof_loads: Entry;
}

/// Where the load at `pc` goes on after a fault, if it is one.
pub fn failure_of(pc: u64) -> Option<u64> {
    let (start, end) = (&raw const __start_ljprof_loads, &raw const __stop_ljprof_loads);
    // SAFETY: the linker defines both, around all the entries.
    let entries = unsafe {
        std::slice::from_raw_parts(start, (end as usize - start as usize) / size_of::<Entry>())
    };
    let place =
        |field: &i32| (std::ptr::from_ref(field) as u64).wrapping_add_signed((*field).into());
    entries.iter().find(|entry| place(&entry.load) == pc).map(|entry| place(&entry.failure))
}

std::arch::global_asm!(".hidden __start_ljprof_loads, __stop_ljprof_loads");
