//! This source's part of the session.

use super::live::Live;
use super::sampler::Samplers;
use crate::sys::current::Current;

pub static NATIVE_HEAP: Current<NativeHeap> = Current::none();

#[derive(Default)]
pub struct NativeHeap {
    pub(super) live: Live,
    pub(super) samplers: Samplers,
}
