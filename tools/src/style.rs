//! Colours. They are written always, and `anstream` takes them out again unless they go to a
//! terminal that wants them.

use std::io::{self, BufWriter, Write};

use anstream::{AutoStream, ColorChoice, StripStream};
use anstyle::{AnsiColor, Style};

pub const TITLE: Style = Style::new().bold();
pub const COLUMNS: Style = Style::new().dimmed();
pub const ALARM: Style = AnsiColor::Red.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();

/// Buffered, so it has to be flushed.
pub fn stdout() -> Box<dyn Write> {
    let out: Box<dyn Write> = Box::new(BufWriter::new(io::stdout().lock()));
    match AutoStream::choice(&io::stdout()) {
        ColorChoice::Never => Box::new(StripStream::new(out)),
        _ => out,
    }
}
