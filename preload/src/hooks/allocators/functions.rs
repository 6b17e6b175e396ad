//! The functions that make and free the blocks of each heap.

use super::replacements::{
    Replacement, on_aligned, on_counted, on_extent, on_free, on_free_second, on_posix_aligned,
    on_resized, on_sized, on_tuple,
};
use crate::sources::native_heap::{countdown_gate, filter_gate};
use crate::sys::arch::Gate;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Malloc,
    /// As `Malloc`, but it may call that.
    Sized,
    Counted,
    Aligned,
    PosixAligned,
    Resized,
    Free,
    Tuple,
    Extent,
    /// Its first argument is the allocator.
    FreeSecond,
}

/// A name, how many words it takes, and what it does with them.
pub type Function = (&'static str, usize, Shape);

/// Each may come from another object than the rest. `reallocarray` and `strdup` call these.
pub const STANDARD: [Function; 9] = [
    ("free", 1, Shape::Free),
    ("realloc", 2, Shape::Resized),
    ("malloc", 1, Shape::Malloc),
    ("calloc", 2, Shape::Counted),
    ("posix_memalign", 3, Shape::PosixAligned),
    ("aligned_alloc", 2, Shape::Aligned),
    ("memalign", 2, Shape::Aligned),
    ("valloc", 1, Shape::Sized),
    ("pvalloc", 1, Shape::Sized),
];

/// Those that jemalloc and tcmalloc have beside their `malloc`. The C++ library's call the above.
pub const OWN: [Function; 27] = [
    ("_ZdlPv", 1, Shape::Free),
    ("_ZdaPv", 1, Shape::Free),
    ("_ZdlPvm", 2, Shape::Free),
    ("_ZdaPvm", 2, Shape::Free),
    ("_ZdlPvRKSt9nothrow_t", 2, Shape::Free),
    ("_ZdaPvRKSt9nothrow_t", 2, Shape::Free),
    ("_ZdlPvSt11align_val_t", 2, Shape::Free),
    ("_ZdaPvSt11align_val_t", 2, Shape::Free),
    ("_ZdlPvmSt11align_val_t", 3, Shape::Free),
    ("_ZdaPvmSt11align_val_t", 3, Shape::Free),
    ("_ZdlPvSt11align_val_tRKSt9nothrow_t", 3, Shape::Free),
    ("_ZdaPvSt11align_val_tRKSt9nothrow_t", 3, Shape::Free),
    ("free_sized", 2, Shape::Free),
    ("free_aligned_sized", 3, Shape::Free),
    ("dallocx", 2, Shape::Free),
    ("sdallocx", 3, Shape::Free),
    ("tc_free_sized", 2, Shape::Free),
    ("rallocx", 3, Shape::Resized),
    ("mallocx", 2, Shape::Sized),
    ("_Znwm", 1, Shape::Sized),
    ("_Znam", 1, Shape::Sized),
    ("_ZnwmRKSt9nothrow_t", 2, Shape::Sized),
    ("_ZnamRKSt9nothrow_t", 2, Shape::Sized),
    ("_ZnwmSt11align_val_t", 2, Shape::Sized),
    ("_ZnamSt11align_val_t", 2, Shape::Sized),
    ("_ZnwmSt11align_val_tRKSt9nothrow_t", 3, Shape::Sized),
    ("_ZnamSt11align_val_tRKSt9nothrow_t", 3, Shape::Sized),
];

/// Tarantool's. Only the older versions have the last.
pub const TUPLES: [Function; 3] = [
    ("smalloc", 2, Shape::Tuple),
    ("smfree", 3, Shape::FreeSecond),
    ("smfree_delayed", 3, Shape::FreeSecond),
];

/// A pair for each way in which its versions declare them.
pub const INDEXES: [[Function; 2]; 3] = [
    [
        ("memtx_index_extent_alloc", 1, Shape::Extent),
        ("memtx_index_extent_free", 2, Shape::FreeSecond),
    ],
    [
        ("_ZL24memtx_index_extent_allocPv", 1, Shape::Extent),
        ("_ZL23memtx_index_extent_freePvS_", 2, Shape::FreeSecond),
    ],
    [
        ("_ZL24memtx_index_extent_allocP16matras_allocator", 1, Shape::Extent),
        ("_ZL23memtx_index_extent_freeP16matras_allocatorPv", 2, Shape::FreeSecond),
    ],
];

impl Shape {
    pub fn frees(self) -> bool {
        matches!(self, Self::Free | Self::FreeSecond | Self::Resized)
    }

    pub fn treatment(self) -> (Gate, Replacement) {
        match self {
            Self::Malloc => (countdown_gate(), on_sized),
            Self::Sized => (Gate::Always, on_sized),
            Self::Counted => (Gate::Always, on_counted),
            Self::Aligned => (Gate::Always, on_aligned),
            Self::PosixAligned => (Gate::Always, on_posix_aligned),
            Self::Resized => (Gate::Always, on_resized),
            Self::Free => (filter_gate(false), on_free),
            Self::Tuple => (Gate::Always, on_tuple),
            Self::Extent => (Gate::Always, on_extent),
            Self::FreeSecond => (filter_gate(true), on_free_second),
        }
    }
}
