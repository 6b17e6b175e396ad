//! `errno`, which is the host's.

/// Puts `errno` back when dropped.
pub struct Errno(i32);

impl Errno {
    #[inline]
    pub fn keep() -> Self {
        Self(nix::errno::Errno::last_raw())
    }
}

impl Drop for Errno {
    #[inline]
    fn drop(&mut self) {
        nix::errno::Errno::set_raw(self.0);
    }
}

/// The system's words for an error, without the number that Rust adds.
pub fn describe(error: &std::io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or_default().to_owned()
}
