//! Parsers for the values that several commands take.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PathBufValueParser, PossibleValue, PossibleValuesParser, TypedValueParser};
use ljprof_core::analysis::Metric;
use ljprof_core::event::HeapKind;

use crate::facts::{describe_heap, describe_metric};

/// Makes a plain enum the value of a flag, with a name and a help text for each variant.
macro_rules! choices {
    ($type:ty { $($variant:ident => $name:literal: $help:literal,)+ }) => {
        impl clap::ValueEnum for $type {
            fn value_variants<'a>() -> &'a [Self] {
                &[$(Self::$variant),+]
            }

            fn to_possible_value(&self) -> Option<clap::builder::PossibleValue> {
                Some(match self {
                    $(Self::$variant => clap::builder::PossibleValue::new($name).help($help),)+
                })
            }
        }
    };
}
pub(super) use choices;

pub fn folder_parser() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new()
        .try_map(|path| path.is_dir().then_some(path).ok_or("it is not a folder"))
}

pub fn metric_parser() -> impl TypedValueParser<Value = Metric> {
    let values =
        Metric::ALL.map(|metric| PossibleValue::new(metric.name()).help(describe_metric(metric)));
    PossibleValuesParser::new(values).try_map(|name| {
        Metric::ALL.into_iter().find(|metric| metric.name() == name).ok_or("unknown metric")
    })
}

pub fn heap_parser() -> impl TypedValueParser<Value = HeapKind> {
    let values =
        HeapKind::ALL.map(|heap| PossibleValue::new(heap.name()).help(describe_heap(heap)));
    PossibleValuesParser::new(values).try_map(|name| {
        HeapKind::ALL
            .into_iter()
            .find(|heap| name.eq_ignore_ascii_case(heap.name()))
            .ok_or("unknown heap")
    })
}

/// A bare number is in seconds.
pub fn parse_time(text: &str) -> Result<Duration, String> {
    let parsed = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    parsed.ok_or_else(|| "expected a time such as 250ms, 1.5s or 2m30s".into())
}
