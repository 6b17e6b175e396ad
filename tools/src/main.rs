//! The `ljprof` command. `cli` parses the arguments, and each subcommand has a module below it.
//!
//! Exit codes: 0 done, 1 failed, 2 wrong usage, 3 a regression found by `diff`.

#![deny(unsafe_code)]

mod arch;
mod attach;
mod cli;
mod control;
mod debug_files;
mod diagnosis;
mod diff;
mod doctor;
mod errors;
mod export;
mod facts;
mod flame;
mod heap;
mod html;
mod input;
mod library;
mod manifest;
mod out_of_memory;
mod output;
mod push;
mod report;
mod run;
mod style;
mod sys;
mod tarantool;
mod text;
mod top;
mod variables;
mod view;

fn main() -> std::process::ExitCode {
    cli::main()
}
