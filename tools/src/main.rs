//! The `ljprof` command.

#![forbid(unsafe_code)]

fn main() {}
