//! CPU time: timers on each thread's CPU clock, and a sample at each of their signals.

mod observer;
mod pace;
mod sampler;
mod timer;

pub use self::observer::{TickObserver, observe_ticks};
pub use self::sampler::{on_signal, stop_perf_timer, watch};
pub use self::timer::source as timer_of;
