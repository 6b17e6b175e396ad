//! Gives the library its name, so that a host that links to it and also preloads a copy under
//! another file name loads it once.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libljprof.so");
}
