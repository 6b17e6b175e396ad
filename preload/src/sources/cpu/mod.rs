//! CPU time: timers on each thread's CPU clock, and a sample at each of their signals.

mod control;
mod gaps;
mod interrupt;
mod observer;
mod pace;
mod perf;
mod posix;
mod sampler;
mod silence;
mod this_thread;
mod thread_clock;
mod timers;

pub use self::observer::{TickObserver, observe_ticks};
pub use self::sampler::{between_ticks, on_signal, stop_perf_timer, timer_of, unwatch, watch};
