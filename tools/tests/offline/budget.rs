//! A capture whose rates a budget has changed.

use ljprof_core::budget::{Budget, Cost, Rates};
use ljprof_core::event::*;
use serde_json::json;

use crate::support::*;

const MS: u64 = 1_000_000;

/// A second at 1000 Hz and one at 250 Hz. It has two small blocks, chosen at 4 KiB and at 16 KiB,
/// of which the first is freed once the interval has widened.
pub fn capture(cost_nanos: u64) -> Vec<u8> {
    let mut capture = Capture::new();
    (capture.meta.cpu_hz, capture.meta.memory) = (Some(1000), Some(Interval::Mean(4096)));
    capture.meta.budget = Some(Budget { millionths: 10_000 });
    let spending = |cpu_hz, doublings, nanos, process_nanos| Event::Spending {
        rates: Rates { cpu_hz, doublings },
        cost: Cost { nanos, process_nanos },
    };
    let (vm, stack) = (VM, capture.stack(&[lua("f", 1)]));
    let block = |address| Block { address, size: 2 };
    let made = |address, doublings| {
        let arrival = Arrival::Allocated;
        Event::BudgetedBlock { vm, stack, block: block(address), doublings, arrival }
    };
    capture.samples(3, VmState::LuaFunction, &[lua("f", 1)]);
    capture.events.extend([
        spending(1000, 0, 0, 0),
        made(64, 0),
        spending(250, 2, cost_nanos, 1000 * MS),
        made(128, 2),
        Event::Free { vm, stack: StackId::EMPTY, block: block(64) },
        Event::Heap { vm, bytes: 9000 },
        spending(250, 2, 0, 1000 * MS),
    ]);
    capture.complete()
}

#[test]
fn each_block_keeps_the_weight_that_it_was_chosen_with() {
    let metrics = &json("", &capture(0))["metrics"];
    assert_eq!(metrics["alloc-bytes"]["total"], 4097 + 16385);
    assert_eq!(metrics["peak-bytes"]["total"], 4097 + 16385);
    assert_eq!(metrics["live-bytes"]["total"], 16385);
}

#[test]
fn the_rates_that_were_used_are_reported() {
    let file = capture(18 * MS);
    let expected = json!({
        "limit_ppm": 10_000, "cost_us": 18_000, "process_us": 2_000_000, "met": true,
        "cpu_hz": { "least": 250, "mean": 400, "most": 1000 },
        "memory_interval": { "least": 4096, "mean": 13926, "most": 16384 },
    });
    let report = json("", &file);
    assert_eq!((&report["budget"], &report["recordings"][0]["budget"]), (&expected, &expected));
    assert!(!warning_codes(&report).contains(&"over-budget"));
    let [screen, page] = ["report", "html -o -"].map(|it| ljprof(it, &file).succeeded());
    for text in [
        "0.90% of the CPU time, within its budget of 1%",
        "400 Hz on average (250 to 1000)",
        "every 13.6 KiB on average (4.00 KiB to 16.0 KiB)",
    ] {
        assert!(screen.contains(text) && page.contains(text), "{text}:\n{screen}");
    }
    assert!(warning_codes(&json("", &capture(21 * MS))).contains(&"over-budget"));
}

#[test]
fn a_peak_far_above_the_collectors_count_is_called_coarse() {
    let warnings = |metric| ljprof(&format!("report --metric {metric}"), &capture(0)).stderr;
    assert!(warnings("peak-bytes").contains("at 20.0 KiB, but the largest heap"));
    assert!(!warnings("alloc-bytes").contains("peak"));
}
