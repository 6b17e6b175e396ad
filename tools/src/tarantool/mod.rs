//! `ljprof memprof` and `ljprof sysprof`: the reports of Tarantool's parsers.

mod convert;

pub use convert::{Converted, Stream};

use std::io::{self, BufWriter, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use ljprof_core::source::ReadError;
use ljprof_core::tarantool::report::{self, Units};
use ljprof_core::tarantool::{
    ByteReader, CpuStacks, EventFolder, MemoryEvents, Symbols, heap_delta,
};

use crate::debug_files::DebugFolders;
use crate::input::{Opened, Origin, cut_message, print_warning, tolerate_cut};
use convert::Replay;

pub struct Memprof {
    pub file: PathBuf,
    pub debug: DebugFolders,
    pub leak_only: bool,
    pub human_readable: bool,
}

pub struct Sysprof {
    pub file: PathBuf,
    pub debug: DebugFolders,
}

impl Memprof {
    pub fn run(self) -> Result<ExitCode> {
        let opened = Opened::new(&self.file)?;
        let name = opened.name.clone();
        let (symbols, events, error) = match opened.origin {
            Origin::Tarantool => parse_memory(opened.file).context(name.clone())?,
            // By way of Tarantool's format, so that there is one set of rules for charging.
            Origin::Ljprof => {
                let mut converted = Converted::new(opened, Stream::Memory, &self.debug)?;
                let parsed = parse_memory(&mut converted).context(name.clone())?;
                converted.finish()?;
                parsed
            }
        };
        warn_of_cut(&name, error, !events.is_empty())?;

        let units = if self.human_readable { Units::HumanReadable } else { Units::Bytes };
        print(|out| {
            if !self.leak_only {
                report::write_events(out, &events, units)?;
            }
            report::write_heap_summary(out, &heap_delta(&events), units)?;
            report::write_aliases(out, &symbols)
        })
    }
}

impl Sysprof {
    pub fn run(self) -> Result<ExitCode> {
        let opened = Opened::new(&self.file)?;
        let name = opened.name.clone();
        let stacks = match opened.origin {
            Origin::Tarantool => {
                let mut reader = ByteReader::new(opened.file);
                let mut symbols = Symbols::parse(&mut reader).context(name.clone())?;
                let (stacks, error) = CpuStacks::parse(&mut reader, &mut symbols);
                warn_of_cut(&name, error, !stacks.counts.is_empty())?;
                stacks
            }
            Origin::Ljprof => {
                let mut replay = Replay::new(opened, Stream::Cpu, &self.debug)?;
                let mut folder = EventFolder::default();
                while replay.step(|event| folder.push(event)) {}
                replay.finish()?;
                folder.finish()
            }
        };
        if stacks.counts.is_empty() {
            print_warning(&name, "it holds no CPU samples");
        }
        print(|out| report::write_cpu_stacks(out, &stacks))
    }
}

fn parse_memory(file: impl Read) -> Result<(Symbols, MemoryEvents, Option<ReadError>)> {
    let mut reader = ByteReader::new(file);
    let mut symbols = Symbols::parse(&mut reader)?;
    let (events, error) = MemoryEvents::parse(&mut reader, &mut symbols);
    Ok((symbols, events, error))
}

fn warn_of_cut(name: &str, error: Option<ReadError>, has_events: bool) -> Result<()> {
    if let Some(offset) = tolerate_cut(name, error, has_events)? {
        print_warning(name, &cut_message(offset));
    }
    Ok(())
}

fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<ExitCode> {
    let mut out = BufWriter::new(io::stdout().lock());
    write(&mut out).and_then(|()| out.flush()).context("cannot write to stdout")?;
    Ok(ExitCode::SUCCESS)
}
