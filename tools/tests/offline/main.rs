//! The commands that read files, run as a user runs them.

mod bad_files;
mod budget;
mod debug_files;
mod diff;
mod exports;
mod folded;
mod heap;
mod history;
mod html;
mod jit;
mod latency;
mod manual;
mod memory;
mod merging;
mod native;
mod output;
mod pprof;
mod report;
mod sample;
mod support;
mod tarantool_dumps;
mod tarantool_export;
