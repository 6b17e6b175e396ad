//! The page of a real capture gives the figures of the terminal report.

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
