//! Takes out of a frame what differs between two runs of the same code.

use crate::view::{Kind, Label, digest_text, numbered};

/// What compilers append to the copies and parts that they make of a function.
const CLONE_MARKS: [&str; 7] =
    [" [clone ", ".cold", ".constprop.", ".isra.", ".llvm.", ".lto_priv.", ".part."];

/// The functions that only their places in the file tell apart.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Namesakes {
    pub file: Option<String>,
    /// Of the chunk, among those that are all called `file`.
    pub digest: u32,
    pub kind: Kind,
    pub name: Option<String>,
    pub ordinal: u32,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Identity {
    pub namesakes: Namesakes,
    /// The line in the file; 0 for what has none.
    pub place: u32,
    /// Whether its run has a namesake of it in another chunk.
    pub shows_digest: bool,
    pub label: Label,
}

impl Identity {
    pub fn new(mut label: Label, prefixes: &[String]) -> Self {
        let mut place = label.line.unwrap_or(0);
        let (mut file, mut name) = (label.file.clone(), label.name.clone());
        let mut mark = digest_text(label.digest);
        if !file.as_ref().is_some_and(|file| file.ends_with(&mark)) {
            mark.clear();
        }
        match (label.kind, label.file.as_deref()) {
            (Kind::Lua | Kind::Trace, Some(path)) => {
                let path = path.strip_suffix(&mark).unwrap_or(path);
                let (path, line) = (stripped(path, prefixes).to_owned(), place);
                label.text = match label.kind {
                    Kind::Lua => {
                        format!(
                            "{} ({path}{mark}:{line})",
                            numbered(name.as_deref(), label.ordinal)
                        )
                    }
                    _ => format!("[trace from {path}:{line}, lines unknown]"),
                };
                file = Some(match nginx_block(&path) {
                    Some((directive, start)) => {
                        place = place.saturating_add(start);
                        directive.into()
                    }
                    None => path.clone(),
                });
                label.file = Some(path);
            }
            (Kind::Holder, _) => {
                label.text = label.name.clone().unwrap_or_default();
                file = None;
                label.file = None;
            }
            (Kind::Native, Some(object)) => {
                let object = object.find(".so.").map_or(object, |at| &object[..at + 3]).to_owned();
                name = name.as_deref().map(|name| uncloned(name).into());
                label.text = format!("{} [{object}]", name.as_deref().unwrap_or("<no symbol>"));
                file = Some(object);
                (label.file, label.name) = (file.clone(), name.clone());
            }
            _ => {
                if label.kind == Kind::Trace {
                    label.text = "[trace]".into();
                }
                name = Some(label.text.clone());
            }
        }
        let Label { digest, kind, ordinal, .. } = label;
        let namesakes = Namesakes { file, digest, kind, name, ordinal };
        Self { namesakes, place, shows_digest: !mark.is_empty(), label }
    }
}

/// Without the longest of `prefixes` that fits, by whole folder names, of which `*` fits any.
fn stripped<'a>(path: &'a str, prefixes: &[String]) -> &'a str {
    let undotted = |path: &'a str| path.trim_start_matches("./");
    let rest = |prefix: &String| {
        let folders = prefix.trim_start_matches("./").trim_end_matches('/').split('/');
        folders.into_iter().try_fold(undotted(path), |path, wanted| {
            let (folder, rest) = path.split_once('/')?;
            (folder == wanted || wanted == "*").then_some(rest)
        })
    };
    undotted(prefixes.iter().filter_map(rest).min_by_key(|rest| rest.len()).unwrap_or(path))
}

/// nginx names a block of Lua after its line, as in `content_by_lua(nginx.conf:45)`.
fn nginx_block(chunk: &str) -> Option<(&str, u32)> {
    let (directive, line) = chunk.strip_suffix(')')?.rsplit_once(':')?;
    directive.contains("_by_lua").then_some((directive, line.parse().ok()?))
}

/// Also without the address after a name from Lua, which the next build will not have.
fn uncloned(name: &str) -> &str {
    let is_address = |text: &str| u64::from_str_radix(text, 16).is_ok();
    let name = name.rsplit_once('#').filter(|it| is_address(it.1)).map_or(name, |it| it.0);
    &name[..CLONE_MARKS.iter().filter_map(|mark| name.find(mark)).min().unwrap_or(name.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefixes_are_whole_folders() {
        let strip = |path, prefixes: &[&str]| {
            stripped(path, &prefixes.iter().map(|&it| it.into()).collect::<Vec<_>>())
        };
        assert_eq!(strip("/srv/r1/a.lua", &["/srv/r1"]), "a.lua");
        assert_eq!(strip("/srv/r12/a.lua", &["/srv/r1"]), "/srv/r12/a.lua");
        assert_eq!(strip("/srv/r1/./lib/a.lua", &["/srv/", "/srv/*/"]), "lib/a.lua");
        assert_eq!(strip("./r1/a.lua", &["r1"]), "a.lua");
        assert_eq!(strip("a.lua", &["*"]), "a.lua");
        assert_eq!(strip("/a.lua", &["/"]), "a.lua");
    }
}
