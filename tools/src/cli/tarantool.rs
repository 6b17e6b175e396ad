//! The arguments of `ljprof memprof` and `ljprof sysprof`.

use std::path::PathBuf;

use clap::Args;

use super::inputs::DebugArgs;
use crate::tarantool::{Memprof, Sysprof};

#[derive(Args)]
#[command(after_help = "\
Examples:
  ljprof memprof memprof.bin
  ljprof memprof app.ljprof --leak-only --human-readable")]
pub struct MemprofArgs {
    /// A file from misc.memprof, or a capture made with LJPROF_MEM_INTERVAL=all
    file: PathBuf,
    #[command(flatten)]
    debug: DebugArgs,
    /// Print only the heap summary and the aliases
    #[arg(long)]
    leak_only: bool,
    /// Give sizes in KiB, MiB and GiB
    #[arg(long)]
    human_readable: bool,
}

impl From<MemprofArgs> for Memprof {
    fn from(args: MemprofArgs) -> Self {
        Self {
            file: args.file,
            debug: args.debug.into(),
            leak_only: args.leak_only,
            human_readable: args.human_readable,
        }
    }
}

#[derive(Args)]
#[command(after_help = "\
Example:
  ljprof sysprof sysprof.bin > cpu.folded")]
pub struct SysprofArgs {
    /// A file from misc.sysprof, or a capture
    file: PathBuf,
    #[command(flatten)]
    debug: DebugArgs,
}

impl From<SysprofArgs> for Sysprof {
    fn from(args: SysprofArgs) -> Self {
        Self { file: args.file, debug: args.debug.into() }
    }
}
