//! What `LJPROF=native` adds to a pair of `malloc` and `free`.

use crate::harness::{Launch, cc, product};
use crate::measure::{Spread, alternate, rounds, table};

pub fn run() {
    let columns = [
        "allocator",
        "threads",
        "alone",
        "added by default",
        "with `native`, not sampled",
        "with its samples",
    ];
    table("Nanoseconds for a malloc and a free of 16 to 64 bytes", &columns);
    let host =
        Launch::new(cc::compile("../../bench/c/pairs", "pairs", &["-lluajit-5.1", "-pthread"]));
    for (name, library) in
        [("glibc", ""), ("jemalloc", "libjemalloc.so.2"), ("tcmalloc", "libtcmalloc_minimal.so.4")]
    {
        for threads in ["1", "16"] {
            let bare = host.clone().arg(threads).env("LD_PRELOAD", library);
            let default = bare
                .clone()
                .env("LD_PRELOAD", format!("{} {library}", product::library().display()));
            let native = default.clone().env("LJPROF", "native");
            let launches = [bare, default, native.clone().env("LJPROF_MEM_INTERVAL", "1T"), native];
            let times =
                alternate(&launches, rounds(), |it| it.run().stdout.trim().parse::<f64>().unwrap());
            let [default, unsampled, sampled] = [1, 2, 3]
                .map(|at| Spread::paired(&times[at], &times[0], |with, without| with - without));
            let alone = Spread::of(times[0].clone());
            println!(
                "| {name} | {threads} | {alone:.1} | {default:.1} | {unsampled:.1} | {sampled:.1} |"
            );
        }
    }
}
