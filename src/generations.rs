//! The rule for surviving a collection: a block has survived once it was live at the end of a
//! marking, and the sweep after that marking has ended too.

/// The time between the ends of two markings, in which a block was born.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Generation(u32);

impl Generation {
    /// That of blocks which had survived a collection before the counting began.
    pub const INHERITED: Self = Self(0);
    const FIRST: Self = Self(1);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Age {
    Young,
    /// It was live at the end of a marking, whose sweep has not ended.
    Marked,
    /// It has survived a collection.
    Retained,
}

/// The collections of one VM, counted.
#[derive(Clone, Copy, Debug)]
pub struct Generations {
    current: Generation,
    first_unswept: Generation,
}

impl Default for Generations {
    fn default() -> Self {
        Self { current: Generation::FIRST, first_unswept: Generation::FIRST }
    }
}

impl Generations {
    /// That of a block which is born now.
    #[inline(always)]
    pub fn current(&self) -> Generation {
        self.current
    }

    /// A marking has ended.
    pub fn marked(&mut self) {
        self.current.0 = self.current.0.saturating_add(1);
    }

    /// Whether the end of a sweep would complete a collection, which needs its marking seen.
    pub fn awaits_sweep(&self) -> bool {
        self.first_unswept != self.current
    }

    /// A sweep has ended.
    pub fn swept(&mut self) {
        self.first_unswept = self.current;
    }

    #[inline(always)]
    pub fn has_survived(&self, born: Generation) -> bool {
        born.0 < self.first_unswept.0
    }

    #[inline(always)]
    pub fn age(&self, born: Generation) -> Age {
        if self.has_survived(born) {
            Age::Retained
        } else if born.0 < self.current.0 {
            Age::Marked
        } else {
            Age::Young
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_survives_only_a_marking_and_its_sweep() {
        let mut generations = Generations::default();
        assert!(generations.has_survived(Generation::INHERITED));
        let early = generations.current();
        generations.swept();
        assert_eq!((generations.age(early), generations.awaits_sweep()), (Age::Young, false));
        generations.marked();
        let late = generations.current();
        assert_eq!((generations.age(early), generations.awaits_sweep()), (Age::Marked, true));
        generations.swept();
        assert_eq!((generations.age(early), generations.age(late)), (Age::Retained, Age::Young));
    }
}
