//! Each process that runs Lua gets a file of its own.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::{script, work_by_file, work_in};
use crate::harness::{Host, Outcome};

const FAMILY: [&str; 5] = ["parent", "parent_again", "child", "grandchild", "executed"];
const PARENT: &str = "parent+parent_again";

test_on!([luajit]: each_child_has_its_own_file);
fn each_child_has_its_own_file(host: &Host) {
    for out in ["", "app.ljprof", "app-%n.ljprof"] {
        let outcome = script(host, "family.lua").env("LJPROF_OUT", out).run();
        let work = work_by_file(&outcome.captures(), &FAMILY);
        assert_eq!(work, ["child", "executed", "grandchild", PARENT], "{outcome}");
        if !out.is_empty() {
            assert_eq!(work_in(&outcome.capture_at(&out.replace("%n", "0001")), &FAMILY), PARENT);
        }
    }
}

test_on!([luajit]: the_variable_chooses_the_children);
fn the_variable_chooses_the_children(host: &Host) {
    for (children, expected) in
        [("fork", &["child", "grandchild", PARENT][..]), ("none", &[PARENT])]
    {
        let outcome = script(host, "family.lua").env("LJPROF_CHILDREN", children).run();
        assert_eq!(work_by_file(&outcome.captures(), &FAMILY), expected, "{outcome}");
        assert_eq!(outcome.messages().len(), 2 * expected.len(), "{outcome}");
    }
}

test_on!([luajit]: a_child_that_runs_no_lua_leaves_nothing);
fn a_child_that_runs_no_lua_leaves_nothing(host: &Host) {
    let source = "assert(os.execute('sleep 0.05') == 0) io.write(io.popen('echo hi'):read('*a'))";
    let outcome = host.command().args(["-e", source]).run();
    assert_eq!((&*outcome.stdout, outcome.messages().len()), ("hi\n", 2), "{outcome}");
    outcome.capture().assert_complete();
}

/// `mode` is that of the folder of captures, once the first is open.
fn move_away(host: &Host, mode: &str) -> Outcome {
    let launch = script(host, "moving.lua").file("out/.keep", "").file("elsewhere/.keep", "");
    let outcome = launch.arg(mode).env("LJPROF_OUT", "out").run();
    fs::set_permissions(outcome.path("out"), fs::Permissions::from_mode(0o700)).unwrap();
    assert_eq!(outcome.files_in("elsewhere"), [".keep"]);
    outcome
}

fn work_in_folder(outcome: &Outcome) -> Vec<String> {
    let names = outcome.files_in("out").into_iter().filter(|name| name != ".keep");
    let captures: Vec<_> = names.map(|name| outcome.capture_at(&format!("out/{name}"))).collect();
    work_by_file(&captures, &FAMILY)
}

test_on!([luajit]: a_new_user_folder_and_environment_lose_nothing);
fn a_new_user_folder_and_environment_lose_nothing(host: &Host) {
    let outcome = move_away(host, "777");
    assert_eq!(work_in_folder(&outcome), ["child", "parent"], "{outcome}");
}

test_on!([luajit]: an_unwritable_folder_is_explained);
fn an_unwritable_folder_is_explained(host: &Host) {
    let outcome = move_away(host, "555");
    assert_eq!(work_in_folder(&outcome), ["parent"], "{outcome}");
    let user = format!("user {}", outcome.stdout.trim());
    outcome.assert_said(&["cannot record to", "/out/", "Permission denied", "LJPROF_OUT", &user]);
}
