//! The `LJPROF*` variables that the user set by flags, checked by the parser that the library uses.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use ljprof_core::settings::Settings;

/// A flag's value, under the name of its variable.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub variable: &'static str,
    pub value: OsString,
}

impl Assignment {
    pub fn new(variable: &'static str, value: OsString) -> Result<Self, String> {
        Settings::default().set(variable, &value, Path::new("/"))?;
        Ok(Self { variable, value })
    }
}

/// What the library would make of our environment, once `flags` have replaced its values.
pub fn settings_with<'a>(flags: impl Iterator<Item = &'a Assignment>) -> (Settings, Vec<String>) {
    let flags = flags.map(|flag| (flag.variable.into(), flag.value.clone()));
    let variables: BTreeMap<_, _> = std::env::vars_os().chain(flags).collect();
    Settings::from_variables(variables, &std::env::current_dir().unwrap_or_else(|_| "/".into()))
}

pub fn escape_placeholders(path: &OsStr) -> OsString {
    let pieces: Vec<_> = path.as_bytes().split(|&byte| byte == b'%').collect();
    OsString::from_vec(pieces.join(&b"%%"[..]))
}

/// As a request to a running process holds them.
pub fn as_pairs(assignments: &[Assignment]) -> Vec<(String, OsString)> {
    assignments.iter().map(|it| (it.variable.into(), it.value.clone())).collect()
}
