//! Columns of figures, with a name at the end of each row.

use std::io::{self, Write};

use anstyle::Style;

use crate::style::COLUMNS;
use crate::view::Label;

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

/// The rows of one stack, which is leaf first: `figures` with the leaf, and then some callers.
pub fn stack_rows<'a, const N: usize>(
    mut figures: [String; N],
    mut frames: impl Iterator<Item = &'a Label>,
) -> Vec<[String; N]> {
    const FRAMES: usize = 6;
    figures[N - 1] = frames.next().map(|leaf| leaf.text.clone()).unwrap_or_default();
    let mut callers: Vec<_> = frames.by_ref().take(FRAMES - 1).map(|it| it.text.clone()).collect();
    match (frames.next(), frames.count()) {
        (root, 0) => callers.extend(root.map(|it| it.text.clone())),
        (_, more) => callers.push(format!("({} more)", more + 1)),
    }
    [figures].into_iter().chain(callers.iter().map(|it| remark(format!("  <- {it}")))).collect()
}

/// A row with no figures.
pub fn remark<const N: usize>(text: String) -> [String; N] {
    let mut row = [const { String::new() }; N];
    row[N - 1] = text;
    row
}
