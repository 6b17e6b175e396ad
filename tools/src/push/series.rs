//! Labels a profile as Pyroscope wants, and makes the body of its request.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::{Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use ljprof_core::event::Meta;
use prost::Message;
use rustc_hash::FxHashMap;

use crate::errors::WrongUsage;
use crate::export::pprof::message::Profile;
use crate::text::{base_name, plain};

/// Those of a sample become the series' own, of which it takes 30. It adds some itself.
const MOST_LABELS: usize = 24;
const MOST_TAGS: usize = 10;
const LONGEST_TAG: usize = 1024;
/// These are kept when a sample has too many. The first four keep processes' series apart.
const FOREMOST: [&str; 9] =
    ["host", "process", "pid", "vm", "procedure", "uri", "phase", "fiber", "thread"];

#[derive(Message)]
struct PushRequest {
    #[prost(message, repeated, tag = "1")]
    series: Vec<RawSeries>,
}

#[derive(Message)]
struct RawSeries {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<Pair>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<RawSample>,
}

#[derive(Message)]
struct Pair {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct RawSample {
    #[prost(bytes = "vec", tag = "1")]
    gzipped_profile: Vec<u8>,
}

pub struct Series {
    pub service: Option<String>,
    tags: BTreeMap<String, String>,
}

pub fn parse_tag(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE, such as env=prod")?;
    let (key, value) = (key.trim(), value.trim());
    match key {
        _ if key.is_empty() || value.is_empty() => Err("expected KEY=VALUE, such as env=prod"),
        _ if key.len().max(value.len()) > LONGEST_TAG => {
            Err("a key or a value can have 1024 bytes")
        }
        _ if key.starts_with("__") => {
            Err("Pyroscope keeps the names that begin with __ for itself")
        }
        "service_name" => Err("use --service for that"),
        "pid" | "vm" => Err("ljprof sets that label, to keep the processes apart"),
        _ => Ok((label_name(key), value.into())),
    }
}

/// Only letters, digits and `_`, with no digit first, and not one of Pyroscope's own.
fn label_name(key: &str) -> String {
    let name: String =
        key.chars().map(|it| if it.is_ascii_alphanumeric() { it } else { '_' }).collect();
    let is_fit = !name.starts_with(|it: char| it.is_ascii_digit())
        && !name.starts_with("__")
        && !name.is_empty();
    if is_fit { name } else { format!("label_{name}") }
}

impl Series {
    pub fn new(service: Option<String>, tags: Vec<(String, String)>) -> Result<Self> {
        ensure!(
            tags.len() <= MOST_TAGS,
            WrongUsage::new(format!(
                "there can be {MOST_TAGS} tags, since Pyroscope limits the labels"
            ))
        );
        Ok(Self { service, tags: tags.into_iter().collect() })
    }

    /// `name` is the kind of profile.
    pub fn labels(&self, name: &str, meta: &Meta) -> BTreeMap<String, String> {
        let program = Some(plain(base_name(&meta.executable))).filter(|it| !it.is_empty());
        let service = self.service.clone().or(program).unwrap_or("luajit".into());
        // Its older storage would otherwise subtract each profile's allocations from the next one's.
        let own = [("__name__", name), ("__delta__", "false"), ("service_name", &service)];
        own.map(|(key, value)| (key.into(), value.into()))
            .into_iter()
            .chain(self.tags.clone())
            .collect()
    }
}

pub fn fit_sample_labels(profile: &mut Profile, series: &BTreeMap<String, String>) {
    let mut samples = std::mem::take(&mut profile.samples);
    let (mut by_name, mut by_key) = (BTreeMap::new(), FxHashMap::default());
    for sample in &mut samples {
        sample.labels.retain_mut(|label| {
            let key = *by_key.entry(label.key).or_insert_with(|| {
                let name = label_name(&profile.string_table[label.key as usize]);
                (!series.contains_key(&name))
                    .then(|| *by_name.entry(name).or_insert_with_key(|it| profile.add_text(it)))
            });
            key.map(|key| label.key = key).is_some()
        });
        sample.labels.sort_by_cached_key(|label| {
            let name = &*profile.string_table[label.key as usize];
            (!FOREMOST.contains(&name), name)
        });
        sample.labels.dedup_by_key(|label| label.key);
        sample.labels.truncate(MOST_LABELS - series.len());
    }
    profile.samples = samples;
}

pub fn request(labels: &BTreeMap<String, String>, profile: &Profile) -> io::Result<Vec<u8>> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(&profile.encode_to_vec())?;
    let labels = labels.clone().into_iter().map(|(name, value)| Pair { name, value }).collect();
    let samples = vec![RawSample { gzipped_profile: gzip.finish()? }];
    Ok(PushRequest { series: vec![RawSeries { labels, samples }] }.encode_to_vec())
}
