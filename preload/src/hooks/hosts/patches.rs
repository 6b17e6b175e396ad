//! Patches what it can of one host, and says what goes unrecorded for want of the rest.

use crate::hooks::symbols::{self, Addresses};
use crate::pipeline::coverage;
use crate::registry::objects::Loaded;

use crate::sys::elf::file::ElfFile;
use crate::sys::log;
use crate::sys::patch::{self, Patcher};

pub struct Host {
    pub name: &'static str,
    /// Functions that it exports. A Bloom filter would often mistake one alone.
    pub signs: [&'static str; 4],
    /// Nothing is patched without the first.
    pub parts: &'static [Part],
    /// The functions that the replacements call.
    pub helpers: &'static [&'static str],
}

pub struct Part {
    /// What is not recorded without it.
    pub gives: &'static str,
    /// Each has its names, of which the first that the host has is patched.
    pub functions: &'static [(&'static [&'static str], Replacement)],
}

/// Each takes five words at most, and gives one at most.
pub type Original = unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize) -> usize;
pub type Replacement =
    unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize, &Hook) -> usize;

pub struct Hook {
    pub original: Original,
    pub name: &'static str,
    /// In the order of the host's.
    pub helpers: Vec<Option<Original>>,
}

pub fn install(host: &Host, object: &Loaded, elf: &ElfFile) {
    let Some(addresses) = find(host, object, elf) else { return };
    let lacks =
        |part: &Part, why: &str| format!("{}'s {} are not recorded: {why}", host.name, part.gives);
    if patch::is_deferring() {
        super::older_fibers::ARE_POSSIBLE.store(true, std::sync::atomic::Ordering::Relaxed);
        coverage::note_gap(ljprof_core::notes::EARLIER_WAITS);
    }
    // SAFETY: the object is loaded.
    let outcome = unsafe { Patcher::near(object.code.clone()) }.and_then(|mut patcher| {
        patch(&mut patcher, host, &host.parts[0], &addresses)?;
        for part in &host.parts[1..] {
            if let Err(why) = patch(&mut patcher, host, part, &addresses) {
                warn(&lacks(part, &why));
            }
        }
        patcher.apply()
    });
    match outcome {
        Ok(()) => coverage::note_loop_watched(),
        Err(why) => warn(&lacks(&host.parts[0], &why)),
    }
}

fn warn(gap: &str) {
    log::warn!("{gap}");
    coverage::note_gap(gap);
}

/// `None` if the object is not that host after all.
fn find(host: &Host, object: &Loaded, elf: &ElfFile) -> Option<Addresses> {
    let functions = || host.parts.iter().flat_map(|part| part.functions);
    let patched = functions().flat_map(|(names, _)| *names);
    let names: Vec<_> = patched.chain(host.helpers).chain(&host.signs[..1]).copied().collect();
    let mut found = symbols::exported(object, elf, &names);
    found.get(host.signs[0])?;
    if !functions().all(|(names, _)| names.iter().any(|name| found.contains_key(name))) {
        found.extend(symbols::local(object, elf, &names));
    }
    Some(found)
}

fn patch(
    patcher: &mut Patcher,
    host: &Host,
    part: &Part,
    addresses: &Addresses,
) -> Result<(), String> {
    // SAFETY: each address is that of a function, which ignores the arguments that it lacks.
    let function = |address| unsafe { std::mem::transmute::<u64, Original>(address) };
    let mut moved = Vec::new();
    for &(names, replacement) in part.functions {
        let found = names.iter().find_map(|&name| Some((name, *addresses.get(name)?)));
        let (name, entry) =
            found.ok_or_else(|| format!("it does not show the symbol {}", names[0]))?;
        let original =
            patcher.move_entry(entry).map_err(|_| format!("{name} cannot be patched"))?;
        let helpers = host.helpers.iter().map(|name| addresses.get(name).copied().map(function));
        moved.push((
            entry,
            replacement,
            Hook { original: function(original), name, helpers: helpers.collect() },
        ));
    }
    for (entry, replacement, hook) in moved {
        let hook: *const Hook = Box::leak(Box::new(hook));
        patcher.redirect(entry, replacement as usize as u64, hook as u64);
    }
    Ok(())
}
