//! Patches that can be made and taken back while other threads are running the functions.
//! One thread at a time may use them.

use std::ops::Range;

use once_cell::race::OnceBox;

use super::arch::{self, Gate, JUMP_SIZE};
use super::patch::{map_near, protect, refusal};

const ROOM: u64 = 64 << 10;

/// For the code of each [`Detours`], the places in the functions that it is like.
static LIKENESSES: [OnceBox<Vec<(u64, u64)>>; 8] = [const { OnceBox::new() }; _];

/// The code for the functions of one object. It stays for good, since a thread may be in it.
pub struct Detours {
    guard: i32,
    start: u64,
    code: Vec<u8>,
    likenesses: Vec<(u64, u64)>,
}

pub struct Patch {
    /// Runs the function, whether it is patched or not.
    pub original: u64,
    guard: i32,
    /// Each with its own bytes, and then those of its jump.
    sites: Vec<(u64, [[u8; JUMP_SIZE]; 2])>,
}

impl Detours {
    pub fn near(code: &Range<u64>) -> Result<Self, String> {
        Ok(Self {
            guard: arch::code_guard(code.start),
            start: map_near(code, ROOM)?,
            code: Vec::new(),
            likenesses: Vec::new(),
        })
    }

    /// The calls that `gate` stops are to go to the first of `hook`, with the second as a sixth
    /// argument. `None` if the function has no fit place.
    ///
    /// # Safety
    /// It must be a function of `arity` words, in an object that is never unloaded.
    pub unsafe fn add(
        &mut self,
        function: Range<u64>,
        arity: usize,
        gate: Gate,
        hook: [u64; 2],
    ) -> Option<Patch> {
        // SAFETY: the caller vouches for it.
        let bytes = unsafe {
            std::slice::from_raw_parts(function.start as *const u8, function.clone().count())
        };
        self.code.resize(self.code.len().next_multiple_of(256), arch::PADDING);
        let detour = arch::detour(
            bytes,
            function.start,
            arity,
            gate,
            hook,
            self.start + self.code.len() as u64,
        )
        .filter(|it| self.code.len() + it.code.len() <= ROOM as usize)?;
        self.code.extend(detour.code);
        self.likenesses.extend(detour.likenesses);
        let site = |(site, to): (u64, u64)| {
            Some((
                site,
                [*bytes[(site - function.start) as usize..].first_chunk()?, arch::jump(site, to)],
            ))
        };
        Some(Patch {
            original: detour.original,
            guard: self.guard,
            sites: detour.jumps.into_iter().map(site).collect::<Option<_>>()?,
        })
    }

    /// To be called before any of its patches is made.
    pub fn finish(self) -> Result<(), String> {
        // SAFETY: the pages are ours, writable, and no fewer than the code needs.
        unsafe {
            std::ptr::copy_nonoverlapping(
                self.code.as_ptr(),
                self.start as *mut u8,
                self.code.len(),
            )
        };
        protect(self.start..self.start + ROOM, 0).map_err(refusal)?;
        arch::publish_code(self.start..self.start + self.code.len() as u64);
        let mut likenesses = self.likenesses;
        likenesses.push((self.start + self.code.len() as u64, 0));
        LIKENESSES
            .iter()
            .find(|slot| slot.get().is_none())
            .map(|slot| slot.set(Box::new(likenesses)));
        Ok(())
    }
}

impl Patch {
    /// It leaves alone a site that someone else has changed, as with a breakpoint.
    pub fn set(&self, is_on: bool) -> Result<(), String> {
        for &(site, both) in &self.sites {
            // SAFETY: the object is never unloaded.
            let now = unsafe { (site as *const [u8; JUMP_SIZE]).read_volatile() };
            if now == both[usize::from(!is_on)] {
                let span = site..site + JUMP_SIZE as u64;
                protect(span.clone(), self.guard | libc::PROT_WRITE).map_err(refusal)?;
                // SAFETY: it is writable now, and either instruction does the function's work.
                unsafe { arch::replace_at_site(site, both[usize::from(is_on)]) };
                protect(span.clone(), self.guard).map_err(refusal)?;
                arch::publish_code(span);
            } else if now != both[usize::from(is_on)] {
                return Err("another tool has patched it".into());
            }
        }
        Ok(())
    }
}

/// For an address in a detour, which has no unwind tables, one in its function that has the same
/// stack. Any other stays as it is. Signal-safe.
pub fn unwindable(address: u64) -> u64 {
    let like = |places: &Vec<(u64, u64)>| {
        let &(_, like) =
            places.get(places.partition_point(|&(from, _)| from <= address).checked_sub(1)?)?;
        (like != 0).then_some(like)
    };
    LIKENESSES.iter().map_while(OnceBox::get).find_map(like).unwrap_or(address)
}
