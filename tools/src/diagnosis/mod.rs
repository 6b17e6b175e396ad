//! Works out why a command showed no LuaJIT to profile, and what to do about it.

mod command;
pub mod folder;
mod loader;
mod program;

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use ljprof_core::notes::{
    CODE_IS_SEALED, Fact, IS_IN_OTHER_NAMESPACE, Note, POINTERS_ARE_UNTESTABLE,
};

use self::loader::Misfit;
use self::program::{Lua, Obstacle, Program};
use crate::arch;
use crate::library::Preloading;
use crate::library::{self, IS_FOR_MUSL, OTHER_LIBC};
use crate::text::{plain, plain_path};

const EXPORT_THE_API: &str = "use a build that is not stripped, or install its debug file, or link it with `-Wl,-E` and \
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
                } else if reason == IS_IN_OTHER_NAMESPACE {
                    "have the host load it with dlopen"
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
                let own = command::own_program(self.command);
                let has_run =
                    |path: &PathBuf| own.as_ref() == Some(path) || self.seen.contains(path);
                passed_by().filter(has_run).find_map(|path| obstructed(&Program::open(&path)))
            })
    }

    /// Those that were seen, and those that the command or a script in it names.
    fn programs(&self) -> IndexSet<PathBuf> {
        self.seen.iter().cloned().chain(command::named_programs(self.command)).collect()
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
        Obstacle::Misfit(misfit) => unfit(&program.path, misfit),
        Obstacle::Static => Problem::new(
            format!("{name} is statically linked, so it ignores LD_PRELOAD"),
            "link it without `-static`; LuaJIT itself can stay a static library",
        ),
        Obstacle::Privileged(how) => Problem::new(
            format!("{name} {how}, so the loader ignores LD_PRELOAD"),
            "profile a plain copy of it, as the user that it needs to be; for a wrapper such as \
             sudo, put `ljprof run --` after the wrapper",
        ),
    })
}

fn unfit(program: &Path, misfit: Misfit) -> Problem {
    let name = plain_path(program);
    match misfit {
        Misfit::Architecture(machine) => Problem::new(
            format!("{name} is built for another architecture ({machine})"),
            format!(
                "ljprof profiles only {} programs, so use such a build of it",
                arch::PROCESSOR.name
            ),
        ),
        Misfit::OtherLibc => Problem::new(
            format!("{name} uses {OTHER_LIBC}, and this library is not built for that"),
            library::how_to_get_other(),
        ),
        Misfit::OldGlibc(version) => Problem::new(
            format!(
                "{name} has a glibc of its own, which lacks the {} that the library needs",
                plain(version.as_bytes())
            ),
            "use ljprof's .deb or tarball, which need only glibc 2.17",
        ),
    }
}

/// How to start a command so that `library` stops none of its programs, and why not as usual.
pub fn preloading(command: &[OsString], library: &Path) -> (Preloading, Option<Problem>) {
    let misfit_of = |program: PathBuf| Some((loader::misfit(&program, Some(library))?, program));
    if let Some((misfit, program)) = command::own_program(command).and_then(misfit_of) {
        return match misfit.has_library() {
            true => (Preloading::ByLoader, None),
            false => (Preloading::Off, Some(unfit(&program, misfit))),
        };
    }
    let named = command::named_programs(command).into_iter().filter_map(misfit_of);
    let cures = named.filter_map(|(misfit, program)| match misfit {
        // Its loader complains, and goes on.
        Misfit::Architecture(_) => None,
        _ if misfit.has_library() => Some((Preloading::ByLoader, None)),
        Misfit::OtherLibc if !IS_FOR_MUSL => {
            Some((Preloading::ByLoader, Some(unfit(&program, misfit))))
        }
        Misfit::OtherLibc | Misfit::OldGlibc(_) => {
            Some((Preloading::Off, Some(unfit(&program, misfit))))
        }
    });
    cures.max_by_key(|(preloading, _)| *preloading).unwrap_or((Preloading::Usual, None))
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
