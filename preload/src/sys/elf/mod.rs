//! Executables and libraries: their files, their symbols and their unwind tables.

pub mod debug_file;
pub mod dynamic;
pub mod file;
pub mod identity;
pub mod image;
pub mod symbols;
pub mod unwind;
