//! Where a recording ends up: a format, and a destination for its bytes.

mod capture_files;
mod destination;
mod format;
mod ledger;
mod own_file;
mod plain;
mod shared_folder;
mod writer_thread;

pub use self::capture_files::CaptureFiles;
pub use self::destination::{Destination, Failure};
pub use self::format::{Format, MakeFormat};
pub use self::ledger::SharedLedger;
pub use self::plain::{Nowhere, PlainFile};
pub use self::writer_thread::{Command, Paused, Report, Reporter, WriteQueue, WriterHandle};
