//! What a live patch is asked for, and what it is made of.

/// A byte of a filter stands for so many bits of an address.
pub const FILTER_SHIFT: u32 = 7;

/// Which calls go to the hook.
#[derive(Clone, Copy)]
pub enum Gate {
    Always,
    /// Those whose first argument would use up the calling thread's copy of this thread-local word.
    /// It is taken off for the others.
    Countdown(u64),
    /// Those for whose first or second argument the filter's byte is set.
    Filter {
        is_second: bool,
        start: u64,
        mask: u32,
    },
}

#[derive(Default)]
pub struct Detour {
    pub code: Vec<u8>,
    /// Each site, and where it is to jump.
    pub jumps: Vec<(u64, u64)>,
    /// Runs the whole function, whatever the gate says.
    pub original: u64,
    /// From each of these addresses on, the code has the stack that the function has at the other.
    pub likenesses: Vec<(u64, u64)>,
}

impl Detour {
    /// Adds code that has the stack which the function has at `like`. `start` is its own address.
    pub(super) fn put(&mut self, start: u64, code: &[u8], like: u64) {
        self.likenesses.push((start + self.code.len() as u64, like));
        self.code.extend(code);
    }
}
