//! The source lines of a profile's native frames.

use std::collections::BTreeSet;
use std::path::PathBuf;

use ljprof_core::analysis::Profile;
use ljprof_core::event::{Frame, Function, FunctionId, Role, Text};
use rustc_hash::FxHashMap;

use super::{By, Frames, Label, ViewOptions};
use crate::debug_files::{DebugFolders, Found, Search, dwarf};

/// A function, and a distance into it.
type Place = (FunctionId, u32);

#[derive(Default)]
pub struct NativeLines {
    labels: FxHashMap<Place, Vec<Label>>,
    /// The files that might have had lines, but for their build ids.
    pub other_builds: BTreeSet<PathBuf>,
}

impl NativeLines {
    /// DWARF is slow to read, so only that of the frames that `options` show with lines is.
    pub fn find(profile: &Profile, options: ViewOptions, debug: &DebugFolders) -> Self {
        if options.by != By::Line {
            return Self::default();
        }
        let mut objects = FxHashMap::<(&Text, &Text), FxHashMap<Place, u64>>::default();
        for &(_, frame) in profile.stacks.nodes() {
            let function = profile.stacks.function(frame.function);
            if let Function::Native { object, offset, .. } = function
                && options.frames.shows(function, frame.role)
                && let Some(place) = place(frame)
            {
                let addresses = objects.entry((&object.path, &object.build_id)).or_default();
                addresses.insert(place, offset.wrapping_add(frame.position.into()));
            }
        }
        let mut lines = Self::default();
        for ((path, build_id), places) in objects {
            let mut search = Search::new(&debug.folders);
            let files = search.files_of(path, build_id);
            if files
                .iter()
                .find_map(|file| lines.read(profile, &places, file, &mut search))
                .is_none()
            {
                lines.other_builds.extend(search.other_builds);
            }
        }
        if options.frames == Frames::Lua {
            lines.labels.values_mut().for_each(|labels| labels.truncate(1));
        }
        lines
    }

    /// The frame with its line, and then the calls that are inlined there.
    pub fn labels(&self, frame: Frame) -> Option<&[Label]> {
        self.labels.get(&place(frame)?).map(Vec::as_slice)
    }

    fn read(
        &mut self,
        profile: &Profile,
        places: &FxHashMap<Place, u64>,
        file: &Found,
        search: &mut Search,
    ) -> Option<()> {
        let elf = Some(&file.elf).filter(|elf| dwarf::has_lines(elf))?;
        let supplement = search.supplement_of(file);
        let supplement = supplement.as_ref().map(|file| &file.elf);
        let found = dwarf::find(elf, supplement, places.values().copied())?;
        for (&place, lines) in places.keys().zip(found).filter(|(_, lines)| !lines.is_empty()) {
            let function = profile.stacks.function(place.0);
            let labels = lines.iter().enumerate().map(|(depth, line)| {
                let inlined = (depth > 0).then_some(&line.function[..]);
                Label::in_source(function, inlined, line.place.as_ref())
            });
            self.labels.insert(place, labels.collect());
        }
        Some(())
    }
}

/// The Lua stack says which C function is running, but not where in it.
fn place(frame: Frame) -> Option<Place> {
    (frame.role != Role::CFunction || frame.position != 0)
        .then_some((frame.function, frame.position))
}
