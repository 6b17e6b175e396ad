//! The ways to start and stop recordings: Lua modules, Tarantool's C functions, and the socket of
//! the `ljprof` command.

pub mod control;
pub mod lua;
pub mod tarantool;
