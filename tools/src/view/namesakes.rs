//! Marks the different functions that would share a label. The rest keep their plain ones.

use std::hash::BuildHasher;

use ljprof_core::event::{Function, FunctionId, Text};
use ljprof_core::stacks::Stacks;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::label::chunk_file;

/// What a label shows of a function.
#[derive(PartialEq, Eq, Hash)]
enum Shown<'a> {
    Lua {
        name: &'a Text,
        file: String,
    },
    /// Another build has the same function at another address.
    C {
        name: &'a Text,
        path: &'a Text,
        build_id: &'a Text,
    },
}

/// A chunk is marked whole, so that all its functions have one `file`.
pub fn tell_apart(stacks: &mut Stacks) {
    let mut groups = FxHashMap::<_, FxHashSet<_>>::default();
    for (shown, owner) in stacks.functions().iter().filter_map(describe) {
        groups.entry(shown).or_default().insert(owner);
    }
    let clashing: FxHashSet<_> = groups.into_values().filter(|it| it.len() > 1).flatten().collect();
    let changes: Vec<_> = (stacks.functions().iter().zip(0..))
        .filter(|(function, _)| describe(function).is_some_and(|it| clashing.contains(&it.1)))
        .filter_map(|(function, id)| Some((FunctionId(id), marked(function)?)))
        .collect();
    for (id, function) in changes {
        stacks.replace_function(id, function);
    }
}

/// The function as it shows beside a namesake, if it can have one.
pub fn marked(function: &Function) -> Option<Function> {
    let (_, (text, number)) = describe(function)?;
    let mut marked = function.clone();
    match &mut marked {
        Function::Lua { marks, .. } => {
            marks.shows_digest = true;
            if marks.digest == 0 {
                marks.digest = FxBuildHasher.hash_one(text) as u32;
            }
        }
        Function::Native { lua_name, .. } => {
            *lua_name = [text, format!("#{number:x}").as_bytes()].concat().into();
        }
        _ => {}
    }
    Some(marked)
}

/// With what the function really is: a chunk and its digest, or a name and an address.
fn describe(function: &Function) -> Option<(Shown<'_>, (&[u8], u64))> {
    match function {
        Function::Lua { name, chunk, marks, .. } if !chunk.starts_with(b"@") => {
            Some((Shown::Lua { name, file: chunk_file(chunk) }, (chunk, marks.digest.into())))
        }
        Function::Native { lua_name: name, object, offset, .. } if !name.is_empty() => {
            let shown = Shown::C { name, path: &object.path, build_id: &object.build_id };
            Some((shown, (name, *offset)))
        }
        _ => None,
    }
}
