//! What this machine's binaries and debug files add to a capture's native frames: the names that
//! the host could not find, and source lines. Only files of the recorded build are used.

mod dwarf;
mod lines;
mod names;
mod search;
mod symbols;

pub use lines::NativeLines;
pub use names::{Named, Names};

use std::path::PathBuf;

use clap::Args;

use crate::input::folder_parser;

#[derive(Args, Clone, Default)]
pub struct DebugFolders {
    /// Also look here for the debug files of native code; can be repeated
    #[arg(long = "debug-dir", value_name = "DIR", value_parser = folder_parser())]
    folders: Vec<PathBuf>,
}
