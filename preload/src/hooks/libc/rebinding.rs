//! Puts our exports in front of the C library's, as a preload would have, when we come by `dlopen`.
//! Runs on the host's threads.

use std::ffi::CStr;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use once_cell::race::OnceBox;
use rustc_hash::FxHashMap;

use super::signals;
use crate::registry::objects;
use crate::sys::elf::dynamic::Dynamic;
use crate::sys::patch::Patcher;
use crate::sys::{arch, next};

/// By name: the C library's function, and ours.
static STAND_INS: OnceBox<FxHashMap<Box<CStr>, [u64; 2]>> = OnceBox::new();

pub(super) fn each_object(mut visit: impl FnMut(Dynamic)) {
    objects::each(|info| {
        // SAFETY: the loader's lock keeps it loaded during the call.
        unsafe { Dynamic::of(info) }.into_iter().for_each(&mut visit);
        true
    });
}

/// For our constructor, during which the loader is at work on nothing else.
pub fn begin() {
    let mut exports = Vec::<(Box<CStr>, u64)>::new();
    each_object(|object| {
        if object.code().contains(&(begin as fn() as usize as u64)) {
            exports
                .extend(object.exports().into_iter().flatten().map(|(name, at)| (name.into(), at)));
        }
    });
    // One that some other library stands in front of is left to that.
    let with_original = |(name, ours): (Box<CStr>, u64)| {
        // SAFETY: the name ends with a NUL.
        let first = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) } as u64;
        let next = next::look_up(&name) as u64;
        (first == next && next != 0).then_some((name, [next, ours]))
    };
    let _ = STAND_INS.set(Box::new(exports.into_iter().filter_map(with_original).collect()));
    // SAFETY: it only clears the errors of those lookups.
    unsafe { libc::dlerror() };
    catch_up();
}

pub fn stand_in(name: &CStr) -> Option<u64> {
    STAND_INS.get()?.get(name).map(|&[_, ours]| ours)
}

pub fn catch_up() {
    let Some(stand_ins) = STAND_INS.get() else { return };
    each_object(|object| {
        let code = object.code();
        for (name, slot) in object.imports().into_iter().flatten() {
            stand_ins.get(name).inspect(|&&functions| rebind(slot, functions, &code));
        }
    });
}

fn rebind(address: u64, [original, ours]: [u64; 2], code: &Range<u64>) {
    // SAFETY: it is an aligned word of an object that is loaded.
    let slot = unsafe { AtomicU64::from_ptr(address as _) };
    // Until its first use it leads into the object itself. Any other value is not ours to change,
    // or has yet to be relocated.
    let before = slot.load(SeqCst);
    if before != original && !code.contains(&before) {
        return;
    }
    let protect = |access| {
        // SAFETY: the page stays readable.
        unsafe {
            libc::mprotect(
                (address as usize & !(arch::page_size() - 1)) as _,
                arch::page_size(),
                libc::PROT_READ | access,
            ) == 0
        }
    };
    if is_writable(address) {
        slot.store(ours, SeqCst);
    } else if protect(libc::PROT_WRITE) {
        slot.store(ours, SeqCst);
        protect(0);
    }
}

/// Has the kernel add nothing to the word, which it does atomically.
fn is_writable(address: u64) -> bool {
    let (nobody, operation) = (0_u32, libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG);
    let add_nothing = (libc::FUTEX_OP_ADD << 28) as usize;
    let arguments =
        [&raw const nobody as usize, operation as usize, 0, 0, address as usize, add_nothing];
    // SAFETY: it changes no memory.
    unsafe { arch::system_call(libc::SYS_futex, arguments) >= 0 }
}

/// The FFI keeps the addresses that it has looked up, and a tick would kill a host that set
/// SIGPROF's action through one. Every such call ends in `sigaction`, so that is patched too.
pub fn patch_sigaction() -> Result<(), String> {
    let Some(&[original, ours]) = STAND_INS.get().and_then(|all| all.get(c"sigaction")) else {
        return Ok(());
    };
    let mut code = 0..0;
    each_object(|object| {
        code = Some(object.code()).filter(|it| it.contains(&original)).unwrap_or(code.clone())
    });
    // SAFETY: the C library is never unloaded.
    let mut patcher = unsafe { Patcher::near(code) }?;
    let moved = patcher.move_entry(original)?;
    patcher.redirect(original, ours, 0);
    // SAFETY: that code runs the function whole, and the jump to ours is deferred until later.
    patcher.apply().map(|()| unsafe { signals::move_original_sigaction(moved) })
}
