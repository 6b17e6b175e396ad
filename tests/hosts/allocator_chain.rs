//! The allocator hook steps into a VM's chain and out of it, whatever the host does to that chain.

use ljprof_core::event::Event;

use crate::harness::{Capture, Launch, Outcome, cc};

/// With these many others open, a VM has a stub to itself, and the shared one.
const CROWDS: [&str; 2] = ["0", "70"];
const ALL: &str = "start('all')";
const SAMPLE: &str = "start(4096)";
const STOP: &str = "assert(ljprof.stop())";
const TABLES: &str = "tables()";
/// What `tables` allocates.
const BLOCKS: f64 = 1001.0;

fn each_run(steps: &[&str], check: impl Fn(Outcome)) {
    let host = Launch::new(cc::program("chain_host", &["-lluajit-5.1", "-pthread"]));
    let host = host.env("LJPROF_START", "manual").env("LJPROF_OUT", "%n.ljprof");
    CROWDS.iter().for_each(|crowd| check(host.clone().arg(crowd).args(steps).run()));
}

/// Those of `tables`, in the last recording.
fn blocks(outcome: &Outcome) -> f64 {
    outcome.captures().pop().unwrap().folded("alloc-count").under("tables")
}

#[test]
fn the_hook_is_in_the_chain_only_while_memory_is_recorded() {
    let cpu = "assert(ljprof.start({ mode = 'cpu' }))";
    let steps =
        ["look", cpu, "look", STOP, SAMPLE, "look", STOP, "look", ALL, "look", STOP, "look"];
    each_run(&steps, |outcome| {
        assert_eq!(outcome.stdout, "out\nout\nin\nout\nin\nout\n");
        assert_eq!(blocks(&outcome), BLOCKS);
    });
}

#[test]
fn a_wrapper_leads_to_the_hook_whenever_it_was_set() {
    let orders: [&[&str]; 5] = [
        &["wrap", ALL, TABLES, "unwrap", TABLES],
        &[SAMPLE, STOP, "wrap", ALL, TABLES, "unwrap", TABLES],
        &[SAMPLE, "wrap", TABLES, STOP, TABLES, ALL, TABLES, "unwrap", TABLES],
        &["wrap-inlined", ALL, TABLES, TABLES],
        &[SAMPLE, TABLES, "wrap-inlined", STOP, TABLES, ALL, TABLES, "unwrap", TABLES],
    ];
    for steps in orders {
        each_run(steps, |outcome| assert_eq!(blocks(&outcome), 2.0 * BLOCKS, "{steps:?}"));
    }
}

#[test]
fn a_vm_that_is_busy_in_another_thread_is_hooked_and_keeps_its_wrappers() {
    each_run(&["race"], |outcome| {
        let counts: Vec<_> = outcome.captures().iter().map(Capture::allocations).collect();
        // Each sampling is due 60 or more, and each full recording after it a whole round.
        let are_whole = counts.chunks(2).all(|pair| pair[0] >= 20 && pair[1] as f64 >= BLOCKS);
        assert!(counts.len() == 30 && are_whole, "{counts:?}");
        assert!(blocks(&outcome) >= BLOCKS);
    });
}

#[test]
fn refusals_and_errors_come_back_through_the_stub() {
    let steps = ["start('1GiB')", TABLES, "refuse", "throw", "refuse"];
    each_run(&steps, |outcome| {
        let lines: Vec<_> = outcome.stdout.lines().collect();
        assert_eq!([lines[0], lines[2]], ["not enough memory"; 2]);
        assert!(lines[1].ends_with("thrown"), "{outcome}");
        let is_it =
            |event: &Event| matches!(event, Event::OutOfMemory { size, .. } if *size > 1000);
        assert_eq!(outcome.capture().count(is_it), 2);
    });
}
