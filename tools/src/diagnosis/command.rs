//! The programs that a command will run, as far as its words and its scripts show.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use super::program::{resolve, resolve_in};

/// The program that the command comes down to, through `#!` lines and `env`.
pub fn own_program(command: &[OsString]) -> Option<PathBuf> {
    const MOST_STEPS: usize = 16;
    let (mut words, mut folders) = (command.to_vec(), std::env::var_os("PATH"));
    for _ in 0..MOST_STEPS {
        let program = resolve_in(words.first()?, folders.as_deref())?;
        if let Some(script) = script(&program) {
            let line = script.split(|&byte| byte == b'\n').next()?;
            words.splice(..0, split(line, b" \t").map(OsString::from));
        } else if Path::new(&words[0]).ends_with("env")
            && super::loader::misfit(&program, None).is_none()
            && let Some(rest) = after_env(&words[1..], &mut folders)
        {
            words = rest;
        } else {
            return Some(program);
        }
    }
    None
}

/// The command among the arguments of `env`, which can change the `folders` of `PATH`.
fn after_env(mut words: &[OsString], folders: &mut Option<OsString>) -> Option<Vec<OsString>> {
    loop {
        let (word, mut rest) = words.split_first()?;
        match word.as_bytes() {
            b"-u" | b"--unset" => rest = rest.get(1..)?,
            b"-S" | b"--" | b"-v" => {}
            // Any other can change what a name leads to, or drop the preload.
            [b'-', ..] => return None,
            word if word.starts_with(b"PATH=") => {
                *folders = Some(OsString::from_vec(word[b"PATH=".len()..].into()));
            }
            word if word.contains(&b'=') => {}
            _ => {
                return Some(words.into())
                    .filter(|_| resolve_in(word, folders.as_deref()).is_some());
            }
        }
        words = rest;
    }
}

/// Every program that the command or a script in it names. It need not run them all.
pub fn named_programs(command: &[OsString]) -> IndexSet<PathBuf> {
    const MOST: usize = 200;
    let named_in = |text: &[u8]| {
        let words: IndexSet<_> = split(text, b" \t\n\"'`;&|()=").take(10_000).collect();
        words.into_iter().filter_map(resolve).collect::<Vec<_>>()
    };
    let mut programs = IndexSet::new();
    for word in command.iter().take(MOST) {
        let whole = resolve(word);
        // As an interpreter's argument, a script need not be executable.
        let script = script(whole.as_deref().unwrap_or(word.as_ref()));
        programs.extend(whole);
        programs.extend(named_in(word.as_bytes()));
        programs.extend(script.iter().flat_map(|text| named_in(text)));
    }
    programs.truncate(MOST);
    programs
}

/// What follows a file's `#!`, if it has one.
fn script(path: &Path) -> Option<Vec<u8>> {
    const LARGEST: u64 = 1 << 20;
    let (mut file, mut start) = (path.is_file().then(|| File::open(path).ok())??, [0; 2]);
    file.read_exact(&mut start).ok().filter(|()| start == *b"#!")?;
    let mut text = Vec::new();
    file.take(LARGEST).read_to_end(&mut text).ok()?;
    Some(text)
}

fn split<'a>(text: &'a [u8], separators: &'a [u8]) -> impl Iterator<Item = &'a OsStr> {
    let words = text.split(|byte| separators.contains(byte));
    words.filter(|word| !word.is_empty()).map(OsStr::from_bytes)
}
