//! Tells the command's build script whether `libljprof.so` is part of the same build.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var_os("CARGO_FEATURE_LIBRARY").is_some() {
        println!("cargo::metadata=library=built");
    }
}
