//! A list that allocates only when it is told to, so that a signal handler can fill it.

use std::ops::{Deref, DerefMut};

#[derive(Debug)]
pub struct Bounded<T>(Vec<T>);

impl<T> Default for Bounded<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Copy> Bounded<T> {
    /// Allocates. The spare room is not touched, and so takes no memory until it is used.
    #[inline]
    pub fn make_room(&mut self, length: usize) {
        if length > self.0.capacity() {
            let mut larger = Vec::with_capacity(length.next_power_of_two());
            larger.extend_from_slice(&self.0);
            self.0 = larger;
        }
    }

    #[inline]
    pub fn has_room(&self, length: usize) -> bool {
        length <= self.0.capacity()
    }

    /// `None`, as in the next two, if there is no room.
    #[inline]
    pub fn push(&mut self, item: T) -> Option<()> {
        (self.0.len() < self.0.capacity()).then(|| self.0.push(item))
    }

    #[inline]
    pub fn resize(&mut self, length: usize, item: T) -> Option<()> {
        (length <= self.0.capacity()).then(|| self.0.resize(length, item))
    }

    #[inline]
    pub fn refill(&mut self, mut items: impl Iterator<Item = T>) -> Option<()> {
        self.0.clear();
        items.try_for_each(|item| self.push(item))
    }

    pub fn truncate(&mut self, length: usize) {
        self.0.truncate(length);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn retain(&mut self, keep: impl FnMut(&mut T) -> bool) {
        self.0.retain_mut(keep);
    }
}

impl<T> Deref for Bounded<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for Bounded<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}
