//! Reads memory through pointers that may be wild. Signal-safe.
//!
//! The kernel is asked before the first read of a page. If that page goes away later, a read of it
//! faults and fails. Where [`faults`] would not be caught, the kernel is asked again instead.

use super::copies::Copies;
use std::cell::{Cell, RefCell};

use ljprof_core::luajit::Memory;

use super::{arch, faults};

const PAGE_BITS: u32 = arch::SMALLEST_PAGE.ilog2();
const LOWEST_PAGE: u64 = 16;
/// How many there can be, to the end of the address space.
const ALL_PAGES: u64 = 1 << (64 - PAGE_BITS);
const PAGES: u64 = 1 << (arch::ADDRESS_BITS - PAGE_BITS);

pub type Pages = PageTable<4096>;
/// For work that reads little, of which each VM has its own.
pub type FewPages = PageTable<256>;

/// Asks the kernel about each page before the first read of it, and remembers the answer.
pub struct PageTable<const ENTRIES: usize> {
    /// Each is a page's number, plus the `era` in which it was readable.
    entries: Box<[Cell<u64>; ENTRIES]>,
    /// A multiple of `ALL_PAGES`, but never 0.
    era: Cell<u64>,
    /// Whether it keeps pages only because a fault would be caught.
    needs_handler: Cell<bool>,
    /// If there are any, all reads go through them, and no page is ever known.
    copies: Option<Box<RefCell<Copies>>>,
}

impl<const ENTRIES: usize> Default for PageTable<ENTRIES> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const ENTRIES: usize> PageTable<ENTRIES> {
    /// Not signal-safe.
    pub fn new() -> Self {
        // Allocated as zeros, the entries take no memory until they are used.
        let zeros = Box::into_raw(vec![0_u64; ENTRIES].into_boxed_slice());
        // SAFETY: there are so many, and a cell is laid out as its value is.
        let entries = unsafe { Box::from_raw(zeros.cast()) };
        Self { entries, era: Cell::new(ALL_PAGES), needs_handler: Cell::new(false), copies: None }
    }

    /// For a thread of ours. What it has read stays as it was, until [`Self::forget`].
    pub fn copying() -> Self {
        Self { copies: Some(Box::new(Copies::new().into())), ..Self::new() }
    }

    /// To be called whenever a page may have been unmapped since it was read. From then on, each
    /// return from the host's code needs a [`Self::resume`], and [`Known`] needs a `forget`.
    #[inline]
    pub fn doubt(&self) {
        if self.copies.is_some() {
            return;
        }
        if faults::are_caught() { self.needs_handler.set(true) } else { self.forget() }
    }

    /// The host may have blocked or taken the signals since the last read.
    #[inline]
    pub fn resume(&self) {
        if self.needs_handler.get() {
            self.doubt();
        }
    }

    /// Whether a page may go away even during a read.
    #[inline]
    pub fn are_faults_caught(&self) -> bool {
        self.needs_handler.get()
    }

    /// As `doubt`, but the kernel is asked about every page again.
    pub fn forget(&self) {
        self.copies.iter().for_each(|copies| copies.borrow_mut().forget());
        self.needs_handler.set(false);
        self.era.set(self.era.get().checked_add(ALL_PAGES).unwrap_or_else(|| {
            self.entries.iter().for_each(|entry| entry.set(0));
            ALL_PAGES
        }));
    }

    /// Spares the kernel a question.
    ///
    /// # Safety
    /// `address` must be readable.
    #[inline(always)]
    pub unsafe fn vouch_for(&self, address: u64) {
        self.remember(address >> PAGE_BITS);
    }

    #[inline(always)]
    fn remember(&self, page: u64) {
        self.entry(page).set(page | self.era.get());
    }

    /// Whether the kernel answers as we expect. Sandboxes and emulators need not.
    pub fn are_trustworthy() -> bool {
        let readable = 0_u64;
        kernel_can_read(&raw const readable as u64) && !kernel_can_read(8)
    }

    /// Whether the bytes lie in one page that the kernel has vouched for.
    #[inline(always)]
    fn is_known(&self, address: u64, length: usize) -> bool {
        let last = address.wrapping_add(length.saturating_sub(1) as u64) >> PAGE_BITS;
        self.entry(address >> PAGE_BITS).get() == last | self.era.get() && length <= 1 << PAGE_BITS
    }

    #[inline(always)]
    fn entry(&self, page: u64) -> &Cell<u64> {
        &self.entries[page as usize % ENTRIES]
    }

    /// Pages seldom go one at a time.
    #[cold]
    fn fail(&self) -> Option<()> {
        self.forget();
        None
    }

    #[cold]
    fn read_unknown(&self, address: u64, into: &mut [u8]) -> Option<()> {
        match &self.copies {
            Some(copies) => copies.borrow_mut().read(address, into),
            // SAFETY: the kernel has just vouched for the pages.
            None => self.ask(address, into.len()).then(|| unsafe { self.load(address, into) })?,
        }
    }

    /// # Safety
    /// Every page of the source must be readable, or else the fault must be caught.
    #[inline(always)]
    unsafe fn load(&self, address: u64, into: &mut [u8]) -> Option<()> {
        // SAFETY: the caller vouches for it.
        unsafe { arch::load(address, into) }.then_some(()).or_else(|| self.fail())
    }

    fn ask(&self, address: u64, length: usize) -> bool {
        let Some(last) = address.checked_add(length.saturating_sub(1) as u64) else { return false };
        (address >> PAGE_BITS..=last >> PAGE_BITS).all(|page| {
            let readable = self.is_known(page << PAGE_BITS, 1) || is_readable(page);
            if readable {
                self.remember(page);
            }
            readable
        })
    }
}

fn is_readable(page: u64) -> bool {
    (LOWEST_PAGE..PAGES).contains(&page) && kernel_can_read(page << PAGE_BITS)
}

/// The kernel copies a new signal mask before it checks what to do with it, so a request that makes
/// no sense fails with EINVAL for good memory and with EFAULT for bad.
fn kernel_can_read(address: u64) -> bool {
    let arguments = [usize::MAX, address as usize, 0, 8, 0, 0];
    // SAFETY: the request is invalid, so the call changes nothing.
    unsafe { arch::system_call(libc::SYS_rt_sigprocmask, arguments) == -i64::from(libc::EINVAL) }
}

impl<const ENTRIES: usize> Memory for PageTable<ENTRIES> {
    #[inline(always)]
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        if !self.is_known(address, into.len()) {
            return self.read_unknown(address, into);
        }
        // SAFETY: a page is known only for as long as that holds.
        unsafe { self.load(address, into) }
    }
}

/// Reads only what needs no question to the kernel, and never counts on a handler.
pub struct Known<'a>(pub &'a Pages);

impl Memory for Known<'_> {
    #[inline(always)]
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        // SAFETY: the page is mapped and readable.
        self.0.is_known(address, into.len()).then(|| unsafe { copy(address, into) })
    }
}

/// For a few reads of one page, which are not worth the table of [`Pages`]. Holds the page that
/// was last found readable.
#[derive(Default)]
pub struct OnePage(Cell<Option<u64>>);

impl Memory for OnePage {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        let last = address.checked_add(into.len().saturating_sub(1) as u64)?;
        for page in (address >> PAGE_BITS..=last >> PAGE_BITS).map(Some) {
            if self.0.get() != page {
                self.0.set(Some(page.filter(|&page| is_readable(page))?));
            }
        }
        // SAFETY: every page of the source is mapped and readable.
        unsafe { arch::load(address, into) }.then_some(())
    }
}

/// Memory that the host has just handed us, and that needs no check.
pub struct Trusted(());

impl Trusted {
    /// # Safety
    /// Every address read through it must be readable.
    pub unsafe fn new() -> Self {
        Self(())
    }
}

impl Memory for Trusted {
    #[inline(always)]
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        // SAFETY: whoever made this vouched for the address.
        unsafe { copy(address, into) };
        Some(())
    }
}

#[inline(always)]
unsafe fn copy(address: u64, into: &mut [u8]) {
    // SAFETY: the caller vouches for the source. A wild one may overlap the destination.
    unsafe { std::ptr::copy(address as *const u8, into.as_mut_ptr(), into.len()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mapped_memory_is_read() {
        let pages = Pages::new();
        let value = 0x1122_3344_5566_7788_u64;
        assert!(Pages::are_trustworthy());
        assert_eq!(pages.u64(&raw const value as u64), Some(value));
        for wild in [0, 8, 1 << 46, u64::MAX - 3] {
            assert_eq!(pages.u64(wild), None, "{wild:#x}");
        }
    }

    #[test]
    fn no_page_is_known_again_once_it_is_forgotten() {
        let (pages, value) = (Pages::new(), 7_u64);
        let address = &raw const value as u64;
        assert_eq!([0, address].map(|address| Known(&pages).u64(address)), [None, None]);
        assert_eq!([pages.u64(address), Known(&pages).u64(address)], [Some(7); 2]);
        // The eras come round more than once.
        for _ in 0..10_000 {
            pages.forget();
            assert_eq!([0, address].map(|address| Known(&pages).u64(address)), [None, None]);
        }
    }

    #[test]
    fn a_read_that_runs_into_a_guard_page_is_refused() {
        let stack = crate::sys::stack::Stack::new(4096).unwrap();
        let pages = Pages::new();
        assert_eq!(pages.u64(stack.bottom() as u64), Some(0));
        assert_eq!(pages.u64(stack.bottom() as u64 - 4), None);
    }
}
