//! Follows each path in a crate to the file that defines what it names.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use crate::source::{self, Module, Names};

/// More re-exports in a row than this can only be a loop of globs.
const HOPS: usize = 8;

#[derive(Clone, PartialEq)]
pub enum Target {
    Module(Names),
    /// By the module that is the whole of its file.
    Item(Names),
    /// Another crate's, or a local variable.
    Foreign(Names),
}

/// A path in a file.
pub struct Mention {
    pub file: PathBuf,
    pub from: Names,
    pub path: Names,
    pub target: Target,
    is_reexport: bool,
}

impl fmt::Display for Mention {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} names {}", self.file.display(), self.path.join("::"))
    }
}

pub struct Graph {
    pub modules: BTreeMap<Names, Module>,
    pub mentions: Vec<Mention>,
}

impl Graph {
    pub fn read(workspace: &Path, root: &str) -> Self {
        let mut graph = Self { modules: source::modules(workspace, root), mentions: Vec::new() };
        let mut mentions = Vec::new();
        for (at, module) in &graph.modules {
            let imports = module.imports.iter().map(|import| (&import.path, import.is_reexport));
            for (path, is_reexport) in imports.chain(module.paths.iter().map(|path| (path, false)))
            {
                let (file, from) = (module.file.clone(), module.owner.clone());
                let target = graph.resolve(at, path, HOPS);
                mentions.push(Mention { file, from, path: path.clone(), target, is_reexport });
            }
        }
        graph.mentions = mentions;
        graph
    }

    /// Each mention of another file's item, with that file's module.
    pub fn edges(&self) -> impl Iterator<Item = (&Mention, &Names)> {
        self.mentions.iter().filter_map(|mention| match &mention.target {
            Target::Item(to) if *to != mention.from && !mention.is_reexport => Some((mention, to)),
            _ => None,
        })
    }

    fn resolve(&self, from: &Names, path: &[String], hops: usize) -> Target {
        let mut at = from.clone();
        for (index, name) in path.iter().enumerate() {
            let rest = &path[index + 1..];
            match name.as_str() {
                "crate" => at.clear(),
                "super" => drop(at.pop()),
                "self" => {}
                _ => match self.look_up(&at, name, rest.is_empty(), hops) {
                    Some(Target::Module(module)) => at = module,
                    Some(Target::Foreign(start)) => {
                        let names = start.iter().chain(rest).filter(|name| *name != "self");
                        return Target::Foreign(names.cloned().collect());
                    }
                    Some(item) => return item,
                    None if index == 0 || at.is_empty() => {
                        let unknown = if index == 0 {
                            Target::Foreign(path.to_vec())
                        } else {
                            Target::Item(at)
                        };
                        return self.find_macro(from, name, index > 0).unwrap_or(unknown);
                    }
                    // A macro or an `extern` block has defined it.
                    None => return Target::Item(self.modules[&at].owner.clone()),
                },
            }
        }
        Target::Module(at)
    }

    /// A function can share a module's name, and is what a path means that ends there.
    fn look_up(&self, at: &Names, name: &str, is_last: bool, hops: usize) -> Option<Target> {
        let (module, hops) = (&self.modules[at], hops.checked_sub(1)?);
        let child = [at, &[name.to_owned()][..]].concat();
        let child = self.modules.contains_key(&child).then_some(Target::Module(child));
        if child.is_some() && !is_last {
            return child;
        }
        let own = module.items.contains(name).then(|| Target::Item(module.owner.clone()));
        let imports = |name: &str| -> Vec<_> {
            module.imports.iter().filter(|import| import.name == name).collect()
        };
        let imported = imports(name)
            .into_iter()
            .filter(|import| import.path[0] != name || child.is_some())
            .map(|import| self.resolve(at, &import.path, hops));
        let mut found: Vec<_> = own.into_iter().chain(imported).chain(child.clone()).collect();
        found.sort_by_key(|target| matches!(target, Target::Module(_)) == is_last);
        found.into_iter().next().or_else(|| {
            let others = imports("*").into_iter().filter(|glob| glob.path[0] != name);
            others.into_iter().find_map(|glob| match self.resolve(at, &glob.path, hops) {
                Target::Module(source) => self.look_up(&source, name, is_last, hops),
                _ => None,
            })
        })
    }

    /// One that `#[macro_use]` or `#[macro_export]` has put in scope.
    fn find_macro(&self, from: &Names, name: &str, is_at_root: bool) -> Option<Target> {
        let name = name.strip_suffix('!').or(is_at_root.then_some(name))?;
        let mut nearest_first = [&self.modules[from]].into_iter().chain(self.modules.values());
        let module = nearest_first.find(|module| module.macros.contains(name))?;
        Some(Target::Item(module.owner.clone()))
    }
}
