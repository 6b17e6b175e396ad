//! Load, fork and exit: makes the one session, and wires the layers together.

mod arrival;
mod last_thread;
mod life;
mod session;

// A unit test is not a host.
#[cfg(not(test))]
#[ctor::ctor(unsafe)]
fn on_load() {
    crate::sys::guard::contain(arrival::on_load);
}
