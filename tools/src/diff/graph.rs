//! The differential flame graph.

use std::io::Write;

use anyhow::Result;

use super::change::{Amounts, Change};
use super::outcome::Outcome;
use super::screen::{scaling, summary};
use crate::facts::describe_metric;
use crate::flame::{Flame, GREY, Look, Rgb};
use crate::text::unit_name;
use crate::view::Rounding;

/// For the least change, and for a stack that is new or gone.
const GREW: [Rgb; 2] = [[252, 214, 204], [240, 84, 68]];
const SHRANK: [Rgb; 2] = [[206, 224, 250], [84, 140, 240]];

pub fn write(out: &mut dyn Write, outcome: &Outcome) -> Result<()> {
    let comparison = outcome.comparison;
    let (metric, unit) = (comparison.metric, comparison.metric.unit());
    let scaling = scaling(outcome).map_or(String::new(), |it| format!("; before is {it}"));
    let flame = Flame {
        title: format!(
            "{}: {}{scaling}",
            describe_metric(metric),
            summary(comparison.total(), unit)
        ),
        legend: &[
            ("grew", GREW[1]),
            ("shrank", SHRANK[1]),
            ("same, or within sampling error", GREY),
        ],
        root_colour: colour(comparison.total()),
        unit: format!("{} as the mean of both runs", unit_name(unit)),
        factor: 0.5,
    };
    // Both runs count in a width, or what is gone would not show.
    let mut rounding = Rounding::default();
    let width = |&amounts: &Amounts| {
        let Change { before, after, .. } = comparison.scale.change(amounts);
        rounding.whole(before + after)
    };
    let own: Vec<_> = comparison.own.iter().map(width).collect();
    flame.write(out, &comparison.tree, &own, |node| {
        let change = comparison.scale.change(comparison.totals[node]);
        Look {
            name: comparison.tree.frame(node).label.text.clone(),
            figures: summary(change, unit),
            colour: colour(change),
        }
    })
}

fn colour(change: Change) -> Rgb {
    if !change.is_significant() {
        return GREY;
    }
    let [pale, full] = if change.growth() > 0.0 { GREW } else { SHRANK };
    let strength = change.growth().abs() / change.before.max(change.after);
    [0, 1, 2].map(|at| {
        (f64::from(pale[at]) * (1.0 - strength) + f64::from(full[at]) * strength).round() as u8
    })
}
