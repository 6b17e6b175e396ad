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

/// Every program that the command names, or a script that it leads to. It need not run them all.
pub fn named_programs(command: &[OsString]) -> IndexSet<PathBuf> {
    const MOST: usize = 200;
    const MOST_SCRIPTS: usize = 16;
    let (mut programs, mut scripts) = (IndexSet::new(), IndexSet::new());
    for word in command.iter().take(MOST) {
        programs.extend(resolve(word));
        programs.extend(words_in(word.as_bytes()).filter_map(resolve));
        // As an interpreter's argument, a script need not be executable.
        scripts.extend(Path::new(word).canonicalize().ok().filter(|path| is_script(path)));
    }
    scripts.extend(programs.iter().filter(|path| is_script(path)).cloned());
    for index in 0..MOST_SCRIPTS {
        let Some(path) = scripts.get_index(index).cloned() else { break };
        let text = script(&path).unwrap_or_default();
        // As in `"$(dirname "$0")/name"` or `$HERE/name`.
        let beside = |word: &OsStr| {
            let word = word.as_bytes();
            let rest = &word[word.iter().position(|&byte| byte == b'/')? + 1..];
            resolve(path.with_file_name(OsStr::from_bytes(rest)).as_os_str())
        };
        for program in words_in(&text).filter_map(|word| resolve(word).or_else(|| beside(word))) {
            scripts.extend(is_script(&program).then(|| program.clone()));
            programs.insert(program);
        }
    }
    programs.truncate(MOST);
    programs
}

fn words_in(text: &[u8]) -> impl Iterator<Item = &OsStr> {
    split(text, b" \t\n\"'`;&|()=").take(10_000).collect::<IndexSet<_>>().into_iter()
}

fn is_script(path: &Path) -> bool {
    script(path).is_some()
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
