//! One line for each stack, as flame graph tools take them.

use std::io::{self, Write};

use ljprof_core::profile::Metric;

use crate::view::View;

pub fn write(out: &mut dyn Write, view: &View, metric: Metric) -> io::Result<()> {
    view.each_stack(metric, |path, weight| {
        let weight = weight.value.round() as u64;
        if weight == 0 {
            return Ok(());
        }
        for (depth, label) in path.iter().enumerate() {
            let separator = if depth == 0 { "" } else { ";" };
            write!(out, "{separator}{}", label.text.replace(';', r"\x3b"))?;
        }
        writeln!(out, " {weight}")
    })
}
