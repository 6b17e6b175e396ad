//! A folder that many processes share, and `ljprof push`.

mod folder;
mod nginx;
mod requests;
mod slices;

use std::path::Path;

use crate::harness::pyroscope::Pyroscope;
use crate::harness::{Launch, product};

const HANDLER: &str = "tests/hosts/lua/fleet_handler.lua";

fn push(folder: &Path, server: &Pyroscope) -> Launch {
    product::ljprof(&["push", "--to", &server.url()]).arg(folder)
}

fn folder_with(capture: Vec<u8>) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("app.ljprof"), capture).unwrap();
    folder
}
