//! The allocator is patched only while it is recorded, and no thread minds when.

use super::{ALLOCATORS, allocating, with_library};
use crate::harness::{Host, high_rate, serving};

test_on!([luajit]: the_allocator_is_as_it_was_unless_it_is_recorded);
fn the_allocator_is_as_it_was_unless_it_is_recorded(host: &Host) {
    let process = serving(host, "obey").ready();
    process.order(
        r#"ffi.cdef("void *malloc(size_t); void free(void *);")
        local function code(it) return ffi.string(ffi.cast("char *", ffi.cast("void *", it)), 64) end
        local before = { code(C.malloc), code(C.free) }
        function changed() return (code(C.malloc) ~= before[1] and 1 or 0) + (code(C.free) ~= before[2] and 1 or 0) end"#,
    );
    for (mode, changed) in [("cpu,mem,wait", 0), ("native", 2), ("all", 2)] {
        process.ljprof(&["start", "--mode", mode]).run();
        process.order(&format!("assert(changed() == {changed})"));
        process.finish_file("stop").assert_complete();
        process.order("assert(changed() == 0)");
    }
}

test_on!([luajit]: busy_threads_outlive_many_starts_and_stops);
fn busy_threads_outlive_many_starts_and_stops(host: &Host) {
    let library = allocating();
    for allocator in ALLOCATORS {
        let process = serving(host, "obey").env("LD_PRELOAD", with_library(allocator)).ready();
        process.order(&format!(
            r#"ffi.cdef("void begin_hammering(void); void end_hammering(void);")
            local library, ljprof = ffi.load({library:?}), require("ljprof")
            library.begin_hammering()
            for round = 1, 30 do
              assert(ljprof.start({{ mode = "native", out = round .. ".ljprof" }}))
              repeat C.poll(nil, 0, 1) until ljprof.status().memory_events > 10
              assert(ljprof.stop())
            end
            library.end_hammering()"#
        ));
        let capture = process.capture_at("30.ljprof");
        capture.assert_complete();
        assert!(capture.folded("live-bytes").total() < 1e6);
    }
}

test_on!([luajit, newest]: a_sample_within_a_patch_has_its_stack);
fn a_sample_within_a_patch_has_its_stack(host: &Host) {
    let code = r#"local ffi = require("ffi")
        ffi.cdef("void *malloc(size_t); void *calloc(size_t, size_t); void free(void *);")
        local C = ffi.C
        local function busy() for _ = 1, 1e7 do C.free(C.malloc(8)) C.free(C.calloc(1, 8)) end end
        busy()"#;
    let launch = host
        .command()
        .args(["-e", code])
        .env("LJPROF", "cpu,native")
        .env("LJPROF_HZ", high_rate("5000"));
    let cpu = launch.run().capture().folded("cpu");
    assert!(
        cpu.under("[unknown]") < 0.005 * cpu.total() && cpu.under("busy") > 0.9 * cpu.total(),
        "{cpu}"
    );
}
