//! Works out why a command showed no LuaJIT to profile, and what to do about it.

pub mod folder;
mod program;

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use ljprof_core::notes::{CODE_IS_SEALED, Fact, Note, POINTERS_ARE_UNTESTABLE};

use self::program::{Lua, Obstacle, Program};
use crate::arch;
use crate::text::{plain, plain_path};

const EXPORT_THE_API: &str = "use a build that is not stripped, or link it with `-Wl,-E` and \
    without hiding the `lua*` symbols, or link it to a shared LuaJIT";

pub struct Problem {
    pub cause: String,
    pub remedy: String,
}

impl Problem {
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}; {}", self.cause, self.remedy)
    }
}

/// What is known of a command that has run.
pub struct Evidence<'a> {
    pub command: &'a [OsString],
    pub notes: &'a [Note],
    /// The programs that its processes were seen to run, with or without the library.
    pub seen: &'a [PathBuf],
}

impl Evidence<'_> {
    /// `None` if some LuaJIT made a VM that can be profiled.
    pub fn problem(&self) -> Option<Problem> {
        if self.notes.iter().any(|note| matches!(note.fact, Fact::Checked { .. })) {
            return None;
        }
        let found = || self.files(|fact| matches!(fact, Fact::Found { .. }));
        let problem = found()
            .find_map(|file| self.refusal(file))
            .or_else(|| found().next().map(unused))
            .or_else(|| self.among_files())
            .unwrap_or_else(|| self.no_luajit());
        Some(problem)
    }

    /// Why the library declined the LuaJIT in `file`, if it did.
    pub fn refusal(&self, file: &Path) -> Option<Problem> {
        let name = plain_path(file);
        self.notes.iter().filter(|note| note.file == file).find_map(|note| match &note.fact {
            Fact::Lacks { symbol } => Some(Problem::new(
                format!("the LuaJIT in {name} hides the symbol {}", plain(symbol.as_bytes())),
                EXPORT_THE_API,
            )),
            Fact::Declined { reason } => Some(Problem::new(
                format!("cannot profile the LuaJIT in {name}: {}", plain(reason.as_bytes())),
                if reason.starts_with(CODE_IS_SEALED) {
                    "lift the policy that keeps code from being made writable, such as systemd's \
                     MemoryDenyWriteExecute= or SELinux's execmod"
                } else if reason.starts_with(POINTERS_ARE_UNTESTABLE) {
                    "run it on Linux itself, outside any emulator"
                } else {
                    "ljprof needs LuaJIT 2.1 or a fork of it; if this is one, report it as a bug"
                },
            )),
            _ => None,
        })
    }

    fn files(&self, is_wanted: impl Fn(&Fact) -> bool) -> impl Iterator<Item = &Path> {
        self.notes.iter().filter(move |note| is_wanted(&note.fact)).map(|note| &*note.file)
    }

    fn has_library(&self, program: &Path) -> bool {
        self.files(|fact| *fact == Fact::Started).any(|file| file == program)
    }

    /// The surest cause first.
    fn among_files(&self) -> Option<Problem> {
        let loaded = self.files(|fact| matches!(fact, Fact::Started | Fact::Loaded));
        let luas: Vec<_> =
            loaded.filter_map(|file| Some((file, Program::open(file).own_lua()?))).collect();
        let holding = |wanted| luas.iter().find(|(_, lua)| *lua == wanted).map(|(file, _)| *file);
        let other_lua =
            || self.files(|fact| *fact == Fact::OtherLua).next().or_else(|| holding(Lua::Puc));
        let passed_by = || self.programs().into_iter().filter(|path| !self.has_library(path));
        holding(Lua::Jit)
            .map(hidden)
            .or_else(|| {
                let host =
                    passed_by().map(|path| Program::open(&path)).find(Program::uses_luajit)?;
                Some(obstructed(&host).unwrap_or_else(|| self.passed_by(&host.path)))
            })
            .or_else(|| other_lua().map(puc_lua))
            .or_else(|| {
                let own = program::resolve(&self.command[0]);
                let has_run =
                    |path: &PathBuf| own.as_ref() == Some(path) || self.seen.contains(path);
                passed_by().filter(has_run).find_map(|path| obstructed(&Program::open(&path)))
            })
    }

    /// Those that were seen, and those that the command or a script in it names.
    fn programs(&self) -> IndexSet<PathBuf> {
        const MOST: usize = 200;
        let named_in = |text: &[u8]| {
            let words = text.split(|byte| b" \t\n\"'`;&|()=".contains(byte));
            let words: IndexSet<_> = words.filter(|word| !word.is_empty()).take(10_000).collect();
            let programs = words.into_iter().map(OsStr::from_bytes).filter_map(program::resolve);
            programs.collect::<Vec<_>>()
        };
        let mut programs: IndexSet<_> = self.seen.iter().cloned().collect();
        for word in self.command {
            let whole = program::resolve(word);
            // As an interpreter's argument, a script need not be executable.
            let script = Program::open(whole.as_deref().unwrap_or(word.as_ref()));
            programs.extend(whole);
            programs.extend(named_in(word.as_bytes()));
            programs.extend(script.script().into_iter().flat_map(named_in));
        }
        programs.truncate(MOST);
        programs
    }

    fn passed_by(&self, host: &Path) -> Problem {
        let (name, wrapper) = (plain_path(host), plain(self.command[0].as_bytes()));
        if program::resolve(&self.command[0]).as_deref() == Some(host) {
            return Problem::new(
                format!("{name} uses LuaJIT, but the library never reported from it"),
                "see the loader's message on its stderr; a security policy or `ulimit -f` can \
                 also be the cause",
            );
        }
        let doubt =
            if self.seen.iter().any(|it| it == host) { "" } else { ", or had not started it" };
        Problem::new(
            format!(
                "{name} uses LuaJIT, but never loaded the library: {wrapper} clears the \
                 environment{doubt}"
            ),
            format!(
                "put `ljprof run --` directly before {name}, inside the wrapper, or make the \
                 wrapper pass on LD_PRELOAD and LJPROF*"
            ),
        )
    }

    fn no_luajit(&self) -> Problem {
        Problem::new(
            format!(
                "{} started no LuaJIT that ljprof could see",
                plain(self.command[0].as_bytes())
            ),
            "name the program that runs the Lua code; if this one starts it with a cleared \
             environment, as sudo, systemctl and docker do, set LD_PRELOAD=$(ljprof lib-path) there",
        )
    }
}

/// Why the program that `word` names cannot be profiled, if its file alone shows that.
pub fn obstacle_in(word: &OsStr) -> Option<Problem> {
    obstructed(&Program::open(&program::resolve(word)?))
}

fn obstructed(program: &Program) -> Option<Problem> {
    let name = plain_path(&program.path);
    Some(match program.obstacle()? {
        Obstacle::Architecture(machine) => Problem::new(
            format!("{name} is built for another architecture ({machine})"),
            format!("ljprof profiles only {} programs, so use such a build of it", arch::NAME),
        ),
        Obstacle::Static => Problem::new(
            format!("{name} is statically linked, so it ignores LD_PRELOAD"),
            "link it without `-static`; LuaJIT itself can stay a static library",
        ),
        Obstacle::Musl => Problem::new(
            format!("{name} uses musl, and the library needs glibc"),
            "use a build of it for glibc, such as Debian's in place of Alpine's",
        ),
        Obstacle::Privileged(how) => Problem::new(
            format!("{name} {how}, so the loader ignores LD_PRELOAD"),
            "profile a plain copy of it, as the user that it needs to be; for a wrapper such as \
             sudo, put `ljprof run --` after the wrapper",
        ),
    })
}

fn hidden(file: &Path) -> Problem {
    let cause = format!("{} holds a LuaJIT whose symbols are hidden", plain_path(file));
    Problem::new(cause, EXPORT_THE_API)
}

fn puc_lua(file: &Path) -> Problem {
    Problem::new(
        format!("{} holds PUC Lua, or another Lua that is not LuaJIT", plain_path(file)),
        "run the code with `luajit`, or use a build of the program that has LuaJIT",
    )
}

fn unused(file: &Path) -> Problem {
    Problem::new(
        format!("{} holds LuaJIT, but no Lua code was loaded", plain_path(file)),
        "give the program the script or the configuration that makes it run Lua",
    )
}
