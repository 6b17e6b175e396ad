//! A process and its descendants, whether or not they have the library.

use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::remote::NoVm;
use crate::control::process::{self, Process};
use crate::control::say;

/// One that fails does not keep the others from their turn.
pub fn each_with_vm(
    pid: u32,
    children: bool,
    mut visit: impl FnMut(u32) -> Result<()>,
) -> Result<ExitCode> {
    let (mut code, mut has_any) = (ExitCode::SUCCESS, false);
    // Listed only after the first: a child that is forked from then on takes after its parent.
    let others = children.then_some(pid).into_iter().flat_map(process::descendants);
    for member in std::iter::once(pid).chain(others) {
        let is_clone = Process::find(member).is_ok_and(|it| it.name == "ljprof-heap");
        match if is_clone { Err(NoVm.into()) } else { visit(member) } {
            Ok(()) => has_any = true,
            // Supervisors have no VM, and workers come and go.
            Err(error)
                if children
                    && (error.is::<NoVm>() || member != pid && Process::find(member).is_err()) => {}
            Err(error) => {
                say(format_args!("process {member}: {error:#}"));
                code = ExitCode::FAILURE;
            }
        }
    }
    ensure!(
        has_any || code != ExitCode::SUCCESS,
        "neither process {pid} nor any descendant has a LuaJIT VM"
    );
    Ok(code)
}
