//! Redirects functions at their entry, which also catches the calls within a static executable.
//!
//! It runs as an object is loaded, before any thread can be inside the functions. In a process
//! that is already running, the jumps are deferred to a moment at which none is.

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, PoisonError};

use ljprof_core::notes::CODE_IS_SEALED;

use super::arch::{self, JUMP_SIZE};
use super::errno::describe;

const PAGE: u64 = arch::SMALLEST_PAGE as u64;
/// The longest function whose branches we check.
const LOOK_AHEAD: u64 = 1024;

struct Jumps {
    /// Each place in a function, and its stub.
    sites: Vec<(u64, u64)>,
    /// What the protection of their pages has, beyond the usual rights.
    guard: i32,
}

static IS_DEFERRING: AtomicBool = AtomicBool::new(false);
static DEFERRED: Mutex<Vec<Jumps>> = Mutex::new(Vec::new());

/// Gathers patches, so that either all are made or none.
pub struct Patcher {
    code: Range<u64>,
    /// A page within reach of the jump that is patched in.
    page: u64,
    stubs: Vec<u8>,
    jumps: Jumps,
}

impl Patcher {
    /// # Safety
    /// `code` must be the text of a loaded object.
    pub unsafe fn near(code: Range<u64>) -> Result<Self, String> {
        let page = map_near(&code, PAGE)?;
        let jumps = Jumps { sites: Vec::new(), guard: arch::code_guard(code.start) };
        Ok(Self { code, page, stubs: Vec::new(), jumps })
    }

    /// The machine code of the function at `entry`, and perhaps of those after it.
    pub fn code_at(&self, entry: u64) -> &[u8] {
        let length =
            if self.code.contains(&entry) { LOOK_AHEAD.min(self.code.end - entry) } else { 0 };
        // SAFETY: the range lies in the object's text, which `near` was promised is readable.
        unsafe { std::slice::from_raw_parts(entry.max(1) as *const u8, length as usize) }
    }

    /// Moves the first instructions of a function, and gives the address that now runs it whole.
    pub fn move_entry(&mut self, entry: u64) -> Result<u64, String> {
        let original = self.next_stub();
        let moved = arch::move_entry(self.code_at(entry), entry, original)
            .ok_or_else(|| format!("the function at {entry:#x} cannot be patched"))?;
        self.stubs.extend(moved);
        Ok(original)
    }

    /// Sends the calls of a function to `hook`, with `context` as a sixth argument.
    pub fn redirect(&mut self, entry: u64, hook: u64, context: u64) {
        let stub = self.next_stub();
        let (site, first) =
            (entry + arch::site_of(self.code_at(entry)), arch::before_stub(self.code_at(entry)));
        self.stubs.extend(first.into_iter().chain(arch::stub(hook, context)));
        self.jumps.sites.push((site, stub));
    }

    fn next_stub(&mut self) -> u64 {
        self.stubs.resize(self.stubs.len().next_multiple_of(16), arch::PADDING);
        self.page + self.stubs.len() as u64
    }

    pub fn apply(self) -> Result<(), String> {
        let stubs = &self.stubs[..self.stubs.len().min(PAGE as usize)];
        // SAFETY: the page is ours, and writable.
        unsafe { std::ptr::copy_nonoverlapping(stubs.as_ptr(), self.page as *mut u8, stubs.len()) };
        protect(self.page..self.page + PAGE, 0).map_err(refusal)?;
        arch::publish_code(self.page..self.page + stubs.len() as u64);
        // A refusal is to come now.
        write(&self.jumps, !is_deferring())?;
        if is_deferring() {
            DEFERRED.lock().unwrap_or_else(PoisonError::into_inner).push(self.jumps);
        }
        Ok(())
    }
}

pub fn defer() {
    IS_DEFERRING.store(true, SeqCst);
}

pub fn is_deferring() -> bool {
    IS_DEFERRING.load(SeqCst)
}

/// Makes the jumps that were deferred, unless one of `places` is within one. Those are where the
/// other threads are, none of which may be running. It waits for no lock.
pub fn commit(places: &[u64]) -> Result<bool, String> {
    let Ok(mut all) = DEFERRED.try_lock() else { return Ok(false) };
    let is_entered = |&(entry, _): &(u64, u64)| {
        places.iter().any(|it| (entry + 1..entry + JUMP_SIZE as u64).contains(it))
    };
    if all.iter().flat_map(|it| &it.sites).any(is_entered) {
        return Ok(false);
    }
    all.drain(..).try_for_each(|jumps| write(&jumps, true))?;
    IS_DEFERRING.store(false, SeqCst);
    Ok(true)
}

pub(super) fn refusal(error: io::Error) -> String {
    format!("{CODE_IS_SEALED} ({})", describe(&error))
}

fn write(jumps: &Jumps, is_real: bool) -> Result<(), String> {
    let entries = || jumps.sites.iter().map(|&(entry, _)| entry);
    let span = entries().min().unwrap_or(0)..entries().max().unwrap_or(0) + JUMP_SIZE as u64;
    protect(span.clone(), jumps.guard | libc::PROT_WRITE).map_err(refusal)?;
    for &(entry, stub) in jumps.sites.iter().filter(|_| is_real) {
        // SAFETY: the page is writable now, and the instructions here have been moved.
        unsafe { (entry as *mut [u8; JUMP_SIZE]).write_volatile(arch::jump(entry, stub)) };
        arch::publish_code(entry..entry + JUMP_SIZE as u64);
    }
    protect(span, jumps.guard).map_err(refusal)
}

/// The pages stay executable throughout.
pub(super) fn protect(range: Range<u64>, more: i32) -> io::Result<()> {
    let start = range.start & !(arch::page_size() as u64 - 1);
    let access = libc::PROT_READ | libc::PROT_EXEC | more;
    // SAFETY: these are pages of code, and keep every right that they had.
    match unsafe { libc::mprotect(start as _, (range.end - start) as usize, access) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Looks below the code first: above an executable lies the heap, which must be free to grow.
pub(super) fn map_near(code: &Range<u64>, bytes: u64) -> Result<u64, String> {
    const REACH: u64 = arch::JUMP_REACH;
    // Among many libraries, the first few places can all be taken.
    let distances = (20..REACH.ilog2())
        .map(|bits| 1_u64 << bits)
        .chain((1..128).map(|part| REACH / 128 * part));
    let below = distances.clone().filter_map(|distance| code.start.checked_sub(distance));
    let page = below.chain(distances.rev().map(|distance| code.end + distance)).find_map(|hint| {
        let (access, kind) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: without MAP_FIXED, the kernel replaces no mapping.
        let page = unsafe {
            libc::mmap(
                (hint & !(arch::page_size() as u64 - 1)) as _,
                bytes as usize,
                access,
                kind,
                -1,
                0,
            )
        };
        if page == libc::MAP_FAILED {
            return None;
        }
        if [code.start, code.end].iter().all(|end| end.abs_diff(page as u64) < REACH) {
            return Some(page as u64);
        }
        // SAFETY: we mapped it just now.
        unsafe { libc::munmap(page, bytes as usize) };
        None
    });
    page.ok_or_else(|| "no memory is free near its code".into())
}
