//! `ljprof.label` and `ljprof.with_labels`.

use ljprof_core::event::{Event, Function};
use ljprof_core::labels::Label;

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
        let keys: Vec<_> = (10..=40).map(|number| format!("k{number}")).collect();
        let stacks = capture.folded_with(&[
            "--metric",
            "alloc-bytes",
            "--focus",
            "^many ",
            "--group-by",
            "[other]",
        ]);
        assert_eq!(stacks.under("[other]=[other]"), stacks.total());
        let cut = format!("{}…", "é".repeat(62));
        let kept = capture.events().into_iter().filter_map(|event| match event {
            Event::Function(function) => match *function {
                Function::Labels(labels) => Some(labels),
                _ => None,
            },
            _ => None,
        });
        let is_ours = |it: &&Label| {
            keys.iter().any(|key| *it.key == *key.as_bytes()) && *it.value == *cut.as_bytes()
        };
        assert_eq!(kept.map(|labels| labels.iter().filter(is_ours).count()).max(), Some(16));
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
    assert_eq!(outcome.stdout, "1\n");
    let cpu = outcome.capture().folded_with(&["--group-by", "load", "--focus", "^work "]);
    assert_near("heavy", 100.0 * cpu.under("load=heavy") / cpu.total(), 75.0, 7.0);
    assert_eq!(cpu.under("load=[none]"), 0.0, "{cpu}");
}
