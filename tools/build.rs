//! `cargo install` installs no shared object, so a command that is built for release with no
//! `libljprof.so` beside it builds one, and carries it. In any other build it carries an empty file.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Those for which the library builds.
const TARGETS: [&str; 2] = ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    let is_built_beside = env::var_os("DEP_LJPROF_CORE_LIBRARY").is_some();
    let is_supported = TARGETS.contains(&env::var("TARGET")?.as_str());
    let library = if !is_built_beside && is_supported && env::var("PROFILE")? == "release" {
        fs::read(build_library(&out)?)?
    } else {
        Vec::new()
    };
    Ok(fs::write(out.join("libljprof.so"), library)?)
}

fn build_library(out: &Path) -> Result<PathBuf, Box<dyn Error>> {
    for source in ["src", "preload", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed=../{source}");
    }
    // The cargo that runs us holds the lock on its own folder. A relative path is relative to
    // its working directory, which is not ours.
    let shared = env::var_os("CARGO_TARGET_DIR").map(PathBuf::from).filter(|it| it.is_absolute());
    let mut folder = shared.as_deref().unwrap_or(out).join("embedded");
    let mut cargo = Command::new(env::var_os("CARGO").ok_or("CARGO is not set")?);
    cargo
        .current_dir("..")
        // This gives the very library that a build of the whole workspace does.
        .args(["build", "--locked", "--release", "--workspace", "--lib"])
        .env("CARGO_TARGET_DIR", &folder)
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .stdout(std::io::stderr());
    let target = env::var("TARGET")?;
    // Cargo's configuration can name a target too, and the folder then has that name in it.
    let is_named = target != env::var("HOST")? || out.iter().any(|part| part == target.as_str());
    if is_named {
        cargo.args(["--target", &target]);
        folder.push(target);
    }
    if !cargo.status()?.success() {
        return Err("cannot build libljprof.so; cargo says why above".into());
    }
    Ok(folder.join("release/libljprof.so"))
}
