//! Bounds the labels of one file. Those that come first are kept, and so the costliest nearly always.

use std::collections::BTreeMap;

use ljprof_core::event::Text;
use ljprof_core::labels::{self, Label, Labels, OTHER, packed};
use rustc_hash::{FxHashMap, FxHashSet};

const MOST_KEYS: usize = 64;
const MOST_VALUES: usize = 1000;
const MOST_SETS: usize = 10_000;

#[derive(Default)]
pub struct LabelSets {
    /// By key.
    values: FxHashMap<Text, FxHashSet<Text>>,
    by_packed: FxHashMap<Text, Labels>,
    sets: FxHashSet<Labels>,
}

impl LabelSets {
    /// Of two values for one key, the later holds.
    pub fn admit(&mut self, packed: Text) -> Labels {
        if let Some(known) = self.by_packed.get(&packed) {
            return known.clone();
        }
        let given: BTreeMap<_, _> = packed::read(&packed).collect();
        let bounded: BTreeMap<_, _> =
            given.into_iter().map(|(key, value)| self.bound(key, value)).collect();
        let mut set: Labels =
            bounded.into_iter().map(|(key, value)| Label { key, value }).collect();
        if self.sets.len() < MOST_SETS {
            self.sets.insert(set.clone());
        } else if !self.sets.contains(&set) {
            // With only its request's name, a set is one of few.
            let is_kept = |label: &Label| labels::REQUESTS.contains(&&*label.key);
            let other = |label: &Label| Label { key: label.key.clone(), value: OTHER.into() };
            set = set.iter().map(|it| if is_kept(it) { it.clone() } else { other(it) }).collect();
        }
        if self.by_packed.len() >= MOST_SETS {
            self.by_packed.clear();
        }
        self.by_packed.insert(packed, set.clone());
        set
    }

    fn bound(&mut self, key: &[u8], value: &[u8]) -> (Text, Text) {
        if self.values.len() >= MOST_KEYS
            && !self.values.contains_key(key)
            && !labels::REQUESTS.contains(&key)
        {
            return (OTHER.into(), OTHER.into());
        }
        let values = self.values.entry(key.into()).or_default();
        if values.len() < MOST_VALUES {
            values.insert(value.into());
        }
        (key.into(), values.get(value).cloned().unwrap_or_else(|| OTHER.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admit(sets: &mut LabelSets, labels: &[(&str, String)]) -> Vec<String> {
        let mut bytes = Vec::new();
        for (key, value) in labels {
            packed::write(key.as_bytes(), value.as_bytes(), |piece| bytes.extend(piece));
        }
        let shown = |it: &Label| format!("{}={}", it.key.escape_ascii(), it.value.escape_ascii());
        sets.admit(bytes.into()).iter().map(shown).collect()
    }

    #[test]
    fn what_is_past_a_limit_counts_as_other() {
        let mut sets = LabelSets::default();
        let mut request = |uri: usize, user: usize| {
            admit(&mut sets, &[("uri", format!("/{uri}")), ("user", user.to_string())])
        };
        (0..MOST_VALUES).for_each(|uri| assert_eq!(request(uri, 0)[0], format!("uri=/{uri}")));
        assert_eq!(request(MOST_VALUES, 0), ["uri=[other]", "user=0"]);
        (0..MOST_SETS).for_each(|index| _ = request(index % 1000, index / 1000));
        assert_eq!(request(7, 50), ["uri=/7", "user=[other]"]);
        assert_eq!(request(7, 0), ["uri=/7", "user=0"]);
        let keys: Vec<_> = (0..MOST_KEYS)
            .map(|key| admit(&mut sets, &[(&key.to_string(), String::new())]))
            .collect();
        assert_eq!(keys[MOST_KEYS - 1], ["[other]=[other]"]);
    }
}
