//! Executables and libraries: their files, their symbols and their unwind tables.

pub mod file;
pub mod identity;
pub mod symbols;
