//! Takes a snapshot of the process in a core file. It needs neither the program nor its libraries.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use goblin::container::{Container, Ctx, Endian};
use goblin::elf::program_header::{PF_W, PT_LOAD, PT_NOTE, ProgramHeader};
use goblin::elf::{Elf, header, note};
use ljprof_core::event::{Freezing, Meta, Snapshot, Text};
use ljprof_core::luajit::Memory;
use ljprof_core::snapshot::{Heaps, Origins};

use super::copied::{Copied, find_vms, unix_nanos};

const NOT_A_CORE: &str = "it is no process id, and no core file of a 64-bit Linux program; \
                          one that systemd has compressed needs `coredumpctl dump -o FILE`";
const CUT: &str = "it is cut short, as by `ulimit -c` or a full disk";
/// More than the notes of any process take.
const MOST_NOTE_BYTES: u64 = 64 << 20;

struct Core {
    file: File,
    /// In order of address.
    segments: Vec<ProgramHeader>,
}

impl Memory for Core {
    fn read(&self, mut address: u64, mut into: &mut [u8]) -> Option<()> {
        while !into.is_empty() {
            let segment = self.segments
                [..self.segments.partition_point(|it| it.p_vaddr <= address)]
                .last()?;
            let rest =
                segment.p_filesz.checked_sub(address - segment.p_vaddr).filter(|&it| it > 0)?;
            let piece = into.split_off_mut(..into.len().min(rest as usize))?;
            self.file
                .read_exact_at(piece, segment.p_offset.checked_add(address - segment.p_vaddr)?)
                .ok()?;
            address = address.checked_add(piece.len() as u64)?;
        }
        Some(())
    }
}

pub fn snapshot(path: &Path, has_strings: bool) -> Result<Vec<u8>> {
    let facts = path.metadata()?;
    ensure!(facts.is_file(), NOT_A_CORE);
    let file = File::open(path)?;
    let read = |offset, length: u64| {
        let mut bytes = vec![0; length as usize];
        file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
    };
    let head = read(0, 64).and_then(|bytes| Elf::parse_header(&bytes).ok());
    let head = head
        .filter(|it| it.e_type == header::ET_CORE && it.e_phentsize == 56)
        .context(NOT_A_CORE)?;
    let table = read(head.e_phoff, 56 * u64::from(head.e_phnum)).context(CUT)?;
    let mut segments = ProgramHeader::parse(
        &table,
        0,
        head.e_phnum.into(),
        Ctx::new(Container::Big, Endian::Little),
    )
    .context(NOT_A_CORE)?;
    let is_cut = segments.iter().any(|it| it.p_offset.saturating_add(it.p_filesz) > facts.len());
    let notes = segments
        .iter()
        .find(|it| it.p_type == PT_NOTE)
        .and_then(|it| read(it.p_offset, it.p_filesz.min(MOST_NOTE_BYTES)));
    let meta = Meta {
        started_unix_nanos: unix_nanos(facts.modified()?),
        snapshot: Some(Snapshot {
            method: Freezing::CoreFile,
            pause_nanos: 0,
            attempts: 1,
            has_strings,
        }),
        ..notes.and_then(|notes| describe(&notes)).unwrap_or_default()
    };
    segments
        .iter_mut()
        .for_each(|it| it.p_filesz = it.p_filesz.min(facts.len().saturating_sub(it.p_offset)));
    segments.retain(|it| {
        it.p_type == PT_LOAD && it.p_filesz > 0 && it.p_vaddr < 1 << 56 && it.p_filesz < 1 << 56
    });
    segments.sort_by_key(|it| it.p_vaddr);
    let core = Core { file, segments };
    let writable = core.segments.iter().filter(|it| it.p_flags & PF_W != 0);
    let (vms, image) = (
        find_vms(&core, writable.map(|it| it.p_vaddr..it.p_vaddr + it.p_filesz)),
        Copied::new(&core),
    );
    let Some(heaps) = Heaps::take(&image, &vms, true) else {
        bail!(match () {
            () if is_cut => CUT,
            () if vms.is_empty() => "it has no VM of LuaJIT 2.1",
            () =>
                "its objects do not add up to the collector's count: the heap was damaged, or in the middle of a change",
        });
    };
    let mut file = Vec::new();
    heaps.write(&mut file, &image, &meta, &Origins::default())?;
    Ok(file)
}

/// From the note `prpsinfo`, whose texts are cut to 15 and 79 bytes.
fn describe(mut notes: &[u8]) -> Option<Meta> {
    let text = |bytes: &[u8]| bytes.split(|&byte| byte == 0).next().unwrap_or_default().to_vec();
    loop {
        let word =
            |bytes: &[u8], at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
        let (start, length) =
            (12 + (word(notes, 0)? as usize).next_multiple_of(4), word(notes, 4)? as usize);
        if word(notes, 8)? == note::NT_PRPSINFO {
            let facts = notes.get(start..start + length)?;
            let arguments = text(facts.get(56..136)?)
                .split(|&it| it == b' ')
                .filter(|it| !it.is_empty())
                .map(Text::from)
                .collect();
            return Some(Meta {
                pid: word(facts, 24)?,
                executable: text(&facts[40..56]).into(),
                arguments,
                ..Meta::default()
            });
        }
        notes = notes.get(start + length.next_multiple_of(4)..)?;
    }
}
