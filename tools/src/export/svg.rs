//! A flame graph of one metric.

use std::io::Write;

use anyhow::Result;
use ljprof_core::analysis::Metric;

use super::category::Category;
use crate::facts::describe_metric;
use crate::flame::{Flame, GREY, Look, Rgb};
use crate::text::{estimate, percent, unit_name};
use crate::view::{Rounding, View};

pub fn write(out: &mut dyn Write, name: &str, view: &View, metric: Metric) -> Result<()> {
    let (tree, own) = (&view.tree, view.weights(metric));
    let (estimates, total) = (tree.totals(&own), view.profile.total(metric));
    let flame = Flame {
        title: format!("{name}: {}, {}", describe_metric(metric), estimate(total, metric.unit())),
        legend: &Category::ALL.map(|category| (category.name(), colour(category))),
        root_colour: GREY,
        unit: unit_name(metric.unit()).into(),
        factor: 1.0,
    };
    flame.write(out, tree, &Rounding::all(&own), |node| {
        let (label, weight) = (tree.frame(node), estimates[node]);
        let share = percent(weight.value, total.value);
        Look {
            name: label.text.clone(),
            figures: format!("{}, {share}", estimate(weight, metric.unit())),
            colour: colour(Category::of(label)),
        }
    })
}

fn colour(category: Category) -> Rgb {
    match category {
        Category::Lua => [244, 212, 130],
        Category::Compiled => [126, 211, 146],
        Category::Builtin => [204, 184, 244],
        Category::Native => [170, 204, 242],
        Category::Collector => [244, 138, 124],
        Category::Compiler => [120, 206, 206],
        Category::Other => GREY,
    }
}
