//! `ljprof report` and `ljprof export`, run as a user runs them, on captures made up here.

mod bad_files;
mod folded;
mod report;
mod sample;
mod support;
