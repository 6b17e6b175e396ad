//! What each module of a crate defines and names, without its test code.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, ImplItem, Item, ItemMod, UseTree, Visibility};

/// The segments of a path.
pub type Names = Vec<String>;

#[derive(Default)]
pub struct Module {
    pub file: PathBuf,
    /// The module that is the whole of that file: this one, unless it is inline.
    pub owner: Names,
    pub items: BTreeSet<String>,
    pub macros: BTreeSet<String>,
    pub imports: Vec<Import>,
    /// Every path outside a `use`.
    pub paths: BTreeSet<Names>,
}

pub struct Import {
    /// `*` for a glob.
    pub name: String,
    pub path: Names,
    pub is_reexport: bool,
}

/// By their paths from the root, whose file is `root` within `workspace`.
pub fn modules(workspace: &Path, root: &str) -> BTreeMap<Names, Module> {
    let folder = Path::new(root).parent().unwrap();
    let mut reader = Reader { workspace, folder, at: Vec::new(), modules: BTreeMap::new() };
    reader.read(root.into());
    reader.modules
}

struct Reader<'a> {
    workspace: &'a Path,
    folder: &'a Path,
    at: Names,
    modules: BTreeMap<Names, Module>,
}

impl Reader<'_> {
    fn module(&mut self) -> &mut Module {
        self.modules.entry(self.at.clone()).or_default()
    }

    fn read(&mut self, file: PathBuf) {
        let text = std::fs::read_to_string(self.workspace.join(&file));
        let text = text.unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        let syntax =
            syn::parse_file(&text).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        *self.module() = Module { file, owner: self.at.clone(), ..Module::default() };
        self.visit_file(&syntax);
    }

    fn import(&mut self, tree: &UseTree, path: &[String], is_reexport: bool) {
        let with = |last: &syn::Ident| [path, &[last.to_string()]].concat();
        let (name, path) = match tree {
            UseTree::Path(step) => return self.import(&step.tree, &with(&step.ident), is_reexport),
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.import(tree, path, is_reexport));
            }
            UseTree::Name(last) if last.ident == "self" => {
                (path[path.len() - 1].clone(), with(&last.ident))
            }
            UseTree::Name(last) => (last.ident.to_string(), with(&last.ident)),
            UseTree::Rename(last) => (last.rename.to_string(), with(&last.ident)),
            UseTree::Glob(_) => ("*".to_owned(), [path, &["self".to_owned()]].concat()),
        };
        self.module().imports.push(Import { name, path, is_reexport });
    }

    /// Takes each run of names joined by `::` for a path. `prefix` is that of a `use`'s braces.
    fn scan(&mut self, tokens: TokenStream, prefix: &[String]) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let is = |at: usize, sign| matches!(tokens.get(at), Some(TokenTree::Punct(p)) if p.as_char() == sign);
        let mut path = prefix.to_vec();
        for (at, token) in tokens.iter().enumerate() {
            let is_member = is(at.wrapping_sub(1), '.') && !is(at.wrapping_sub(2), '.');
            match token {
                TokenTree::Group(group) => {
                    let path = std::mem::replace(&mut path, prefix.to_vec());
                    let is_brace = group.delimiter() == Delimiter::Brace;
                    self.scan(group.stream(), if is_brace { &path } else { &[] });
                }
                TokenTree::Ident(name) if !is_member => {
                    path.push(name.to_string());
                    if !(is(at + 1, ':') && is(at + 2, ':')) || is(at + 3, '<') || is(at + 3, '$') {
                        self.module().paths.insert(std::mem::replace(&mut path, prefix.to_vec()));
                    }
                }
                TokenTree::Punct(sign) if sign.as_char() == '*' => {
                    let glob = std::mem::replace(&mut path, prefix.to_vec());
                    // In a module that a macro makes, `super` is where the macro is called.
                    if !glob.is_empty() && glob != ["super"] {
                        self.module().paths.insert(glob);
                    }
                }
                _ => {}
            }
        }
    }
}

impl Visit<'_> for Reader<'_> {
    fn visit_item(&mut self, item: &Item) {
        let (attributes, name) = match item {
            Item::Const(item) => (&item.attrs, Some(&item.ident)),
            Item::Enum(item) => (&item.attrs, Some(&item.ident)),
            Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
            Item::Macro(item) => (&item.attrs, item.ident.as_ref()),
            Item::Static(item) => (&item.attrs, Some(&item.ident)),
            Item::Struct(item) => (&item.attrs, Some(&item.ident)),
            Item::Trait(item) => (&item.attrs, Some(&item.ident)),
            Item::Type(item) => (&item.attrs, Some(&item.ident)),
            Item::Union(item) => (&item.attrs, Some(&item.ident)),
            Item::ForeignMod(item) => (&item.attrs, None),
            Item::Impl(item) => (&item.attrs, None),
            Item::Mod(item) => (&item.attrs, None),
            Item::Use(item) => (&item.attrs, None),
            _ => return,
        };
        if is_for_tests(attributes) {
            return;
        }
        self.module().items.extend(name.map(ToString::to_string));
        match item {
            Item::Use(item) => {
                return self.import(&item.tree, &[], !matches!(item.vis, Visibility::Inherited));
            }
            Item::Macro(_) => self.module().macros.extend(name.map(ToString::to_string)),
            _ => {}
        }
        visit::visit_item(self, item);
    }

    fn visit_impl_item(&mut self, item: &ImplItem) {
        if !matches!(item, ImplItem::Fn(method) if is_for_tests(&method.attrs)) {
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_item_mod(&mut self, item: &ItemMod) {
        let (file, owner) = (self.module().file.clone(), self.module().owner.clone());
        self.at.push(item.ident.to_string());
        if let Some((_, items)) = &item.content {
            *self.module() = Module { file, owner, ..Module::default() };
            items.iter().for_each(|item| self.visit_item(item));
        } else {
            let stem = self.folder.join(self.at.join("/"));
            let file = stem.with_extension("rs");
            self.read(if self.workspace.join(&file).exists() { file } else { stem.join("mod.rs") });
        }
        self.at.pop();
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.module().paths.insert(path.segments.iter().map(|s| s.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    /// A macro's `name!` is noted too, since a macro can be in scope with no import.
    fn visit_macro(&mut self, call: &syn::Macro) {
        let name = call.path.segments.last().map(|last| vec![format!("{}!", last.ident)]);
        self.module().paths.extend(name);
        visit::visit_macro(self, call);
    }

    /// The arguments of macros and attributes.
    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        self.scan(tokens.clone(), &[]);
    }
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.into_iter().any(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}
