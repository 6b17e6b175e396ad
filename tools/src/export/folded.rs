//! One line for each stack, as flame graph tools take them.

use std::io::{self, Write};

use ljprof_core::analysis::Metric;

use crate::view::{Rounding, Step, View};

pub fn write(out: &mut dyn Write, view: &View, metric: Metric) -> io::Result<()> {
    let (weights, mut rounding) = (view.weights(metric), Rounding::default());
    let totals = view.tree.totals(&weights);
    let mut path = Vec::new();
    for step in view.tree.walk(|node| totals[node].value > 0.0) {
        let Step::Enter(node) = step else {
            path.pop();
            continue;
        };
        path.push(view.tree.frame(node).text.replace(';', r"\x3b"));
        let weight = rounding.whole(weights[node].value);
        if weight > 0 {
            writeln!(out, "{} {weight}", path.join(";"))?;
        }
    }
    Ok(())
}
