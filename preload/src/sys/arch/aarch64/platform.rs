//! Linux and glibc on this processor.

use std::ffi::{CStr, c_int, c_void};

/// Of an address in user space, unless a program asks for more.
pub const ADDRESS_BITS: u32 = 48;

pub const LOADER: &str = "ld-linux-aarch64.so.1";

/// What `sigsetjmp` fills.
#[repr(C)]
pub struct JumpBuffer {
    registers: [u64; 22],
    pub has_mask: c_int,
    pub mask: libc::sigset_t,
}

/// Of the oldest symbols.
pub const FIRST_VERSION: &CStr = c"GLIBC_2.17";
/// Of today's `posix_spawn`.
pub const SPAWN_VERSION: &CStr = FIRST_VERSION;

/// The relocations that fill a slot with a function's address: `GLOB_DAT` and `JUMP_SLOT`.
pub const SLOT_RELOCATIONS: [u32; 2] = [1025, 1026];

/// 4, 16 or 64 KiB. Signal-safe.
pub fn page_size() -> usize {
    // SAFETY: it has no preconditions.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

/// What the loader has added to the protection of the code at an address: `PROT_BTI`, if the
/// processor checks where indirect branches land, and the object is built for that.
pub fn code_guard(address: u64) -> i32 {
    const HAS_BTI: u64 = 1 << 17;
    const PROT_BTI: i32 = 0x10;
    let mut search = (address, false);
    // SAFETY: `look` takes this search.
    unsafe {
        if libc::getauxval(libc::AT_HWCAP2) & HAS_BTI != 0 {
            libc::dl_iterate_phdr(Some(look), (&raw mut search).cast());
        }
    }
    if search.1 { PROT_BTI } else { 0 }
}

unsafe extern "C" fn look(object: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
    const PT_GNU_PROPERTY: u32 = 0x6474_e553;
    /// A property's type and size. The lowest bit of its value is that of BTI.
    const FEATURES: [u32; 2] = [0xc000_0000, 4];
    // SAFETY: the loader describes an object that stays loaded, with its notes.
    unsafe {
        let ((address, is_guarded), bias) =
            (&mut *search.cast::<(u64, bool)>(), (*object).dlpi_addr);
        let segments = std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into());
        let is_it = segments.iter().any(|it| {
            it.p_type == libc::PT_LOAD && address.wrapping_sub(bias + it.p_vaddr) < it.p_memsz
        });
        for note in segments.iter().filter(|it| is_it && it.p_type == PT_GNU_PROPERTY) {
            let words = std::slice::from_raw_parts(
                (bias + note.p_vaddr) as *const u32,
                note.p_memsz as usize / 4,
            );
            *is_guarded = words.windows(3).any(|it| it[..2] == FEATURES && it[2] & 1 != 0);
        }
        is_it.into()
    }
}
