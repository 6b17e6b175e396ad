//! Splits a profile into parts that Pyroscope takes, with its default limits.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use prost::Message;
use rustc_hash::FxBuildHasher;

use crate::export::pprof::message::{Function, Line, Location, PprofSample, Profile};

const MOST_SAMPLES: usize = 16_000;
/// Before compression. It refuses 4 MiB, and its limit on the rate lets no more than 2 MB through.
const MOST_BYTES: usize = 1 << 20;
/// It would cut the innermost frames off a deeper stack.
const MOST_FRAMES: usize = 1000;
/// It takes profiles with the same labels and the same millisecond for copies.
const STEP_NANOS: i64 = 1_000_000;

pub fn split(mut whole: Profile) -> Vec<Profile> {
    let mut samples = std::mem::take(&mut whole.samples);
    let truncated = add_location(&mut whole, "[truncated]");
    for PprofSample { location_ids, .. } in
        samples.iter_mut().filter(|it| it.location_ids.len() > MOST_FRAMES)
    {
        location_ids.splice(MOST_FRAMES - 1.., [truncated]);
    }
    let (mut left, mut parts): (Vec<_>, Vec<Profile>) =
        (samples.chunks(MOST_SAMPLES).rev().collect(), Vec::new());
    while let Some(samples) = left.pop() {
        let mut part = part(&whole, samples);
        if part.encoded_len() > MOST_BYTES && samples.len() > 1 {
            let (first, second) = samples.split_at(samples.len() / 2);
            left.extend([second, first]);
        } else {
            part.time_nanos = part.time_nanos.saturating_add(STEP_NANOS * parts.len() as i64);
            parts.push(part);
        }
    }
    parts
}

fn add_location(profile: &mut Profile, name: &str) -> u64 {
    let (function_id, id) =
        (profile.functions.len() as u64 + 1, profile.locations.len() as u64 + 1);
    let (name, mapping_id) = (profile.add_text(name), profile.mappings[0].id);
    profile.functions.push(Function { id: function_id, name, ..Function::default() });
    profile.locations.push(Location { id, mapping_id, lines: vec![Line { function_id, line: 0 }] });
    id
}

/// With only what its samples use. In `whole`, an id is one more than its place.
fn part(whole: &Profile, samples: &[PprofSample]) -> Profile {
    let used: BTreeSet<_> = samples.iter().flat_map(|it| &it.location_ids).collect();
    let locations: Vec<_> =
        used.into_iter().map(|&id| whole.locations[id as usize - 1].clone()).collect();
    let used: BTreeSet<_> =
        locations.iter().flat_map(|it| &it.lines).map(|it| it.function_id).collect();
    let mut part = Profile {
        sample_types: whole.sample_types.clone(),
        samples: samples.to_vec(),
        mappings: whole.mappings.clone(),
        functions: used.into_iter().map(|id| whole.functions[id as usize - 1].clone()).collect(),
        locations,
        string_table: Vec::new(),
        period_type: whole.period_type.clone(),
        comments: Vec::new(),
        ..*whole
    };
    let mut texts: IndexSet<_, FxBuildHasher> = [0].into_iter().collect();
    part.each_text(|index| *index = texts.insert_full(*index).0 as i64);
    part.string_table =
        texts.into_iter().map(|index| whole.string_table[index as usize].clone()).collect();
    part
}
