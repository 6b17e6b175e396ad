//! Tells the linker the library's name, pins it, and keeps its code from the host's `malloc`.

/// `sys/heap/c_functions.rs` has ours.
const ALLOCATING: [&str; 6] = ["malloc", "calloc", "realloc", "posix_memalign", "free", "realpath"];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // A host that links to it and also preloads a copy under another file name then loads it once.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libljprof.so");
    // Its hooks and threads would outlive a `dlclose`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    for function in ALLOCATING {
        println!("cargo::rustc-cdylib-link-arg=-Wl,--wrap={function}");
    }
    // glibc's list of thread-local destructors aborts when `malloc` fails. Nothing stands in for
    // it, so `std` keeps a list of its own.
    println!("cargo::rustc-cdylib-link-arg=-Wl,--wrap=__cxa_thread_atexit_impl");
}
