//! What the formats that are JSON share.

use std::io::{self, Write};

use anyhow::Result;

pub fn write_json(out: &mut dyn Write, value: &impl serde::Serialize) -> Result<()> {
    // As an `io::Error`, so that a closed pipe is known for one.
    serde_json::to_writer(&mut *out, value).map_err(io::Error::from)?;
    Ok(writeln!(out)?)
}
