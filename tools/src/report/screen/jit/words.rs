//! Places, aborts and times as the JIT report words them.

use ljprof_core::analysis::Unit;

use crate::text::quantity;
use crate::view::jit::Abort;
use crate::view::{Kind, Label};

/// `app.lua:9 in f, calling string.find: REASON`. The function is left out if it is `within`.
pub fn describe(abort: &Abort, within: Option<&Label>) -> String {
    let calling = abort.builtin.as_ref().map_or(String::new(), |it| format!(", calling {it}"));
    format!("{}{calling}: {}", place_in(&abort.place, within), abort.reason)
}

pub fn place_in(label: &Label, within: Option<&Label>) -> String {
    let is_elsewhere = label.kind == Kind::Lua && within.is_none_or(|own| own.name != label.name);
    let name = label.name.as_ref().filter(|_| is_elsewhere);
    place(label) + &name.map_or(String::new(), |name| format!(" in {name}"))
}

pub fn place(label: &Label) -> String {
    let line = label.line.map_or("?".into(), |line| line.to_string());
    label.file.as_ref().map_or_else(|| label.text.clone(), |file| format!("{file}:{line}"))
}

pub fn time(micros: f64) -> String {
    quantity(micros, Unit::Microseconds)
}
