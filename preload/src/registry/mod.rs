//! The VMs, threads and loaded objects that we know of, and the tokens that say who may use them.

pub mod attached;
pub mod code_lock;
pub mod context;
pub mod coroutines;
pub mod epochs;
pub mod lua_api;
pub mod objects;
pub mod runtimes;
mod slot_index;
pub mod spares;
pub mod tasks;
pub mod threads;
pub mod visits;
pub mod vms;
