//! The arguments of `ljprof heap`.

use std::path::PathBuf;

use clap::Args;

use crate::heap::Heap;

#[derive(Args)]
#[command(after_help = "\
Examples:
  ljprof report $(ljprof heap 4127)
  ljprof heap core.4127 -o crash.ljheap
  ljprof heap $(cat nginx.pid) --children -o workers/

A process that has libljprof.so loaded pauses only to be cloned. Any other is stopped while it is read.")]
pub struct HeapArgs {
    /// A process's id, or a core file
    #[arg(value_name = "PID|CORE")]
    target: PathBuf,
    /// The file to write, or a folder; `-` is stdout [default: EXECUTABLE-PID-TIME.ljheap]
    #[arg(short, long, visible_alias = "out", value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also take one of each descendant that runs LuaJIT, such as nginx's workers
    #[arg(long)]
    children: bool,
    /// Keep the start of each string, and the keys of maps; the file then holds the program's data
    #[arg(long)]
    strings: bool,
}

impl From<HeapArgs> for Heap {
    fn from(args: HeapArgs) -> Self {
        Self {
            target: args.target,
            output: args.output,
            children: args.children,
            has_strings: args.strings,
        }
    }
}
