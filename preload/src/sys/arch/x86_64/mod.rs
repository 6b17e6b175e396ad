pub mod abandon;
pub mod code;
pub mod context;
pub mod entries;
pub mod linking;
pub mod platform;
pub mod thread;
pub mod unwind;
