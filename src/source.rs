//! The seam between file formats and the profile model. Offline.

use std::io;

use crate::event::{Event, Meta};

/// A recording being read, in whichever format.
///
/// A source vouches for its events: each function and stack that they name has been defined.
pub trait Source {
    fn meta(&self) -> &Meta;

    /// Appends the next few events, or none at the end. Those appended before an error are
    /// good; the source is not to be read after one.
    fn read(&mut self, events: &mut Vec<Event>) -> Result<(), ReadError>;
}

/// Why a file cannot be read, or cannot be read any further.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("the file is empty")]
    Empty,
    #[error("not an ljprof capture, nor a file of Tarantool's profilers")]
    Foreign,
    #[error(
        "written by a newer ljprof (format version {found}, and this one reads up to {known}); \
         upgrade to read it"
    )]
    Newer { found: u32, known: u32 },
    #[error(
        "written by a newer Tarantool ({part} version {found}, and this ljprof reads up to {known})"
    )]
    NewerTarantool { part: &'static str, found: u8, known: u8 },
    #[error("Tarantool's {part} version {found} is not supported")]
    OlderTarantool { part: &'static str, found: u8 },
    #[error("the file holds {holds}, which `{command}` reads")]
    OtherStream { holds: &'static str, command: &'static str },
    #[error("the file is cut short at byte {offset}")]
    Cut { offset: u64 },
    #[error("the file is damaged at or after byte {offset}: {cause}")]
    Damaged { offset: u64, cause: &'static str },
    #[error("the file is over the limit of {0}")]
    TooLarge(&'static str),
    #[error(transparent)]
    Io(#[from] io::Error),
}
