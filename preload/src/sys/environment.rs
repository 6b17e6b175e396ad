//! The environment, which other threads may be using when a `dlopen` brings us or a LuaJIT.
//!
//! `setenv` and `putenv` free the list that a reader may be in. So we read it as memory that can
//! vanish, and change it by publishing a copy.

use std::ffi::{OsStr, OsString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

use ljprof_core::luajit::Memory;

use super::pages::OnePage;

const ATTEMPTS: usize = 100;

fn list() -> &'static AtomicPtr<u64> {
    unsafe extern "C" {
        static mut environ: *mut *mut c_char;
    }
    // SAFETY: the variable is an aligned pointer that lives as long as the process.
    unsafe { AtomicPtr::from_ptr((&raw mut environ).cast()) }
}

/// The addresses of the entries, unless the list changed as it was read.
fn entries(start: *mut u64) -> Option<Vec<u64>> {
    let read = || -> Option<Vec<u64>> {
        let memory = OnePage::default();
        let slots = (start as u64..).step_by(8).map(|slot| memory.u64(slot));
        slots.take_while(|&entry| entry != Some(0)).collect()
    };
    let first = if start.is_null() { return Some(Vec::new()) } else { read()? };
    let memory = OnePage::default();
    let is_whole = first.iter().all(|&entry| memory.u8(entry).is_some());
    (is_whole && read()? == first && list().load(SeqCst) == start).then_some(first)
}

fn text(entry: u64, memory: &OnePage) -> impl Iterator<Item = u8> {
    (entry..).map_while(|at| memory.u8(at).filter(|&byte| byte != 0))
}

fn has_prefix(entry: u64, prefix: &str, memory: &OnePage) -> bool {
    text(entry, memory).take(prefix.len()).eq(prefix.bytes())
}

fn attempt<T>(work: impl Fn(*mut u64) -> Option<T>) -> Option<T> {
    (0..ATTEMPTS).find_map(|_| {
        work(list().load(SeqCst)).or_else(|| {
            std::thread::yield_now();
            None
        })
    })
}

/// The names and values of the variables whose names have this prefix.
pub fn starting_with(prefix: &str) -> Vec<(OsString, OsString)> {
    let memory = OnePage::default();
    let split = |entry: u64| {
        let text = Vec::from_iter(text(entry, &memory));
        let (name, value) = text.split_at(memchr::memchr(b'=', &text)?);
        Some((OsStr::from_bytes(name).into(), OsStr::from_bytes(&value[1..]).into()))
    };
    let entries = attempt(entries).unwrap_or_default().into_iter();
    entries.filter(|&entry| has_prefix(entry, prefix, &memory)).filter_map(split).collect()
}

pub fn set(name: &str, value: &str) {
    let (prefix, entry) = (format!("{name}="), format!("{name}={value}\0").leak().as_ptr() as u64);
    attempt(|old| {
        let (mut new, memory) = (entries(old)?, OnePage::default());
        new.retain(|&entry| !has_prefix(entry, &prefix, &memory));
        new.extend([entry, 0]);
        list().compare_exchange(old, new.as_mut_ptr(), SeqCst, SeqCst).ok()?;
        new.leak();
        Some(())
    });
}
