//! Names native frames as their events are read, so that filters and every output see the names.

use std::borrow::BorrowMut;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use ljprof_core::event::{Event, Frame, Function, FunctionId, Meta, Object, Text};
use ljprof_core::source::{ReadError, Source};
use rustc_hash::FxHashMap;

use super::DebugFolders;
use super::folding::Folding;
use super::search::Search;
use super::symbols::{Symbol, Symbols};

/// The symbols of each object, by its path and build id, read on first need.
pub struct Names {
    folders: Vec<PathBuf>,
    objects: FxHashMap<(Text, Text), Symbols>,
    /// The files that might have had names, but for their build ids.
    pub other_builds: BTreeSet<PathBuf>,
}

impl Names {
    pub fn new(debug: &DebugFolders) -> Self {
        let (objects, other_builds) = Default::default();
        Self { folders: debug.folders.clone(), objects, other_builds }
    }

    fn covering(&mut self, object: &Object, address: u64) -> Option<&Symbol> {
        let key = (object.path.clone(), object.build_id.clone());
        let symbols = self.objects.entry(key).or_insert_with(|| {
            let mut search = Search::new(&self.folders);
            let files = search.files_of(&object.path, &object.build_id);
            let symbols = Symbols::new(files.iter().map(|file| &file.elf));
            if symbols.is_empty() {
                self.other_builds.extend(search.other_builds);
            }
            symbols
        });
        symbols.covering(address)
    }
}

/// A source with more functions than its file. One with no name can span several symbols, as the
/// interpreter does, so it is each frame that gets a name.
pub struct Named<N> {
    source: Box<dyn Source>,
    names: N,
    numbering: Numbering,
}

/// The naming of one file's frames.
#[derive(Default)]
pub struct Numbering {
    /// By the file's numbers.
    functions: Vec<Defined>,
    /// By a function of the file and the address of a symbol.
    added: FxHashMap<(FunctionId, u64), FunctionId>,
    folding: Folding,
}

struct Defined {
    id: FunctionId,
    /// The object and offset of a native function with no name.
    unnamed: Option<(Arc<Object>, u64)>,
}

impl Numbering {
    fn next(&self) -> FunctionId {
        FunctionId((self.functions.len() + self.added.len()) as u32)
    }

    fn define(&mut self, function: &Function) {
        let unnamed = match function {
            Function::Native { name, object, offset, .. } if name.is_empty() => {
                Some((object.clone(), *offset))
            }
            _ => None,
        };
        self.functions.push(Defined { id: self.next(), unnamed });
        self.folding.define(function);
    }

    /// Gives a function that has to be defined before the frame.
    fn rewrite(&mut self, frame: &mut Frame, names: &mut Names) -> Option<Function> {
        let (in_file, next) = (frame.function, self.next());
        let defined = &self.functions[in_file.0 as usize];
        frame.function = defined.id;
        let (object, offset) = defined.unnamed.as_ref()?;
        let address = offset.checked_add(frame.position.into())?;
        let symbol = names.covering(object, address)?;
        frame.position = (address - symbol.address).try_into().ok()?;
        frame.function = *self.added.entry((in_file, symbol.address)).or_insert(next);
        (frame.function == next).then(|| Function::Native {
            name: symbol.name.clone(),
            object: object.clone(),
            offset: symbol.address,
            lua_name: Text::default(),
        })
    }
}

impl<N: BorrowMut<Names>> Named<N> {
    pub fn new(source: Box<dyn Source>, names: N) -> Self {
        Self { source, names, numbering: Numbering::default() }
    }
}

impl<N: BorrowMut<Names>> Source for Named<N> {
    fn meta(&self) -> &Meta {
        self.source.meta()
    }

    fn read(&mut self, events: &mut Vec<Event>) -> Result<(), ReadError> {
        let before = events.len();
        let outcome = self.source.read(events);
        self.numbering.name(events, before, self.names.borrow_mut());
        outcome
    }
}

impl Numbering {
    /// Takes the file's next events, which are those from `index` on.
    pub fn name(&mut self, events: &mut Vec<Event>, mut index: usize, names: &mut Names) {
        while let Some(event) = events.get_mut(index) {
            match event {
                Event::Function(function) => self.define(function),
                Event::Renumber => *self = Self::default(),
                Event::Stack { parent, frame } => {
                    let added = self.rewrite(frame, names);
                    added.iter().for_each(|function| self.folding.define(function));
                    self.folding.fold(*parent, frame);
                    if let Some(function) = added {
                        events.insert(index, Event::Function(Box::new(function)));
                        index += 1;
                    }
                }
                _ => {}
            }
            index += 1;
        }
    }
}
