//! Compiles the small C programs and modules in `tests/hosts/c`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{build, is_emulated, repository};

/// Builds `NAME.c` as a program. With `-lluajit-5.1` it gets Debian's shared LuaJIT.
pub fn program(name: &str, flags: &[&str]) -> PathBuf {
    compile(name, name, flags)
}

/// Builds `NAME.c` as a Lua module, and returns the `LUA_CPATH` that finds it.
pub fn module(name: &str) -> PathBuf {
    compile(name, &format!("{name}.so"), &["-shared", "-fPIC"]).with_file_name("?.so")
}

/// Builds `NAME.c` as the shared library `OUTPUT`.
pub fn library(name: &str, output: &str, flags: &[&str]) -> PathBuf {
    compile(name, output, &[&["-shared", "-fPIC"], flags].concat())
}

/// Builds `NAME.c` as `OUTPUT`.
pub fn compile(name: &str, output: &str, flags: &[&str]) -> PathBuf {
    compile_with("cc", name, output, flags)
}

pub fn compile_with(compiler: &str, name: &str, output: &str, flags: &[&str]) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("c");
    fs::create_dir_all(&folder).unwrap();
    // Another test may be running the previous build, so it is replaced whole.
    let scratch = tempfile::tempdir_in(&folder).unwrap();
    let built = scratch.path().join(output);
    let extension = if compiler == "c++" { "cpp" } else { "c" };
    build(
        Command::new(compiler)
            .args(["-O2", "-Wall", "-Wextra", "-Werror", "-I/usr/include/luajit-2.1", "-o"])
            .arg(&built)
            .arg(repository("tests/hosts/c").join(name).with_extension(extension))
            .args(is_emulated().then_some(r#"-DSPIN_SECONDS="0.5""#))
            // Those call a function of glibc's, and some libraries go into a host for musl.
            .args((std::env::consts::ARCH == "aarch64").then_some("-mno-outline-atomics"))
            .args(flags),
    );
    fs::rename(built, folder.join(output)).unwrap();
    folder.join(output)
}
