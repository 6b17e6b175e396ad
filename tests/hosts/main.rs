//! Real hosts under the real preload. docs/testing.md says how to run them and how to add one.

#![forbid(unsafe_code)]

#[macro_use]
mod harness;

mod allocator_chain;
mod attach;
mod budget;
mod control;
mod control_access;
mod cpu;
mod debug_files;
mod discovery;
mod doctor;
mod embedders;
mod endings;
mod faults;
mod fleet;
mod hard_stacks;
mod harm_faults;
mod harm_files;
mod harm_loading;
mod harm_memory;
mod harm_process;
mod harm_signals;
mod heap;
mod jit_causes;
mod jit_hints;
mod jit_report;
mod latency;
mod layouts;
mod leaks;
mod library;
mod life;
mod lua_modules;
mod many_threads;
mod memory;
mod misc;
mod mixed_stacks;
mod names;
mod native;
mod page;
mod rotation;
mod run_command;
mod stacks;
mod stepping;
mod stress;
mod sysprof_c;
mod ticks;
mod toggle;
mod trace_tables;
mod traces;
mod unfit_programs;
mod unharmed;
mod variables;
mod varied_stacks;

const SHOWS_COMMANDS: bool = true;
