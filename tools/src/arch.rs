//! All that the command knows of the processor, but for attaching.

pub struct Processor {
    /// As people call it.
    pub name: &'static str,
    /// `e_machine` of the programs that the library can be loaded into.
    pub elf_machine: u16,
    /// The system's loader for such programs, with glibc.
    pub loader: &'static str,
    /// Where the .deb puts the library, from the command's folder.
    pub debian_library: &'static str,
}

pub const PROCESSOR: Processor = match cfg!(target_arch = "aarch64") {
    true => Processor {
        name: "arm64",
        elf_machine: goblin::elf::header::EM_AARCH64,
        loader: "/lib/ld-linux-aarch64.so.1",
        debian_library: "../lib/aarch64-linux-gnu/libljprof.so",
    },
    false => Processor {
        name: "x86-64",
        elf_machine: goblin::elf::header::EM_X86_64,
        loader: "/lib64/ld-linux-x86-64.so.2",
        debian_library: "../lib/x86_64-linux-gnu/libljprof.so",
    },
};
