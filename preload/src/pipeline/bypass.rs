//! Notices a host that has put another allocator in place of our hook.

use super::source::HEARTBEAT;

/// One large allocation can be counted by the hook before a look, and by the VM after it.
const STRIKES: u8 = 2;

#[derive(Default)]
pub struct Bypass {
    /// The hook's count of its beats, and the smallest heap seen since that last changed.
    last: Option<(u64, u64)>,
    strikes: u8,
}

impl Bypass {
    /// True once, when the heap has grown again and again with no beat of the hook.
    pub fn look(&mut self, beats: u64, bytes: u64) -> bool {
        let quiet_since = self.last.filter(|last| last.0 == beats).map(|last| last.1);
        let has_grown = quiet_since.is_some_and(|least| bytes > least + 2 * HEARTBEAT);
        let least = quiet_since.filter(|_| !has_grown).map_or(bytes, |least| least.min(bytes));
        self.last = Some((beats, least));
        self.strikes =
            if quiet_since.is_some() { self.strikes.saturating_add(has_grown.into()) } else { 0 };
        has_grown && self.strikes == STRIKES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_repeated_growth_without_a_beat_counts() {
        let mut bypass = Bypass::default();
        let looks = [(1, 1), (1, 9), (2, 20), (2, 30), (2, 5), (2, 5), (2, 9), (2, 20)];
        let alarms = looks.map(|(beats, mib)| bypass.look(beats, mib << 20));
        assert_eq!(alarms, [false, false, false, false, false, false, true, false]);
    }
}
