//! Columns of figures, with a name at the end of each row.

use std::io::{self, Write};

use anstyle::Style;

use crate::style::COLUMNS;

/// Figures align to the right. The last column is never padded or cut, so its width is free.
pub fn write<const N: usize>(
    out: &mut dyn Write,
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows: Vec<_> = [headings.map(String::from)].into_iter().chain(rows).collect();
    if rows.len() == 1 {
        return Ok(());
    }
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    for (index, row) in rows.iter().enumerate() {
        let style = if index == 0 { COLUMNS } else { Style::new() };
        write!(out, "{style}")?;
        for (figure, width) in row[..N - 1].iter().zip(widths).filter(|&(_, width)| width > 0) {
            write!(out, "  {figure:>width$}")?;
        }
        writeln!(out, "  {}{style:#}", row[N - 1])?;
    }
    Ok(())
}
