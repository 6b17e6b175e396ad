//! The direction of imports in the three crates.

mod graph;
mod made_up;
mod rules;
mod source;

use std::path::Path;

use graph::Graph;

/// Highest first.
const LAYERS: [&str; 7] = ["entry", "api", "hooks", "sources", "registry", "pipeline", "sys"];
const CORE: &str = "src/lib.rs";
const PRELOAD: &str = "preload/src/lib.rs";
const TOOLS: &str = "tools/src/main.rs";

fn graph(root: &str) -> Graph {
    Graph::read(Path::new(env!("CARGO_MANIFEST_DIR")), root)
}

#[track_caller]
fn assert_none(faults: Vec<String>) {
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}

#[test]
fn the_core_has_no_cycle() {
    assert_none(rules::cycles(&graph(CORE)));
}

#[test]
fn the_preload_has_no_cycle() {
    assert_none(rules::cycles(&graph(PRELOAD)));
}

#[test]
fn the_tools_have_no_cycle() {
    assert_none(rules::cycles(&graph(TOOLS)));
}

#[test]
fn the_preload_imports_downward() {
    assert_none(rules::against_layers(&graph(PRELOAD), &LAYERS));
}

#[test]
fn sys_knows_no_lua() {
    assert_none(rules::lua_in_sys(&graph(PRELOAD)));
}

#[test]
fn machine_code_stays_in_arch() {
    assert_none([CORE, PRELOAD, TOOLS].map(|root| rules::outside_arch(&graph(root))).concat());
}
