//! The page of a real capture gives the figures of the terminal report, and the source that ran.

#[path = "../../tools/tests/page/run.rs"]
mod run;

use std::fs;

use crate::harness::Host;

test_on!([tarantool]: the_page_agrees_with_the_report);
fn the_page_agrees_with_the_report(host: &Host) {
    let outcome = host.script("tests/workloads/leak.lua").arg("200000").run();
    let capture = outcome.capture();
    fs::write(outcome.path("page.html"), capture.ljprof(&["html", "-o", "-"]).stdout).unwrap();
    fs::write(outcome.path("report.json"), capture.json_report().to_string()).unwrap();
    run::check_page("agrees.js", &outcome.path(""), &[("HEAVIEST", "^new_record ")]);
}

test_on!([luajit, no_gc64]: source_is_found_after_a_chdir);
fn source_is_found_after_a_chdir(host: &Host) {
    let outcome = host
        .script("tests/hosts/lua/moved_source.lua")
        .env("LJPROF_START", "manual")
        .file("m.lua", "-- not the one that ran\n\n\n")
        .file(
            "app/m.lua",
            "return function() -- the one that ran\n  for i = 1, 2e5 do KEPT = { i } end\nend",
        )
        .run();
    let captures = outcome.captures();
    assert_eq!(captures.len(), 2, "the parent's and the child's: {outcome}");
    for capture in captures {
        let page = capture.ljprof(&["html", "-o", "-"]).stdout;
        assert!(page.contains("-- the one that ran") && !page.contains("not the one"));
    }
}
