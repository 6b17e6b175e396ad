//! Each block goes to the code that asked for it, whatever the allocator.

use rustix::process::Signal;

use super::{ALLOCATORS, allocating, live, script, tolerance, with_library};
use crate::harness::nginx::Nginx;
use crate::harness::{Host, Launch, assert_near, cc, serving};

const WAYS: &str = "malloc calloc realloc posix_memalign aligned_alloc memalign valloc strdup \
                    new new_array new_nothrow new_aligned thread";
const KEPT: f64 = 1000.0 * 4096.0;
const DECLARATIONS: &str =
    r#"ffi.cdef("void *malloc(size_t); void free(void *); char *strdup(const char *);")"#;

test_on!([luajit, tarantool]: every_way_to_allocate_counts_once);
fn every_way_to_allocate_counts_once(host: &Host) {
    let launch = script(host, "family").arg(allocating()).env("LJPROF", "native");
    for allocator in ALLOCATORS {
        for (interval, bytes) in [("all", 0.0), ("8k", 8192.0)] {
            let launch = launch.clone().env("LD_PRELOAD", with_library(allocator));
            let outcome = launch.env("LJPROF_MEM_INTERVAL", interval).run();
            assert_eq!((&*outcome.stdout, outcome.messages().len()), ("done\n", 2), "{outcome}");
            let capture = outcome.capture();
            capture.assert_complete();
            let live = live(&capture, "malloc", &["--group-by", "thread"]);
            for way in WAYS.split(' ') {
                let (name, caller) =
                    (format!("by_{way}"), if way == "thread" { "thread=maker" } else { "caller" });
                let found = live.sum(|stack| stack.has(&name) && stack.has(caller));
                assert_near(
                    &format!("{way} of {allocator:?}"),
                    found,
                    KEPT,
                    tolerance(KEPT, bytes),
                );
            }
            assert_near(
                "around the failures",
                live.under("fail_to_allocate"),
                2.0 * 1048576.0,
                2e4 + 8.0 * bytes,
            );
        }
    }
}

test_on!(main + no_gc64 + musl: compiled_code_is_seen_through_pointers_older_than_the_attach);
fn compiled_code_is_seen_through_pointers_older_than_the_attach(host: &Host) {
    let process = serving(host, "obey").bare().ready();
    process.order(&format!(
        r#"{DECLARATIONS}
        local malloc, free, text = C.malloc, C.free, ("x"):rep(999)
        local function lose() for _ = 1, 10000 do malloc(1000) end end
        local function copy() for _ = 1, 10000 do free(C.strdup(text)) end end
        function work() lose() copy() end
        work()"#
    ));
    process.ljprof(&["start", "--attach", "--mode", "native", "--mem-interval", "all"]).run();
    process.order("work()");
    let capture = process.finish_file("stop");
    let (live, allocated) = (live(&capture, "malloc", &[]), capture.folded("alloc-bytes"));
    let in_traces = live.sum(|stack| stack.has("lose") && stack.to_string().contains("[trace "));
    assert_near("lost in a trace", in_traces, 1e7, 1e5);
    assert_near("copied", allocated.under("copy"), 1e7, 1e5);
    assert_eq!(live.sum(|stack| stack.has("copy") && !stack.has("[JIT compiler]")), 0.0, "{live}");
}

test_on!([nginx]: a_leaking_module_shows_under_its_caller_and_uri);
fn a_leaking_module_shows_under_its_caller_and_uri(host: &Host) {
    let module = std::fs::read(cc::library("leaky", "leaky.so", &[])).unwrap();
    let nginx = Nginx::start(host, "tests/hosts/lua/native/handler.lua", "", |launch| {
        launch.file("leaky.so", module).through(Nginx::OPEN_FOLDER).env("LJPROF", "all")
    });
    for path in ["/thumbnail?id=1", "/login"].repeat(300) {
        assert!(nginx.get_path(path).starts_with("HTTP/1.1 200"), "{}", nginx.process.stderr());
    }
    nginx.process.signal(Signal::QUIT);
    let outcome = nginx.process.wait();
    let worker = outcome
        .captures()
        .into_iter()
        .find(|it| it.json_report()["recordings"][0]["pid"] != outcome.pid);
    let live = live(&worker.unwrap(), "malloc", &["--group-by", "uri"]);
    let leaked =
        live.sum(|stack| ["uri=/thumbnail", "resize_image", "leak"].iter().all(|it| stack.has(it)));
    assert_near("leaked", leaked, 3e7, 3e6);
    assert_eq!(live.under("check_token"), 0.0, "{live}");
}

#[test]
fn a_lua_heap_on_malloc_is_not_counted_again_and_nor_are_we() {
    let host = Launch::new(cc::program("malloc_vm", &["-lluajit-5.1"]));
    for (mode, interval) in [("native", "4k"), ("all", "4k"), ("native", "all"), ("all", "all")] {
        let capture =
            host.clone().env("LJPROF", mode).env("LJPROF_MEM_INTERVAL", interval).run().capture();
        let allocated = capture.folded_with(&["--heap", "malloc"]);
        assert_near(&format!("{mode} at {interval}"), allocated.total(), 4.0 * 1048576.0, 4e4);
        // The compiler does call `malloc`, to register its unwind tables.
        assert_eq!(allocated.under("hoard"), allocated.under("[JIT compiler]"), "{allocated}");
        if mode == "all" {
            assert!(capture.folded("live-bytes").under("hoard") > 1e7);
        }
    }
}

test_on!([luajit]: a_later_file_carries_the_live_blocks);
fn a_later_file_carries_the_live_blocks(host: &Host) {
    let process = serving(host, "obey").ready();
    process.order(&format!(
        "{DECLARATIONS} kept = {{}} function keep() for _ = 1, 100 do kept[#kept + 1] = C.malloc(2^20) end end"
    ));
    process.ljprof(&["start", "--mode", "native"]).run();
    for (order, due) in [
        ("keep()", [100, 100]),
        ("keep()", [200, 100]),
        ("for i = 51, 200 do C.free(kept[i]) end", [50, 0]),
    ] {
        process.order(order);
        let capture = process.finish_file("rotate");
        let found = ["live-bytes", "alloc-bytes"]
            .map(|metric| capture.folded(metric).under("keep") as u64 >> 20);
        assert_eq!(found, due, "{order}");
    }
}

test_on!([luajit]: estimates_hold_under_a_budget);
fn estimates_hold_under_a_budget(host: &Host) {
    let process = serving(host, "obey").ready();
    process.ljprof(&["start", "--mode", "native", "--budget", "5%", "--mem-interval", "64"]).run();
    process.order(&format!(
        "{DECLARATIONS} local function pairs_of() for _ = 1, 2e7 do C.free(C.malloc(100)) end end pairs_of()"
    ));
    let report = process.finish_file("stop").json_report();
    let [total, error] =
        ["total", "total_error"].map(|key| report["metrics"]["alloc-bytes"][key].as_f64().unwrap());
    assert!(
        report["budget"]["memory_interval"]["most"].as_u64() > Some(1024) && error < 4e8,
        "{report:#}"
    );
    assert_near("bytes", total, 2e9, 2.5 * error);
}
