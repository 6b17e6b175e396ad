//! The programs that embed LuaJIT. `scripts/install-hosts` installs them.

use std::env::{self, consts::ARCH};
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::{Launch, luajit_source, product, repository, unpacked};

pub struct Host {
    pub program: PathBuf,
    /// What goes between the program and a script's name.
    before_script: &'static [&'static str],
    variables: Vec<(&'static str, OsString)>,
    /// Whether its absence is excused outside CI.
    optional: bool,
    pub is_musl: bool,
}

impl Host {
    fn at(program: impl Into<PathBuf>) -> Self {
        Self {
            program: program.into(),
            before_script: &[],
            variables: Vec::new(),
            optional: false,
            is_musl: false,
        }
    }

    /// Makes `require` find the modules that come with the host, such as `jit.p`.
    fn with_modules(mut self, folder: &Path) -> Self {
        self.variables.push(("LUA_PATH", format!("{}/?.lua;;", folder.display()).into()));
        self
    }

    /// The one that fits it.
    pub fn library(&self) -> PathBuf {
        if self.is_musl { product::musl_library() } else { product::library() }
    }

    /// The program under the preload, with no arguments.
    pub fn command(&self) -> Launch {
        // The system's shell then only complains of it, since glibc does not split the list there.
        let library = self.is_musl.then(|| format!("\x0c{}", self.library().display()).into());
        let launch = Launch::new(&self.program).with_library(library);
        self.variables.iter().fold(launch, |launch, (name, value)| launch.env(name, value))
    }

    /// The program under the preload, running a script of the repository. The script is copied
    /// into the working directory, so that its frames show its base name alone.
    pub fn script(&self, path: &str) -> Launch {
        let source = repository(path);
        let name = source.file_name().unwrap().to_str().unwrap();
        let launch = self.command().file(name, std::fs::read(&source).expect(path));
        launch.args(self.before_script).arg(name)
    }

    /// Fails for a missing host, unless it may be skipped, which it then says aloud.
    pub fn is_installed(&self) -> bool {
        if self.program.exists() {
            return true;
        }
        let missing = format!("{} is missing; see scripts/install-hosts", self.program.display());
        assert!(self.optional && env::var_os("CI").is_none(), "{missing}");
        // The test runner would swallow `eprintln!`.
        let _ = writeln!(std::io::stderr(), "SKIPPED: {missing}");
        false
    }
}

pub fn tarantool() -> Host {
    Host::at("/usr/bin/tarantool")
}

pub fn luajit() -> Host {
    Host::at("/usr/bin/luajit")
}

pub fn luajit2() -> Host {
    Host::at(unpacked("openresty/usr/bin/luajit"))
        .with_modules(&unpacked("openresty/usr/share/luajit-2.1.0-beta3"))
}

pub fn conda_luajit() -> Host {
    Host { optional: true, ..Host::at(unpacked("conda-luajit/bin/luajit")) }
        .with_modules(&unpacked("conda-luajit/share/luajit-2.1"))
}

fn from_source(variant: &str, flags: &str) -> Host {
    let folder = luajit_source::built(variant, flags);
    Host::at(folder.join("luajit")).with_modules(&folder)
}

pub fn newest() -> Host {
    from_source("default", "")
}

/// Unlike Debian's, it has an object for each source file, so a linker takes only what it needs.
pub fn newest_archive() -> PathBuf {
    luajit_source::built("default", "").join("libluajit.a")
}

pub fn no_gc64() -> Host {
    from_source("no-gc64", "-DLUAJIT_DISABLE_GC64")
}

pub fn no_jit() -> Host {
    from_source("no-jit", "-DLUAJIT_DISABLE_JIT")
}

pub fn no_ffi() -> Host {
    from_source("no-ffi", "-DLUAJIT_DISABLE_FFI")
}

/// Keeps integers apart from floats, as builds for ARM do.
pub fn dual_number() -> Host {
    from_source("dual-number", "-DLUAJIT_NUMMODE=2 -O1")
}

pub fn assertions() -> Host {
    from_source("assertions", "-DLUA_USE_ASSERT -DLUA_USE_APICHECK")
}

/// As Alpine's is: for musl, and with a shared unwinder.
pub fn musl() -> Host {
    let library = product::musl_library();
    if !library.exists() {
        return Host { optional: true, ..Host::at(library) };
    }
    let linking = format!(
        "TARGET_LIBS={1} -L{0} -Wl,-rpath,{0},--allow-shlib-undefined,--eh-frame-hdr -lgcc_s",
        unpacked("musl").display(),
        repository("tests/hosts/c/for_musl.c").display()
    );
    let folder = luajit_source::built_with(
        "musl",
        "",
        &["STATIC_CC=musl-gcc", "TARGET_LD=musl-gcc", &linking],
    );
    Host { is_musl: true, ..Host::at(folder.join("luajit")).with_modules(&folder) }
}

/// Its `print` writes to stderr.
pub fn nvim() -> Host {
    let host = Host::at(unpacked("conda-nvim/bin/nvim"));
    Host { before_script: &["--clean", "-l"], optional: true, ..host }
}

pub fn sysbench() -> Host {
    Host::at("/usr/bin/sysbench")
}

/// Runs a script only against a server, whose URL must follow.
pub fn wrk() -> Host {
    Host { before_script: &["--script"], ..Host::at("/usr/bin/wrk") }
}

pub fn lupa() -> Host {
    const RUN_SCRIPT: &str = "import sys, lupa.luajit21 as lupa; lua = lupa.LuaRuntime(); \
        lua.globals().arg = lua.table(*sys.argv[2:]); lua.globals().dofile(sys.argv[1])";
    Host { before_script: &["-c", RUN_SCRIPT], ..Host::at(unpacked("lupa/bin/python")) }
}

/// Takes no script; see [`super::nginx`].
pub fn nginx() -> Host {
    let folders = ["usr/lib", "lib"].map(|it| format!("openresty/{it}/{ARCH}-linux-gnu"));
    let variables =
        vec![("LD_LIBRARY_PATH", env::join_paths(folders.map(|it| unpacked(&it))).unwrap())];
    Host { variables, ..Host::at(unpacked("openresty/usr/sbin/nginx")) }
}

/// PUC Lua: the same API, but no LuaJIT.
pub fn puc_lua() -> Host {
    Host::at("/usr/bin/lua5.1")
}

/// The `tarantool` or `luajit` commands that `LJTEST_EXTRA_HOSTS` lists, with colons between them.
pub fn extra() -> Vec<Host> {
    let list = env::var_os("LJTEST_EXTRA_HOSTS").expect("LJTEST_EXTRA_HOSTS is not set");
    env::split_paths(&list).map(command).collect()
}

/// Any `tarantool` or `luajit` command.
pub fn command(path: impl AsRef<Path>) -> Host {
    let path = path.as_ref();
    Host::at(path.canonicalize().unwrap_or_else(|error| panic!("{}: {error}", path.display())))
}

/// Those of them that are Tarantool, going by their names.
pub fn extra_tarantool() -> Vec<Host> {
    let mut hosts = extra();
    hosts.retain(|host| host.program.file_name().unwrap().to_string_lossy().contains("tarantool"));
    assert!(!hosts.is_empty(), "LJTEST_EXTRA_HOSTS lists no program named like tarantool");
    hosts
}
