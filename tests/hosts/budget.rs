//! `LJPROF_BUDGET`: the rates move, and the estimates hold.

use serde_json::Value;

use crate::harness::{Host, Launch, Outcome, assert_near, product, serving};

/// Rates that no machine can keep within the budget.
fn budgeted(host: &Host) -> Launch {
    let launch = host.script("tests/hosts/lua/budgeted.lua").file("out/.keep", "");
    let launch = launch.env("LJPROF_HZ", "10000").env("LJPROF_MEM_INTERVAL", "256");
    launch.env("LJPROF_BUDGET", "4%").env("LJPROF_OUT", "out/")
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

/// It must be within four standard deviations, by a margin that is narrow enough to mean something.
#[track_caller]
fn assert_estimate(report: &Value, metric: &str, function: &str, truth: f64) {
    let rows = report["metrics"][metric]["functions"].as_array().unwrap();
    let row = rows.iter().find(|row| row["name"] == function).expect(function);
    let (what, margin) = (format!("{metric} of {function}"), number(&row["total_error"]));
    assert_near(&what, number(&row["total"]), truth, 2.0 * margin);
    assert!(margin < 0.3 * truth, "{what}: {truth} has a margin of {margin}");
}

fn report_folder(outcome: &Outcome, flags: &[&str]) -> String {
    product::ljprof(&["report"]).args(flags).arg(outcome.path("out")).run().stdout
}

fn check(outcome: &Outcome) -> Value {
    let truth: Value = serde_json::from_str(&outcome.stdout).unwrap();
    let report: Value = serde_json::from_str(&report_folder(outcome, &["--json"])).unwrap();
    let [keep, spike, peak, blocks, burn] =
        ["keep", "spike", "peak", "blocks", "burn"].map(|name| number(&truth[name]));
    assert_estimate(&report, "cpu", "burn", burn);
    assert_estimate(&report, "alloc-bytes", "keep", keep);
    assert_estimate(&report, "alloc-bytes", "spike", spike);
    assert_estimate(&report, "alloc-count", "chain", blocks);
    assert_estimate(&report, "live-bytes", "chain", keep);
    assert_estimate(&report, "retained-bytes", "chain", keep);
    assert_estimate(&report, "peak-bytes", "chain", peak);

    let budget = &report["budget"];
    println!("{budget}");
    let (hz, interval) = (&budget["cpu_hz"], &budget["memory_interval"]);
    assert!(number(&hz["least"]) < number(&hz["most"]) && number(&hz["mean"]) < 10000.0);
    assert!(number(&interval["most"]) >= 16.0 * 256.0);
    let cost = number(&budget["cost_us"]) / number(&budget["process_us"]);
    // No rate steers what a new file costs. Where that overruns the budget, the report must say so.
    let most = if report["recordings"].as_array().unwrap().len() > 2 { 0.12 } else { 0.06 };
    assert!((0.01..most).contains(&cost), "{cost}");
    assert!(cost < 0.05 || budget["met"] == false, "{cost}");
    // The rate that is reported is the one at which samples came.
    let period = number(&report["cpu"]["total_us"]) / number(&report["cpu"]["samples"]);
    assert!((0.7 * number(&hz["least"])..1.6 * number(&hz["most"])).contains(&(1e6 / period)));
    report
}

test_on!([tarantool, luajit]: estimates_hold_while_the_rates_change_and_files_rotate);
fn estimates_hold_while_the_rates_change_and_files_rotate(host: &Host) {
    // Beside other tests, the fixed cost of our threads can alone use up the budget.
    crate::harness::cores::wait_for_quiet();
    let outcome = budgeted(host).env("LJPROF_ROTATE", "500ms").run();
    assert!(check(&outcome)["recordings"].as_array().unwrap().len() > 2);
    let leaks = report_folder(&outcome, &["--leaks", "--top", "1"]);
    assert!(leaks.contains("keep (budgeted.lua") && !leaks.contains("spike"), "{leaks}");
}

test_on!([luajit]: a_forked_child_keeps_the_budget);
fn a_forked_child_keeps_the_budget(host: &Host) {
    crate::harness::cores::wait_for_quiet();
    let report = check(&budgeted(host).arg("fork").run());
    let files = report["recordings"].as_array().unwrap();
    assert!(files.len() == 2 && files.iter().all(|file| file["budget"]["limit_ppm"] == 40_000));
}

test_on!([luajit]: a_second_recording_keeps_rates_of_its_own);
fn a_second_recording_keeps_rates_of_its_own(host: &Host) {
    let outcome = budgeted(host).arg("beside").run();
    check(&outcome);
    let truth: Value = serde_json::from_str(&outcome.stdout).unwrap();
    let in_a_round = |name: &str| number(&truth[name]) / number(&truth["rounds"]);
    let second = outcome.capture_at("second").json_report();
    assert_eq!(second["budget"], Value::Null);
    assert_estimate(&second, "cpu", "burn", in_a_round("burn"));
    assert_estimate(&second, "alloc-bytes", "spike", in_a_round("spike"));
    assert_estimate(&second, "live-bytes", "chain", in_a_round("keep"));
}

test_on!([luajit]: no_time_is_lost_or_doubled_when_the_timers_restart);
fn no_time_is_lost_or_doubled_when_the_timers_restart(host: &Host) {
    // 120 changes of period, each of which would show if it lost or gained half of 4 ms.
    let script = "local ljprof, spent = require('ljprof'), 0
        local function burn()
            local started = os.clock()
            repeat for _ = 1, 10000 do end until os.clock() > started + 0.015
            spent = spent + os.clock() - started
        end
        for _ = 1, 60 do
            assert(ljprof.start({ hz = 1000, out = '/dev/null' }))
            burn()
            assert(ljprof.stop())
            burn()
        end
        print(spent * 1e6)";
    let launch = host.command().file("restart.lua", script).arg("restart.lua");
    let outcome = launch.env("LJPROF", "cpu").env("LJPROF_HZ", "250").run();
    let (truth, cpu) = (outcome.stdout.trim().parse().unwrap(), outcome.capture().folded("cpu"));
    assert_near("microseconds", cpu.under("burn"), truth, 0.08 * truth);
}

test_on!([luajit]: the_interval_widens_under_load_and_narrows_again);
fn the_interval_widens_under_load_and_narrows_again(host: &Host) {
    let process = serving(host, "obey").ready();
    process.ljprof(&["start", "--budget", "2,5 %", "--mem-interval", "1k", "--hz", "50"]).run();
    let rates = |order: &str| {
        process.order(order);
        let budget = &process.status()["recording"]["budget"];
        (number(&budget["cpu_hz"]), number(&budget["memory_interval"]))
    };
    process.wait_until("a wider interval", |_| rates("churn(100000)").1 >= 16384.0);
    process.wait_until("the full rates", |_| rates("burn(0.3)") == (50.0, 1024.0));
    let status = process.ljprof(&["status"]).run().stdout;
    assert!(status.contains("its budget of 2.5%"), "{status}");
}

test_on!([luajit]: a_budget_that_cannot_be_met_is_reported);
fn a_budget_that_cannot_be_met_is_reported(host: &Host) {
    let launch = host.script("tests/workloads/leak.lua").env("LJPROF_BUDGET", "0.01%");
    let report = launch.run().capture().json_report();
    assert_eq!(report["budget"]["met"], false);
    assert!(report["warnings"].as_array().unwrap().iter().any(|it| it["code"] == "over-budget"));
}

test_on!([luajit]: recording_every_allocation_sets_the_budget_aside);
fn recording_every_allocation_sets_the_budget_aside(host: &Host) {
    let launch = host.script("tests/workloads/known_allocs.lua").env("LJPROF_BUDGET", "1%");
    let outcome = launch.env("LJPROF_MEM_INTERVAL", "all").run();
    assert!(outcome.stderr.contains("the budget does not apply"), "{outcome}");
    let report = outcome.capture().json_report();
    assert!(report["budget"].is_null() && report["memory"]["sampled"] == false, "{report}");
}

test_on!([tarantool]: our_threads_rest_while_the_host_sleeps);
fn our_threads_rest_while_the_host_sleeps(host: &Host) {
    let process = serving(host, "sleep").ready();
    let wakings = || -> u64 {
        let tasks = std::fs::read_dir(format!("/proc/{}/task", process.pid())).unwrap();
        let statuses = tasks.flat_map(|task| std::fs::read_to_string(task?.path().join("status")));
        let ours = statuses.filter(|status| status.starts_with("Name:\tljprof"));
        let count = |status: String| {
            let line = status.lines().find_map(|it| it.strip_prefix("voluntary_ctxt_switches:"));
            line.unwrap().trim().parse::<u64>().unwrap()
        };
        ours.map(count).sum()
    };
    let rests_for_a_second = |_: &_| {
        let before = wakings();
        std::thread::sleep(std::time::Duration::from_secs(1));
        before > 0 && wakings() == before
    };
    process.wait_until("rest while idle", rests_for_a_second);
    process.ljprof(&["start"]).run();
    process.wait_until("rest while recording", rests_for_a_second);
}
