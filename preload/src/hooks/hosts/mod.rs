//! Finds and patches the schedulers of the hosts that we know.

mod nginx;
mod older_fibers;
mod patches;
mod tarantool;

use self::patches::Host;
pub use self::patches::install;
use crate::sys::elf::file::ElfFile;

/// The host that this file may be.
pub fn recognize(elf: &ElfFile) -> Option<&'static Host> {
    [&nginx::HOST, &tarantool::HOST]
        .into_iter()
        .find(|host| host.signs.iter().all(|it| elf.may_export(it)))
}

pub fn is_tarantool(elf: &ElfFile) -> bool {
    recognize(elf).is_some_and(|host| std::ptr::eq(host, &tarantool::HOST))
}
