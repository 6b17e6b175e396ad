//! Shares SIGPROF and the toggle signal with the host. Signal-safe.
//!
//! Our handler stays installed. What the host asks of `sigaction` is kept aside, reported back to
//! it, and carried out for every signal that is not ours.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize, Ordering::SeqCst};

use libc::{SA_NODEFER, SA_ONSTACK, SA_RESETHAND, SA_RESTART, SA_SIGINFO, SIG_DFL, SIG_IGN};
use libc::{sighandler_t, siginfo_t, ucontext_t};
use nix::sys::signal::{SigSet, Signal};

use crate::hooks::state::{HOOKS, Hooks};
use crate::pipeline::PIPELINE;
use crate::registry::context::InHandler;
use crate::sources::cpu;
use crate::sys::errno::Errno;
use crate::sys::next::Next;
use crate::sys::process;

type Sigaction = unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;
type SetHandler = unsafe extern "C" fn(c_int, sighandler_t) -> sighandler_t;
type Handler = unsafe extern "C-unwind" fn(c_int, *mut siginfo_t, *mut c_void);

// SAFETY: this is the signature of `sigaction`.
static SIGACTION: Next<Sigaction> = unsafe { Next::new(c"sigaction") };
// SAFETY: this is the signature of `signal`.
static SIGNAL: Next<SetHandler> = unsafe { Next::new(c"signal") };
// SAFETY: strict ISO C programs call `signal` under this name.
static SYSV_SIGNAL: Next<SetHandler> = unsafe { Next::new(c"__sysv_signal") };

/// A signal that we have claimed, and the host's action for it.
struct Shared {
    number: AtomicI32,
    handler: AtomicUsize,
    flags: AtomicI32,
    mask: AtomicU64,
}

static PROFILING: Shared = Shared::unclaimed();
static TOGGLE: Shared = Shared::unclaimed();

pub fn resolve_originals() {
    SIGACTION.get();
    SIGNAL.get();
    SYSV_SIGNAL.get();
}

pub fn claim(toggle: Option<c_int>) {
    PROFILING.claim(libc::SIGPROF);
    if let Some(number) = toggle {
        TOGGLE.claim(number);
    }
}

fn claimed() -> impl Iterator<Item = (c_int, &'static Shared)> {
    let numbered = [&PROFILING, &TOGGLE].map(|shared| (shared.number.load(SeqCst), shared));
    numbered.into_iter().filter(|&(number, _)| number != 0)
}

/// A new program inherits an ignored signal, but gets the default action for one that we handle.
pub fn while_ignoring_as_the_host<T>(start_program: impl FnOnce() -> T) -> T {
    let ignored = || claimed().filter(|(_, shared)| shared.handler.load(SeqCst) == SIG_IGN);
    if ignored().next().is_none() {
        return start_program();
    }
    if !process::is_current() {
        // The child of `vfork` has no timer, and may have set actions of its own.
        for (number, shared) in ignored().filter(|&(n, _)| is_our_action(&real_sigaction(n, None)))
        {
            real_sigaction(number, Some(&shared.get()));
        }
        return start_program();
    }
    struct Spawn;
    impl Drop for Spawn {
        fn drop(&mut self) {
            let one_less = |spawns: u32| spawns.checked_sub(1);
            HOOKS.get().map(|hooks| hooks.spawns.fetch_update(SeqCst, SeqCst, one_less));
            install_all();
        }
    }
    HOOKS.get().map(|hooks| hooks.spawns.fetch_add(1, SeqCst));
    let _spawn = Spawn;
    install_all();
    start_program()
}

fn install_all() {
    claimed().for_each(|(number, shared)| shared.install(number));
}

fn is_spawning() -> bool {
    HOOKS.get().is_some_and(|hooks| hooks.spawns.load(SeqCst) != 0)
}

/// For a forked child, in which the threads that were starting programs are gone.
pub fn take_over(parent: &Hooks) {
    if parent.spawns.load(SeqCst) != 0 {
        install_all();
    }
}

pub fn is_blocked(number: c_int) -> bool {
    SigSet::thread_get_mask().is_ok_and(|mask| bits(mask.as_ref()) & 1 << (number - 1) != 0)
}

/// For a thread that blocks SIGPROF. One that is the host's stays pending.
pub fn discard_pending_ticks() {
    let _errno = Errno::keep();
    let (set, at_once) = (SigSet::from(Signal::SIGPROF), libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: all zeros is a valid `siginfo_t`.
    let mut info: siginfo_t = unsafe { std::mem::zeroed() };
    // SAFETY: all three outlive the call.
    while unsafe { libc::sigtimedwait(set.as_ref(), &mut info, &at_once) } == libc::SIGPROF {
        if cpu::timer_of(&info).is_none() {
            let _ = nix::sys::signal::raise(Signal::SIGPROF);
            return;
        }
    }
}

fn shared(number: c_int) -> Option<&'static Shared> {
    claimed().find(|&(claimed, _)| claimed == number).map(|(_, shared)| shared)
}

fn action(handler: sighandler_t, flags: c_int, mask: u64) -> libc::sigaction {
    // SAFETY: all zeros is a valid `sigaction`.
    let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
    (action.sa_sigaction, action.sa_flags) = (handler, flags);
    // SAFETY: a signal set begins with the 64 bits that the kernel uses.
    unsafe { (&raw mut action.sa_mask).cast::<u64>().write(mask) };
    action
}

fn bits(set: &libc::sigset_t) -> u64 {
    // SAFETY: a signal set begins with the 64 bits that the kernel uses.
    unsafe { std::ptr::from_ref(set).cast::<u64>().read() }
}

fn real_sigaction(number: c_int, new: Option<&libc::sigaction>) -> libc::sigaction {
    let mut old = action(SIG_DFL, 0, 0);
    if let Some(sigaction) = SIGACTION.get() {
        // SAFETY: both actions outlive the call.
        unsafe { sigaction(number, new.map_or(std::ptr::null(), std::ptr::from_ref), &mut old) };
    }
    old
}

impl Shared {
    const fn unclaimed() -> Self {
        Self {
            number: AtomicI32::new(0),
            handler: AtomicUsize::new(SIG_DFL),
            flags: AtomicI32::new(0),
            mask: AtomicU64::new(0),
        }
    }

    fn claim(&self, number: c_int) {
        self.set(number, &real_sigaction(number, None));
        self.number.store(number, SeqCst);
    }

    fn get(&self) -> libc::sigaction {
        action(self.handler.load(SeqCst), self.flags.load(SeqCst), self.mask.load(SeqCst))
    }

    fn set(&self, number: c_int, host: &libc::sigaction) {
        self.flags.store(host.sa_flags, SeqCst);
        self.mask.store(bits(&host.sa_mask), SeqCst);
        self.handler.store(host.sa_sigaction, SeqCst);
        self.install(number);
    }

    fn install(&self, number: c_int) {
        loop {
            let was_spawning = is_spawning();
            let host = self.get();
            let steps_aside = was_spawning && host.sa_sigaction == SIG_IGN;
            real_sigaction(
                number,
                Some(&if steps_aside { host } else { Self::ours(number, &host) }),
            );
            // Another thread may have installed the opposite meanwhile, and been overwritten.
            if was_spawning == is_spawning() {
                return;
            }
        }
    }

    fn ours(number: c_int, host: &libc::sigaction) -> libc::sigaction {
        // A host that handles the toggle signal may count on it to interrupt a call.
        let is_hosts = number != libc::SIGPROF && !matches!(host.sa_sigaction, SIG_DFL | SIG_IGN);
        let kept = SA_RESTART | SA_ONSTACK;
        let flags = SA_SIGINFO | if is_hosts { host.sa_flags & kept } else { kept };
        // No other handler may start while we are on a stack that the kernel does not know.
        action(on_signal as Handler as usize, flags, u64::MAX)
    }

    /// Does what the kernel would have done with the host's action.
    unsafe fn deliver(&self, number: c_int, info: *mut siginfo_t, context: *mut ucontext_t) {
        let host = self.get();
        match host.sa_sigaction {
            SIG_DFL if number == libc::SIGPROF => {
                real_sigaction(number, Some(&host));
                // SAFETY: raising a signal has no preconditions.
                unsafe { libc::raise(number) };
            }
            SIG_DFL | SIG_IGN => {}
            handler => {
                if host.sa_flags & SA_RESETHAND != 0 {
                    self.handler.store(SIG_DFL, SeqCst);
                }
                let itself = if host.sa_flags & SA_NODEFER == 0 { 1 << (number - 1) } else { 0 };
                // SAFETY: the kernel gave us this context.
                let interrupted = bits(unsafe { &(*context).uc_sigmask });
                let mask = action(0, 0, interrupted | bits(&host.sa_mask) | itself).sa_mask;
                // SAFETY: the mask outlives the call, and the kernel restores the old one on return.
                unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &mask, std::ptr::null_mut()) };
                // SAFETY: the host gave this as a handler; one that takes one argument ignores two.
                unsafe {
                    std::mem::transmute::<usize, Handler>(handler)(number, info, context.cast())
                };
            }
        }
    }
}

unsafe extern "C-unwind" fn on_signal(number: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let context = context.cast::<ucontext_t>();
    let is_ours = {
        let _errno = Errno::keep();
        if number == libc::SIGPROF {
            // SAFETY: this is the handler, and the kernel gave us both.
            unsafe { cpu::on_signal(InHandler::assume(), &*info, &*context) }
        } else {
            PIPELINE.get().inspect(|pipeline| pipeline.toggle());
            false
        }
    };
    if let Some(shared) = shared(number).filter(|_| !is_ours) {
        // SAFETY: these are the kernel's own arguments.
        unsafe { shared.deliver(number, info, context) };
    }
}

/// # Safety
/// As for the C library's.
#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn sigaction(
    number: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // The child of `vfork` shares our memory, but has handlers of its own.
    let Some(shared) = shared(number).filter(|_| process::is_current()) else {
        // SAFETY: the host's own call, passed on.
        return SIGACTION.get().map_or(-1, |sigaction| unsafe { sigaction(number, new, old) });
    };
    let before = shared.get();
    // SAFETY: the caller passes null or a valid action.
    if let Some(new) = unsafe { new.as_ref() }.filter(|new| !is_our_action(new)) {
        shared.set(number, new);
    }
    // SAFETY: the caller passes null or room for an action.
    if let Some(old) = unsafe { old.as_mut() } {
        *old = before;
    }
    0
}

/// A host that went round us to save the action would otherwise make our handler call itself.
fn is_our_action(action: &libc::sigaction) -> bool {
    action.sa_sigaction == on_signal as Handler as usize
}

/// # Safety
/// As for the C library's.
#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn signal(number: c_int, handler: sighandler_t) -> sighandler_t {
    // SAFETY: the host's own call, passed on.
    unsafe { set_handler(&SIGNAL, number, handler, SA_RESTART) }
}

/// # Safety
/// As for the C library's.
#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn __sysv_signal(number: c_int, handler: sighandler_t) -> sighandler_t {
    // SAFETY: the host's own call, passed on.
    unsafe { set_handler(&SYSV_SIGNAL, number, handler, SA_RESETHAND | SA_NODEFER) }
}

unsafe fn set_handler(
    original: &Next<SetHandler>,
    number: c_int,
    handler: sighandler_t,
    flags: c_int,
) -> sighandler_t {
    let Some(shared) = shared(number).filter(|_| process::is_current()) else {
        // SAFETY: the host's own call, passed on.
        return original.get().map_or(libc::SIG_ERR, |set| unsafe { set(number, handler) });
    };
    let before = shared.handler.load(SeqCst);
    shared.set(number, &action(handler, flags, 0));
    before
}
