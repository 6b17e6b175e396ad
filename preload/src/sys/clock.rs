//! Clocks, in nanoseconds. Signal-safe. One that cannot be read gives 0.

use nix::time::{ClockId, clock_gettime};

pub const SECOND: u64 = 1_000_000_000;

#[inline]
pub fn read(clock: ClockId) -> u64 {
    clock_gettime(clock).map_or(0, |time| time.tv_sec() as u64 * SECOND + time.tv_nsec() as u64)
}

#[inline]
pub fn now() -> u64 {
    read(ClockId::CLOCK_MONOTONIC)
}

pub fn unix() -> u64 {
    read(ClockId::CLOCK_REALTIME)
}

pub fn process_cpu() -> u64 {
    read(ClockId::CLOCK_PROCESS_CPUTIME_ID)
}

pub fn own_cpu() -> u64 {
    read(ClockId::CLOCK_THREAD_CPUTIME_ID)
}

/// The CPU clock of any of our threads, as the kernel numbers it.
pub fn of_thread(id: u32) -> ClockId {
    const PER_THREAD_SCHEDULER_CLOCK: i32 = 6;
    ClockId::from_raw(!(id as i32) << 3 | PER_THREAD_SCHEDULER_CLOCK)
}

/// As `of_thread`, less the time in the kernel. It moves only at the kernel's tick.
pub fn user_time_of_thread(id: u32) -> ClockId {
    const PER_THREAD_USER_CLOCK: i32 = 5;
    ClockId::from_raw(!(id as i32) << 3 | PER_THREAD_USER_CLOCK)
}
