//! The code that reads a VM, on images of its memory that are built here. No host runs.

mod cache;
mod image;
mod learn;
mod process;
mod program;
mod stack;
mod switches;
mod walker;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(11), failure_persistence: None, ..Config::default() }
}
