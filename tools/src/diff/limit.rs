//! The value of `--fail-above`.

use ljprof_core::analysis::{Metric, Unit};
use ljprof_core::settings::size;

use super::change::Change;

#[derive(Clone)]
pub struct Limit {
    pub text: String,
    measure: Measure,
}

#[derive(Clone, Copy)]
enum Measure {
    Percent(f64),
    Absolute(f64, Unit),
}

#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Passed,
    /// Over the limit, but sampling alone could have done that.
    WithinError,
    Failed,
}

impl Limit {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let word = text.trim().to_ascii_lowercase();
        let number =
            |text: &str| text.trim().parse().ok().filter(|it| (0.0..f64::MAX).contains(it));
        let measure = if let Some(percent) = word.strip_suffix('%') {
            number(percent).map(Measure::Percent)
        } else if let Some(count) = number(&word) {
            Some(if count == 0.0 {
                Measure::Percent(0.0)
            } else {
                Measure::Absolute(count, Unit::Blocks)
            })
        } else if let Some(bytes) = size(&word) {
            Some(Measure::Absolute(bytes as f64, Unit::Bytes))
        } else {
            let time = humantime::parse_duration(&word).ok();
            time.map(|time| Measure::Absolute(time.as_nanos() as f64 / 1e3, Unit::Microseconds))
        };
        let measure = measure.ok_or("expected a growth such as 5%, 2MiB, 300ms or 1000")?;
        Ok(Self { text: text.trim().into(), measure })
    }

    /// The cause, if its unit is not that of `metric`.
    pub fn misfit(&self, metric: Metric) -> Option<String> {
        let example = match metric.unit() {
            Unit::Microseconds => "a time such as 300ms",
            Unit::Bytes => "a size such as 2MiB",
            Unit::Blocks => "a count such as 1000",
        };
        matches!(self.measure, Measure::Absolute(_, unit) if unit != metric.unit()).then(|| {
            let (text, metric) = (&self.text, metric.name());
            format!(
                "--fail-above {text} does not fit {metric}, which takes a percentage or {example}"
            )
        })
    }

    /// The growth that is allowed, in the metric's unit.
    pub fn allowance(&self, total: Change) -> f64 {
        match self.measure {
            Measure::Percent(percent) => total.before * percent / 100.0,
            Measure::Absolute(value, _) => value,
        }
    }

    pub fn judge(&self, total: Change) -> Verdict {
        match total.growth() > self.allowance(total) {
            false => Verdict::Passed,
            true if total.is_significant() => Verdict::Failed,
            true => Verdict::WithinError,
        }
    }
}
