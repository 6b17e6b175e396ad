//! Who may control this process. Runs on the listening thread.
//!
//! A client chooses a file for the process to write, so it must have every right to files that
//! the process has or can take back. This is asked anew each time, since hosts change their user.

use nix::unistd::getresuid;

/// What the kernel shows for a user that has no id in our user namespace.
const OVERFLOW_USER: u32 = 65534;
const FIRST_USER_NAMESPACE: &str = "user:[4026531837]";
/// `CAP_CHOWN`, `CAP_DAC_OVERRIDE`, `CAP_DAC_READ_SEARCH`, `CAP_FOWNER`, `CAP_SETGID`, `CAP_SETUID`.
const FILE_CAPABILITIES: u32 = 0b1100_1111;

pub fn check(peer: u32) -> Result<(), String> {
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
    } else if permitted_capabilities() & FILE_CAPABILITIES != 0 {
        Err("permission denied: it has privileges over files, so only root can control it".into())
    } else {
        Ok(())
    }
}

fn is_in_first_user_namespace() -> bool {
    std::fs::read_link("/proc/self/ns/user").is_ok_and(|at| at.as_os_str() == FIRST_USER_NAMESPACE)
}

/// The first 32 of them; all, if the kernel will not say.
fn permitted_capabilities() -> u32 {
    const VERSION_3: u32 = 0x2008_0522;
    let mut header = [VERSION_3, 0];
    // Effective, permitted and inheritable, in two halves.
    let mut sets = [[0u32; 3]; 2];
    // SAFETY: both arrays have the layout that this version of `capget` asks for.
    let result = unsafe { libc::syscall(libc::SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr()) };
    if result == 0 { sets[0][1] } else { u32::MAX }
}
