//! Who may control this process. Runs on the listening thread.
//!
//! A client chooses a file for the process to write, so it must have every right to files that
//! the process has or can take back. This is asked anew each time, since hosts change their user.

use nix::sys::socket::UnixCredentials;
use nix::unistd::getresuid;

use crate::sys::credentials::Credentials;

/// What the kernel shows for a user that has no id in our user namespace.
const OVERFLOW_USER: u32 = 65534;
const FIRST_USER_NAMESPACE: &str = "user:[4026531837]";
/// `CAP_CHOWN`, `CAP_DAC_OVERRIDE`, `CAP_DAC_READ_SEARCH`, `CAP_FOWNER`, `CAP_SETGID`, `CAP_SETUID`.
const FILE_CAPABILITIES: u32 = 0b1100_1111;

pub fn check(peer: UnixCredentials) -> Result<(), String> {
    // No client is in this process. Older gVisors answer with the asker's own ids, whoever the peer.
    if peer.pid() as u32 == std::process::id() {
        return Err("permission denied: this sandbox does not tell it who asks; \
             use its toggle signal"
            .into());
    }
    let peer = peer.uid();
    if peer == 0 {
        return Ok(());
    }
    if peer == OVERFLOW_USER && !is_in_first_user_namespace() {
        return Err("permission denied: it cannot tell who asks from outside its user namespace; \
             run ljprof inside its container"
            .into());
    }
    let users = getresuid().map_err(|error| error.desc())?;
    let user = users.effective.as_raw();
    if user != 0 && (users.real != users.effective || users.saved != users.effective) {
        Err("permission denied: it can change its user, so only root can control it".into())
    } else if user != peer {
        let who = if user == 0 { "root".into() } else { format!("user {user} or root") };
        Err(format!("permission denied: only {who} can control it"))
    } else if Credentials::own().permitted_capabilities() & FILE_CAPABILITIES != 0 {
        Err("permission denied: it has privileges over files, so only root can control it".into())
    } else {
        Ok(())
    }
}

/// A process that may not be dumped or traced by its own user keeps its strings from that user too.
pub fn check_secrets(peer: UnixCredentials) -> Result<(), String> {
    match peer.uid() == 0 || nix::sys::prctl::get_dumpable() == Ok(true) {
        true => Ok(()),
        false => {
            Err("permission denied: it may not be dumped, so only root can have its strings".into())
        }
    }
}

fn is_in_first_user_namespace() -> bool {
    std::fs::read_link("/proc/self/ns/user").is_ok_and(|at| at.as_os_str() == FIRST_USER_NAMESPACE)
}
