//! The library can come into a process whose VM is already running.

use ljprof_core::event::Event;

use super::{script, work_in};
use crate::harness::Host;

test_on!(main + musl: a_running_vm_is_adopted);
fn a_running_vm_is_adopted(host: &Host) {
    let capture = script(host, "late.lua")
        .arg(host.library())
        .bare()
        .env("LJPROF_START", "now")
        .run()
        .capture();
    assert_eq!(work_in(&capture, &["before", "after"]), "after");
    let is_late = |event: &Event| matches!(event, Event::VmStarted { late: true, .. });
    assert_eq!(capture.count(is_late), 1);
}
