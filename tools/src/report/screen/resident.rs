//! The resident size beside the Lua heap, for a person.

use std::io::{self, Write};

use ljprof_core::analysis::{Recording, Sizes, Unit};

use crate::style::{ALARM, TITLE};
use crate::text::quantity;
use crate::view::resident::Resident;

fn bytes(bytes: u64) -> String {
    quantity(bytes as f64, Unit::Bytes)
}

fn course(Sizes { first, last, largest }: Sizes) -> String {
    let peak =
        (largest / 50 * 49 > first.max(last)).then(|| format!(" (up to {})", bytes(largest)));
    format!("{} to {}{}", bytes(first), bytes(last), peak.unwrap_or_default())
}

/// `is_filtered` if the heaps' figures may be of only a part.
pub fn write(
    out: &mut dyn Write,
    resident: &Resident,
    recording: &Recording,
    is_filtered: bool,
) -> io::Result<()> {
    let whose = if recording.processes.len() > 1 { ", summed over the processes" } else { "" };
    let lua = resident.lua.map(|lua| format!("; the Lua heap {}", course(lua)));
    writeln!(
        out,
        "\n{TITLE}Resident:{TITLE:#} {}{}{whose}",
        course(resident.sizes),
        lua.unwrap_or_default()
    )?;
    if is_filtered || !resident.outgrows_lua() {
        return Ok(());
    }
    let growth = bytes(resident.growth());
    if resident.lua.is_none() && recording.meta.native.is_none() {
        return writeln!(
            out,
            "  {ALARM}It grew by {growth}.{ALARM:#} To see where, record with LJPROF=all or `--mode all`"
        );
    }
    let place = if resident.lua.is_some() { ", and the Lua heap does not explain it" } else { "" };
    writeln!(out, "  {ALARM}It grew by {growth}{place}.{ALARM:#}")?;
    if recording.meta.native.is_none() {
        writeln!(
            out,
            "  To see malloc and Tarantool's tuples, record with LJPROF=native or `--mode native`"
        )
    } else if resident.is_unexplained() {
        writeln!(
            out,
            "  Most of it is in no heap that was recorded. It can be fragmentation, or memory from mmap:"
        )?;
        writeln!(
            out,
            "  stacks, shared dictionaries, files. `pmap -x PID` shows which mapping is large"
        )
    } else {
        let (heap, _) =
            resident.native.iter().max_by_key(|&&(_, bytes)| bytes).copied().unwrap_or_default();
        writeln!(out, "  `--heap {} --leaks` shows who holds the most", heap.name())
    }
}
