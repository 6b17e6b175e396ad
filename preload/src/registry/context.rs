//! Proofs of where a thread is. What is sound only in one place takes that place's token, so each
//! promise is made once, in `unsafe`, where the host comes into our code.
//!
//! No token can leave its thread.

use std::marker::PhantomData;

use ljprof_core::luajit::walk::Registers;

type Scope<'a> = PhantomData<&'a *const ()>;

/// The thread is within a VM, so no VM on its stack can close.
#[derive(Clone, Copy)]
pub struct InVm<'a>(Scope<'a>);

/// The thread is walking its own stack, so it is not changing our notes on the code of those VMs.
#[derive(Clone, Copy)]
pub struct Walking<'a>(Scope<'a>);

/// In the SIGPROF handler: it may walk, but neither allocate nor lock.
#[derive(Clone, Copy)]
pub struct InHandler<'a>(Scope<'a>);

/// In the allocator hook, on our own stack: it may walk and allocate, but not call Lua.
#[derive(Clone, Copy)]
pub struct InAllocator<'a> {
    /// Where the host's stack was left.
    pub caller: Registers,
    scope: Scope<'a>,
}

/// No walk of this thread is under way, and its handler will begin none.
pub struct Exclusive<'a>(Scope<'a>);

impl InVm<'_> {
    /// # Safety
    /// While this, or what it gives, is in use, the thread must be within a call to or from each
    /// VM that it asks for.
    #[inline(always)]
    pub unsafe fn assume() -> Self {
        Self(PhantomData)
    }
}

impl<'a> Walking<'a> {
    /// # Safety
    /// As for [`InVm::assume`], and the thread must make no [`Exclusive`] meanwhile.
    #[inline(always)]
    pub unsafe fn assume() -> Self {
        Self(PhantomData)
    }

    #[inline(always)]
    pub fn in_vm(self) -> InVm<'a> {
        InVm(PhantomData)
    }
}

impl<'a> InHandler<'a> {
    /// # Safety
    /// It must not outlast the signal handler that makes it.
    pub unsafe fn assume() -> Self {
        Self(PhantomData)
    }

    pub(super) fn walking(self) -> Walking<'a> {
        Walking(PhantomData)
    }
}

impl<'a> InAllocator<'a> {
    #[inline(always)]
    pub(super) fn new(caller: Registers) -> Self {
        Self { caller, scope: PhantomData }
    }

    #[inline(always)]
    pub fn walking(self) -> Walking<'a> {
        Walking(PhantomData)
    }
}

impl Exclusive<'_> {
    pub(super) fn new() -> Self {
        Self(PhantomData)
    }
}
