//! The operating system and the machine. Knows no Lua.

pub mod alternate_stack;
pub mod arch;
pub mod background;
pub mod clock;
pub mod credentials;
pub mod current;
pub mod descriptors;
pub mod elf;
pub mod errno;
pub mod failure;
pub mod guard;
pub mod heap;
pub mod local;
pub mod log;
pub mod manifest;
pub mod mapping;
pub mod next;
pub mod pages;
pub mod patch;
pub mod process;
pub mod ring;
pub mod stack;
pub mod task_limits;
pub mod waker;
