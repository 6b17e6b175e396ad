//! One file that is still being written, and whose profile is looked at now and then.

use super::ProfileBuilder;
use crate::analysis::{Observer, Profile, Selection};
use crate::event::{Event, Meta};
use crate::source::ReadError;

impl<'a> ProfileBuilder<'a> {
    /// Times count from the file's start. Its weights are for `observer` to sum.
    pub fn growing(meta: Meta, selection: Selection<'a>, observer: Box<dyn Observer + 'a>) -> Self {
        let mut builder = Self::new(meta.started_unix_nanos, selection, None);
        builder.heaps.scope.observer = Some(Box::new(observer));
        builder.begin_file(meta, &[]);
        builder
    }

    pub fn add(&mut self, events: &[Event]) -> Result<(), ReadError> {
        self.push_all(events)
    }

    /// Shows the observer the waits that are held back until the file's length is known.
    pub fn settle_waits(&mut self) {
        let nanos = self.reading.file.duration_nanos;
        let (waits, mut books) = self.books();
        waits.end_file(nanos, &mut books);
    }

    /// Shows `look` the stacks and the facts so far. The stacks are a copy, which it may change.
    pub fn so_far<T>(&mut self, look: impl FnOnce(&mut Profile) -> T) -> T {
        let (file, recording) = (&self.reading.file, &mut self.profile.recording);
        recording.meta =
            Meta { cpu_hz: file.cpu_hz(), memory: file.interval(), ..file.meta.clone() };
        self.profile.stacks = self.tree.stacks.clone();
        let seen = look(&mut self.profile);
        self.profile.stacks = Default::default();
        seen
    }
}
