//! The rules, on small crates that break them.

use crate::graph::Graph;
use crate::rules;

fn graph(files: &[(&str, &str)]) -> Graph {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    Graph::read(folder.path(), "lib.rs")
}

/// `high` uses `low`, whose text is given.
fn two_layers(low: &str) -> Graph {
    let high = "use crate::low::Low; pub struct High; macro_rules! shout { () => {} }";
    let root = "#[macro_use] mod high; mod low; pub use high::High as Alias;";
    graph(&[("lib.rs", root), ("high.rs", high), ("low.rs", &format!("{low} pub struct Low;"))])
}

#[test]
fn an_upward_import_is_found_however_it_is_written() {
    for low in [
        "use crate::high::High;",
        "use super::{high::{High as Other}};",
        "use crate::Alias;",
        "use crate::high; fn f(_: Vec<high::High>) {}",
        "use crate::high::*; fn f() { High::new(); }",
        "fn f() { use crate::high::{self as h}; h::made_by_a_macro(); }",
        "mod inner { type T = super::super::high::High; }",
        "fn f() { println!(\"{}\", [crate::high::High::<u8>::new()]); }",
        "macro_rules! m { () => { $crate::high::High } }",
        "macro_rules! m { () => { use $crate::{high::High}; } }",
        "fn f() { shout!(); }",
        "#[arg(parser = crate::high::High)] struct S;",
    ] {
        let graph = two_layers(low);
        let faults = rules::against_layers(&graph, &["high", "low"]);
        assert!(faults.iter().any(|fault| fault.contains("goes up: low.rs")), "{low}: {faults:?}");
        assert_eq!(rules::cycles(&graph).len(), 1, "{low}");
    }
}

#[test]
fn tests_and_comments_import_nothing() {
    let graph = two_layers("/// [crate::high::High]\n#[cfg(test)] mod t { use crate::Alias; }");
    assert_eq!(rules::against_layers(&graph, &["high", "low"]), [""; 0]);
    assert_eq!(rules::cycles(&graph), [""; 0]);
}

#[test]
fn a_module_that_is_no_layer_is_a_fault() {
    assert_eq!(rules::against_layers(&two_layers(""), &["high"]).len(), 1);
}

#[test]
fn a_reexport_is_followed_to_its_file() {
    let cycles = |second| {
        let root = "mod a; mod b; pub use a::*; pub use self::b::b;";
        let files = [("lib.rs", root), ("a.rs", "use crate::b; pub struct A;"), ("b.rs", second)];
        rules::cycles(&graph(&files))
    };
    assert_eq!(cycles("pub fn b() {}"), [""; 0]);
    assert_eq!(
        cycles("pub fn b(_: super::A) {}"),
        ["a cycle:\n  a.rs names crate::b, from b.rs\n  b.rs names super::A, from a.rs"]
    );
}

#[test]
fn a_parent_and_its_child_can_form_a_cycle() {
    let files = [("lib.rs", "mod a; struct R(a::A);"), ("a.rs", "struct A(super::R);")];
    assert_eq!(rules::cycles(&graph(&files)).len(), 1);
}

#[test]
fn folders_can_form_a_cycle_that_their_files_do_not() {
    let graph = graph(&[
        ("lib.rs", "mod a; mod b;"),
        ("a/mod.rs", "mod top; mod bottom;"),
        ("a/top.rs", "use crate::b::B;"),
        ("a/bottom.rs", "pub struct A;"),
        ("b.rs", "use crate::a::bottom::A; pub struct B;"),
    ]);
    assert_eq!(rules::cycles(&graph).len(), 1);
}

#[test]
fn sys_may_know_only_memory_and_registers() {
    let faults = |text| rules::lua_in_sys(&graph(&[("lib.rs", "mod sys;"), ("sys.rs", text)]));
    assert_eq!(faults("use ljprof_core::luajit::{Memory, arch::Registers};"), [""; 0]);
    assert_eq!(faults("use ljprof_core::luajit::heap::Heap;").len(), 1);
    assert_eq!(faults("use ljprof_core as core; type H = core::luajit::heap::Heap;").len(), 1);
}

#[test]
fn machine_code_is_found_outside_arch_alone() {
    for text in [
        "use iced_x86::Decoder;",
        "use gimli::{X86_64};",
        "fn f() { std::arch::asm!(\"nop\") }",
        "macro_rules! m { () => { naked_asm!(\"ret\") } }",
        "const PC: i32 = libc::REG_RIP;",
    ] {
        let files = [("lib.rs", "mod arch; mod other;"), ("arch.rs", text), ("other.rs", text)];
        let faults = rules::outside_arch(&graph(&files));
        assert!(!faults.is_empty() && faults.iter().all(|f| f.contains("other.rs")), "{text}");
    }
}
