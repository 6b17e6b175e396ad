//! The words that a walk has depended on. While none has changed, its result still holds.

use crate::luajit::Memory;

/// An address, and the word that it held.
pub type Dependency = (u64, u64);

#[inline(always)]
pub fn holds(memory: &impl Memory, &(address, word): &Dependency) -> bool {
    memory.u64(address) == Some(word)
}

/// In order, since a dependency that has changed leaves those after it unsafe to read.
#[inline(always)]
pub fn all_hold(memory: &impl Memory, dependencies: &[Dependency]) -> bool {
    // The compiler unrolls no loop that can end early.
    let mut rest = dependencies;
    while let [a, b, c, d, later @ ..] = rest {
        if !(holds(memory, a) && holds(memory, b) && holds(memory, c) && holds(memory, d)) {
            return false;
        }
        rest = later;
    }
    rest.iter().all(|dependency| holds(memory, dependency))
}
