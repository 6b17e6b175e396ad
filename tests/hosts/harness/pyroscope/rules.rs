//! What Pyroscope asks of a request, with its default limits. What it would silently cut or
//! miscount is refused here.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;

use prost::Message;

use super::super::made_up::{SECOND, now};
use super::messages::{Pprof, Request};

type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    pub labels: Labels,
    pub time_nanos: i64,
    pub duration_nanos: i64,
    pub sample_types: Vec<String>,
    pub samples: Vec<Sample>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    /// Leaf first.
    pub frames: Vec<String>,
    pub labels: Labels,
    pub values: Vec<i64>,
}

impl Profile {
    pub fn total(&self, sample_type: &str) -> i64 {
        self.total_where(sample_type, |_| true)
    }

    pub fn total_where(&self, sample_type: &str, is_wanted: impl Fn(&Sample) -> bool) -> i64 {
        let column = self.sample_types.iter().position(|it| it == sample_type).expect(sample_type);
        self.samples.iter().filter(|it| is_wanted(it)).map(|it| it.values[column]).sum()
    }
}

fn require(holds: bool, rule: &str) -> Result<(), String> {
    holds.then_some(()).ok_or(rule.into())
}

pub fn admit(body: &[u8]) -> Result<Vec<Profile>, String> {
    let (mut profiles, mut bytes) = (Vec::new(), 0);
    for series in Request::decode(body).map_err(|it| it.to_string())?.series {
        let labels = label_set(series.labels.into_iter().map(|it| (it.name, it.value)).collect())?;
        require(
            ["__name__", "service_name"].iter().all(|it| labels.contains_key(*it)),
            "a name is missing",
        )?;
        for raw in series.profiles {
            let mut plain = Vec::new();
            bytes += flate2::read::GzDecoder::new(&raw.gzipped[..])
                .read_to_end(&mut plain)
                .map_err(|it| it.to_string())?;
            profiles
                .push(profile(Pprof::decode(&plain[..]).map_err(|it| it.to_string())?, &labels)?);
        }
    }
    require(bytes <= 2_000_000, "the request is over the burst size")?;
    require(!profiles.is_empty(), "no profiles received").map(|()| profiles)
}

fn label_set(pairs: Vec<(String, String)>) -> Result<Labels, String> {
    for (name, value) in &pairs {
        let is_word = name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
        require(
            is_word && name.starts_with(|it: char| !it.is_ascii_digit()),
            "invalid label name",
        )?;
        require(name.len() <= 1024 && value.len() <= 2048, "a label is too long")?;
    }
    let (count, labels) = (pairs.len(), Labels::from_iter(pairs));
    require(labels.len() == count, "duplicate label name").map(|()| labels)
}

fn profile(pprof: Pprof, series: &Labels) -> Result<Profile, String> {
    let text = |index: u64| {
        pprof.texts.get(index as usize).cloned().ok_or("a text is out of range".to_owned())
    };
    let window = now() - 3600 * SECOND..now() + 600 * SECOND;
    require(
        window.contains(&(pprof.time_nanos as u64)),
        "the profile is outside of the ingestion window",
    )?;
    require(pprof.samples.len() <= 16_000, "too many samples")?;
    require(text(0)?.is_empty() && pprof.period_type.is_some(), "malformed profile")?;
    let sample_types =
        pprof.sample_types.iter().map(|it| text(it.first)).collect::<Result<Vec<_>, _>>()?;
    require(!sample_types.is_empty() && !sample_types.concat().contains('-'), "bad sample types")?;
    let is_absolute = series.get("__delta__").is_some_and(|it| it == "false");
    require(
        is_absolute || !sample_types.concat().contains("alloc_"),
        "it would be taken for cumulative",
    )?;

    let names: HashMap<_, _> = pprof.functions.iter().map(|it| (it.id, it.name)).collect();
    let functions: HashMap<_, _> =
        pprof.locations.iter().map(|it| (it.id, it.lines[0].function)).collect();
    require(!names.contains_key(&0) && !functions.contains_key(&0), "an id is 0")?;
    let frame =
        |id| text(*functions.get(id).and_then(|it| names.get(it)).ok_or("an id is unknown")?);
    let mut samples = Vec::new();
    for sample in &pprof.samples {
        let pairs = sample.labels.iter().map(|it| Ok((text(it.first)?, text(it.second)?)));
        let labels = label_set(pairs.collect::<Result<_, String>>()?)?;
        require(labels.len() + series.len() <= 30, "too many labels")?;
        require(sample.locations.len() <= 1000, "the stack would be cut")?;
        require(
            sample.values.len() == sample_types.len() && sample.values.iter().all(|&it| it >= 0),
            "bad values",
        )?;
        let frames = sample.locations.iter().map(frame).collect::<Result<_, _>>()?;
        samples.push(Sample { frames, labels, values: sample.values.clone() });
    }
    let Pprof { time_nanos, duration_nanos, .. } = pprof;
    Ok(Profile { labels: series.clone(), time_nanos, duration_nanos, sample_types, samples })
}
