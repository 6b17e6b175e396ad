//! However the library comes into a host and onto its threads, the host runs as it would have.

use std::fs;

use crate::harm_signals::{assert_sampled, program, unchanged};
use crate::harness::{Host, product};

const UNLOADING: &str = "tests/hosts/lua/harm/unloading.lua";

test_on!(main: a_library_loads_with_a_cancellation_pending);
fn a_library_loads_with_a_cancellation_pending(host: &Host) {
    assert_eq!(host.script("tests/hosts/lua/harm/pending_cancel.lua").run().stdout, "survived\n");
}

#[test]
fn a_cancellation_acts_only_in_the_hosts_code() {
    let host = program("cancelled", &["-ldl"]).env("LJPROF_LOG", "debug").env("LJPROF_HZ", "10000");
    for interval in ["32k", "all"] {
        let outcome = unchanged(host.clone().env("LJPROF_MEM_INTERVAL", interval));
        assert!(outcome.stdout.starts_with("is_cancelled(pend): 1\nstep: 7\n"), "{outcome}");
    }
    unchanged(host.arg("async")).capture().assert_complete();
}

test_on!(main: the_library_outlives_its_handle);
fn the_library_outlives_its_handle(host: &Host) {
    let outcome =
        host.script(UNLOADING).arg(product::library()).bare().env("LJPROF_START", "now").run();
    assert_eq!(outcome.stdout, "survived\n");
    assert_sampled(&outcome, &["spin"]);
}

test_on!([luajit, tarantool]: a_second_copy_stays_idle);
fn a_second_copy_stays_idle(host: &Host) {
    let library = product::library();
    let launch = host
        .script(UNLOADING)
        .file("copy.so", fs::read(&library).unwrap())
        .env("LJPROF_START", "now");
    for launch in [
        launch.clone().arg("./copy.so"),
        launch.clone().arg(&library).arg("./copy.so").bare(),
        launch.env("LD_PRELOAD", format!("./copy.so {}", library.display())),
    ] {
        let outcome = launch.run();
        assert_eq!((outcome.captures().len(), outcome.messages().len()), (1, 2), "{outcome}");
        assert_sampled(&outcome, &["spin"]);
    }
}

#[test]
fn marking_descendants_frees_no_list_of_variables() {
    let host = program("environment", &["-Wl,--as-needed", "-ldl"]);
    let outcome = host.env("LJPROF_CHILDREN", "fork").run();
    assert_eq!(outcome.stdout.matches(": 1\n").count(), 2, "{outcome}");
}

test_on!(main: with_modules_off_lua_sees_nothing_of_ours);
fn with_modules_off_lua_sees_nothing_of_ours(host: &Host) {
    let census =
        "local function size(t) local n = 0 for _ in pairs(t) do n = n + 1 end return n end
        print(size(_G), size(package.loaders), size(package.preload), (pcall(require, 'ljprof')))
        os.exit(0)";
    let launch = host.command().args(["-e", census]);
    let outcome = unchanged(launch.clone().env("LJPROF_MODULES", "off"));
    outcome.capture().assert_complete();
    assert_ne!(launch.env("LJPROF_MODULES", "on").run().stdout, outcome.stdout);
}
