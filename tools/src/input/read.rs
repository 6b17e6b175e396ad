//! Reads the files that were named, through the filters, into one profile.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use ljprof_core::analysis::{Observer, ProfileBuilder, Selection};
use ljprof_core::event::HeapKind;

use super::files::Files;
use super::progress::Progress;
use super::{Code, Filters, Input, InputFile, Origin, Warning, tolerate_cut};
use crate::debug_files::{DebugFolders, Named, Names};
use crate::text::{counted, plain_path};
use crate::view::namesakes;

/// What every command that reads captures takes.
pub struct Inputs {
    pub paths: Vec<PathBuf>,
    pub debug: DebugFolders,
    pub filters: Filters,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Extra {
    None,
    Shares,
    Heaps,
}

impl Inputs {
    pub fn open(&self) -> Result<Input> {
        self.read(None, Extra::None)
    }

    /// Also fills `Profile::other_heaps`, unless one heap was asked for.
    pub fn open_every_heap(&self) -> Result<Input> {
        self.read(None, Extra::Heaps)
    }

    /// Also shows `observer` each selected event, and keeps labels as the roots of stacks.
    pub fn open_with(&self, observer: &mut dyn Observer) -> Result<Input> {
        self.read(Some(observer), Extra::None)
    }

    /// Also fills `Profile::shares`, and keeps labels likewise.
    pub fn open_by_vm(&self, observer: Option<&mut dyn Observer>) -> Result<Input> {
        self.read(observer, Extra::Shares)
    }

    fn read(&self, observer: Option<&mut dyn Observer>, extra: Extra) -> Result<Input> {
        let Files { mut found, mut skipped } = Files::find(&self.paths, &self.filters.scope)?;
        let starts = found.iter().map(|file| file.meta.started_unix_nanos);
        let origin_unix_nanos = starts.filter(|&start| start != 0).min().unwrap_or(0);
        self.filters.choose_files(&mut found, origin_unix_nanos)?;

        let (heap, by_vm) = (self.filters.choose_heap(&found)?, extra == Extra::Shares);
        let progress = Progress::new(found.iter().map(|file| file.bytes).sum());
        let patterns = self.filters.patterns();
        let (admits, keeps_labels) =
            (|set: &_| self.filters.admits(set), by_vm || observer.is_some());
        let selection = Selection {
            heap,
            by_vm,
            keeps_labels,
            ..self.filters.selection(&found, origin_unix_nanos, &patterns, &admits)
        };
        let observer = observer.map(|observer| observer as &mut dyn Observer);
        let mut builder = ProfileBuilder::new(origin_unix_nanos, selection, observer);
        let is_whole = self.filters.heap.is_none() && self.filters.vm.is_empty();
        if extra == Extra::Heaps && is_whole && found.iter().any(|it| it.meta.native.is_some()) {
            HeapKind::ALL
                .into_iter()
                .filter(|&other| other > heap)
                .for_each(|other| builder.add_heap(other));
        }
        let (mut files, mut names) = (Vec::new(), Names::new(&self.debug));
        for mut file in found {
            let Some(source) = file.source(&progress)? else {
                let message = "not read: it has just been deleted".into();
                skipped.push(Warning { code: Code::Skipped, message, file: Some(file.name) });
                continue;
            };
            let (read, error) = builder.read(&mut Named::new(source, &mut names));
            let is_snapshot = file.meta.snapshot.is_some();
            let cut_at = tolerate_cut(&file.name, error, read.events > 0 && !is_snapshot)?;
            ensure!(
                read.complete || !is_snapshot,
                "{}: the snapshot is cut short, or is still being written",
                file.name
            );
            files.push(InputFile { name: file.name, origin: file.origin, cut_at });
        }
        ensure!(!files.is_empty(), "the files have just been deleted");
        let mut profile = builder.finish();
        namesakes::tell_apart(&mut profile.stacks);
        profile.other_heaps.retain(|it| it.recording.heaps.contains(&it.recording.heap));
        profile.other_heaps.iter_mut().for_each(|it| namesakes::tell_apart(&mut it.stacks));
        self.filters.check(&profile)?;

        let name = match (&files[..], &self.paths[..]) {
            ([file], _) => file.name.clone(),
            (_, [folder]) => plain_path(folder),
            _ => counted(files.len() as u64, "file"),
        };
        let is_ours = files.iter().any(|file| file.origin == Origin::Ljprof);
        let origin = if is_ours { Origin::Ljprof } else { Origin::Tarantool };
        Ok(Input {
            name,
            origin,
            profile,
            files,
            filters: self.filters.describe(),
            is_part: !is_whole
                || patterns.iter().any(Option::is_some)
                || !self.filters.labels.is_empty(),
            names_heap: self.filters.heap.is_some(),
            group_by: self.filters.group_by.clone(),
            skipped,
            debug: self.debug.clone(),
            other_builds: names.other_builds,
        })
    }
}
