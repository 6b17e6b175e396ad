//! Fibers, requests and coroutines: their labels, their waits, and how long they keep the thread.

mod chooser;
pub mod fibers;
mod live;
pub mod own_labels;
pub mod pauses;
pub mod requests;
mod spans;
