//! `ljprof.label` and `ljprof.with_labels`.

use super::{groups_of, script};
use crate::harness::{Host, assert_near};

test_on!(all + dual_number: labels_follow_a_coroutine_and_pass_to_those_that_it_makes);
fn labels_follow_a_coroutine_and_pass_to_those_that_it_makes(host: &Host) {
    for interval in ["all", "1k"] {
        let outcome = script(host, "own_labels").env("LJPROF_MEM_INTERVAL", interval).run();
        let capture = outcome.capture();
        for (function, labels) in [
            ("unlabelled", "a=[none] b=[none] c=[none]"),
            ("a1", "a=1 b=[none] c=[none]"),
            ("a1_b2", "a=1 b=2 c=[none]"),
            ("a3_ctrue", "a=3 b=[none] c=true"),
        ] {
            assert_eq!(groups_of(&capture, "a,b,c", function), [labels], "{function}, {interval}");
        }
        assert_eq!(
            groups_of(&capture, "k25,[other]", "many"),
            [format!("k25={}… [other]=[other]", "é".repeat(62))]
        );
        let name = host.program.file_name().unwrap().to_str().unwrap();
        let thread = &groups_of(&capture, "thread", "a1")[0];
        assert!(name.starts_with(&thread["thread=".len()..]), "{thread}");
        assert_eq!(
            outcome.stdout.lines().filter(|line| line.contains("bad argument")).count(),
            4,
            "{outcome}"
        );
    }
}

test_on!(main + no_gc64 + assertions: labels_keep_their_caller_compiled);
fn labels_keep_their_caller_compiled(host: &Host) {
    let outcome = script(host, "compiled_labels").env("LJPROF", "cpu").run();
    assert_eq!(outcome.stdout, "0\ttrue\n");
    let cpu = outcome.capture().folded_with(&["--group-by", "load", "--focus", "^work "]);
    assert_near("heavy", 100.0 * cpu.under("load=heavy") / cpu.total(), 75.0, 7.0);
    assert_eq!(cpu.under("load=[none]"), 0.0, "{cpu}");
}
