//! Stands in for the functions through which nginx's Lua module runs a request's handlers.

use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ljprof_core::luajit::Memory;

use super::patches::{Hook, Host, Original, Part};
use crate::pipeline::coverage;
use crate::registry::context::InVm;
use crate::registry::threads::{self, Thread};
use crate::sources::tasks::requests::{self, Entry};
use crate::sys::errno::Errno;
use crate::sys::guard;
use crate::sys::pages::OnePage;

pub static HOST: Host = Host {
    name: "nginx",
    signs: [
        "ngx_http_lua_ffi_get_phase",
        "ngx_http_lua_ffi_var_get",
        "ngx_http_lua_ffi_now",
        "ngx_http_lua_ffi_exit",
    ],
    parts: &[
        Part {
            gives: "requests, with their labels, waits and stalls,",
            functions: &[
                (&["ngx_http_lua_run_thread"], on_run_thread),
                (&["ngx_http_lua_del_thread"], on_delete_thread),
                (&["ngx_http_lua_request_cleanup"], on_clean_up),
                (&["ngx_http_lua_request_cleanup_handler"], on_clean_up),
            ],
        },
        Part {
            gives: "labels and stalls in the phases that cannot yield",
            functions: &[
                (&["ngx_http_lua_log_handler_inline"], on_phase::<4>),
                (&["ngx_http_lua_log_handler_file"], on_phase::<4>),
                (&["ngx_http_lua_header_filter_inline"], on_phase::<5>),
                (&["ngx_http_lua_header_filter_file"], on_phase::<5>),
                (&["ngx_http_lua_body_filter_inline"], on_phase::<6>),
                (&["ngx_http_lua_body_filter_file"], on_phase::<6>),
                (&["ngx_http_lua_balancer_handler_inline"], on_phase::<9>),
                (&["ngx_http_lua_balancer_handler_file"], on_phase::<9>),
                (&["ngx_http_lua_filter_set_by_lua_inline"], on_phase::<0>),
                (&["ngx_http_lua_filter_set_by_lua_file"], on_phase::<0>),
            ],
        },
    ],
    helpers: &["ngx_http_lua_ffi_get_phase", "ngx_http_lua_ffi_var_get"],
};

/// By the place of the module's bit for each, and as `ngx.get_phase` names them.
const PHASES: [&str; 16] = [
    "set",
    "rewrite",
    "access",
    "content",
    "log",
    "header_filter",
    "body_filter",
    "timer",
    "init_worker",
    "balancer",
    "ssl_cert",
    "ssl_session_store",
    "ssl_session_fetch",
    "exit_worker",
    "ssl_client_hello",
    "server_rewrite",
];
const NGX_AGAIN: c_int = -2;

/// Where a request keeps its URI; 0 until that is known, and `NOWHERE` if it cannot be.
static URI_OFFSET: AtomicUsize = AtomicUsize::new(0);
const NOWHERE: usize = usize::MAX;

#[inline(always)]
fn in_hook<T>(work: impl FnOnce(&Thread, InVm) -> Option<T>) -> Option<T> {
    // SAFETY: a worker closes its VM only on this thread, and after its last request.
    guard::catch(|| work(threads::current()?, unsafe { InVm::assume() }))?
}

/// # Safety
/// The module must be about to run a handler of this request, which `run` does.
#[inline(always)]
unsafe fn handle(
    hook: &Hook,
    [request, context]: [usize; 2],
    phase: usize,
    run: impl FnOnce() -> usize,
) -> usize {
    let outer = in_hook(|thread, in_vm| {
        let phase = PHASES.get(phase).map_or(&b"[unknown]"[..], |name| name.as_bytes());
        // SAFETY: the caller vouches for the request.
        let uri = unsafe { uri_of(thread, request, hook) }.unwrap_or_default();
        requests::enter(
            thread,
            in_vm,
            Entry { request: request as u64, context: context as u64, phase, uri },
        )
    });
    let result = run();
    in_hook(|thread, in_vm| {
        outer.map(|outer| requests::leave(thread, in_vm, outer, result as c_int == NGX_AGAIN))
    });
    result
}

unsafe extern "C-unwind" fn on_run_thread(
    state: usize,
    request: usize,
    context: usize,
    results: usize,
    _: usize,
    hook: &Hook,
) -> usize {
    let mut error = 0_usize;
    // SAFETY: it only reads the request's context, and fills `error` if there is none.
    let bit = hook.helpers[0]
        .map_or(0, |phase_of| unsafe { phase_of(request, &raw mut error as usize, 0, 0, 0) });
    let phase = if error == 0 { (bit as u32).trailing_zeros() as usize } else { usize::MAX };
    // SAFETY: the host's own call, passed on.
    unsafe {
        handle(hook, [request, context], phase, || {
            (hook.original)(state, request, context, results, 0)
        })
    }
}

unsafe extern "C-unwind" fn on_phase<const PHASE: usize>(
    request: usize,
    a: usize,
    b: usize,
    c: usize,
    _: usize,
    hook: &Hook,
) -> usize {
    // SAFETY: the host's own call, passed on.
    unsafe { handle(hook, [request, 0], PHASE, || (hook.original)(request, a, b, c, 0)) }
}

unsafe extern "C-unwind" fn on_delete_thread(
    request: usize,
    state: usize,
    context: usize,
    thread: usize,
    _: usize,
    hook: &Hook,
) -> usize {
    // SAFETY: the module's record of a light thread begins with some data and its coroutine.
    let is_killed = |coroutine| unsafe { *(thread as *const [u64; 2]) }.contains(&coroutine);
    in_hook(|thread, in_vm| requests::kill(thread, in_vm, request as u64, is_killed));
    // SAFETY: the host's own call, passed on.
    unsafe { (hook.original)(request, state, context, thread, 0) }
}

unsafe extern "C-unwind" fn on_clean_up(
    context: usize,
    a: usize,
    _: usize,
    _: usize,
    _: usize,
    hook: &Hook,
) -> usize {
    in_hook(|thread, in_vm| requests::clean_up(thread, in_vm, context as u64));
    // SAFETY: the host's own call, passed on.
    unsafe { (hook.original)(context, a, 0, 0, 0) }
}

/// It is empty for a timer, whose request is made up.
///
/// # Safety
/// The request must be live, and keep its URI for as long as the result is used.
unsafe fn uri_of<'a>(thread: &Thread, request: usize, hook: &Hook) -> Option<&'a [u8]> {
    if URI_OFFSET.load(Relaxed) == 0 {
        // SAFETY: the caller vouches for the request.
        URI_OFFSET.store(unsafe { learn_uri_offset(request, hook.helpers[1]) }?, Relaxed);
        if URI_OFFSET.load(Relaxed) == NOWHERE {
            thread.run(|| {
                coverage::note_gap(
                    "nginx's URIs are not recorded: its requests are laid out in an unknown way",
                )
            });
        }
    }
    let offset = Some(URI_OFFSET.load(Relaxed)).filter(|&it| it != NOWHERE)?;
    // SAFETY: every request has an `ngx_str_t` there, which is a length and its bytes.
    unsafe {
        let [length, bytes] = *((request + offset) as *const [usize; 2]);
        (bytes != 0).then(|| std::slice::from_raw_parts(bytes as _, length))
    }
}

/// Asks for `$uri` once, since that takes memory from the request's pool. `None` for a request that
/// has none.
///
/// # Safety
/// The request must be live.
#[cold]
unsafe fn learn_uri_offset(request: usize, variable_of: Option<Original>) -> Option<usize> {
    type VariableOf = unsafe extern "C-unwind" fn(
        usize,
        *const u8,
        usize,
        *mut u8,
        c_int,
        *mut u64,
        *mut u64,
        *mut usize,
    ) -> c_int;
    const FURTHEST: usize = 4096;
    let Some(variable_of) = variable_of else { return Some(NOWHERE) };
    let (mut lower_case, mut bytes, mut length, mut error) = ([0; 3], 0, 0, 0);
    let _errno = Errno::keep();
    // SAFETY: that is the function's type, and each buffer is as large as it expects.
    let status = unsafe {
        let variable_of = std::mem::transmute::<Original, VariableOf>(variable_of);
        variable_of(
            request,
            b"uri".as_ptr(),
            3,
            lower_case.as_mut_ptr(),
            0,
            &mut bytes,
            &mut length,
            &mut error,
        )
    };
    (status == 0 && length > 0).then_some(())?;
    let memory = OnePage::default();
    let word = |offset: usize| memory.u64((request + offset) as u64);
    // The unparsed URI can be the same text, and comes later.
    let found = (8..FURTHEST)
        .step_by(8)
        .find(|&at| word(at) == Some(length) && word(at + 8) == Some(bytes));
    Some(found.unwrap_or(NOWHERE))
}
