//! The copies of LuaJIT in the process. A forked child has the same ones.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::SeqCst};

use ljprof_core::event::Text;
use ljprof_core::luajit::heap::Heap;
use ljprof_core::luajit::layout::{Compiler, Layout};
use once_cell::sync::OnceCell;
use rustc_hash::FxHashMap;

use super::lua_api::{Api, State};
use super::objects::Loaded;
use crate::sys::pages::Trusted;

/// One copy of LuaJIT.
pub struct Runtime {
    pub object: Arc<Loaded>,
    pub api: Api,
    /// Whether `lua_getallocf` is patched.
    pub shows_allocator_reads: AtomicBool,
    /// `None` inside when the probe has declined it.
    build: OnceCell<Option<BuildInfo>>,
}

/// What the probe learns.
pub struct BuildInfo {
    pub layout: Layout,
    /// `None` when traces cannot be tied to their lines.
    pub compiler: Option<Compiler>,
    pub version: Text,
    /// By the VM's number for each.
    pub builtins: FxHashMap<u8, Text>,
    /// Those written in Lua, by chunk name.
    pub lua_builtins: FxHashMap<Box<[u8]>, Text>,
    /// Whether all code comes in through `lua_loadx`, which a compiler may have inlined.
    pub shows_loads: bool,
}

static RUNTIMES: [AtomicPtr<Runtime>; 8] = [const { AtomicPtr::new(std::ptr::null_mut()) }; 8];

/// Signal-safe.
#[inline]
pub fn all() -> impl Iterator<Item = &'static Runtime> {
    // SAFETY: a runtime is never freed.
    RUNTIMES.iter().filter_map(|runtime| unsafe { runtime.load(SeqCst).as_ref() })
}

pub fn forget_unloaded(objects: &[Arc<Loaded>]) {
    for runtime in all() {
        if !objects.iter().any(|object| Arc::ptr_eq(object, &runtime.object)) {
            replace(runtime, std::ptr::null());
        }
    }
}

fn replace(old: *const Runtime, new: *const Runtime) -> bool {
    let (old, new) = (old.cast_mut(), new.cast_mut());
    RUNTIMES.iter().any(|slot| slot.compare_exchange(old, new, SeqCst, SeqCst).is_ok())
}

pub fn add(object: &Arc<Loaded>, api: Api) -> Result<&'static Runtime, String> {
    let runtime = Box::leak(Box::new(Runtime {
        object: object.clone(),
        api,
        shows_allocator_reads: false.into(),
        build: OnceCell::new(),
    }));
    if !replace(std::ptr::null(), runtime) {
        return Err(format!("the process already has {} others", RUNTIMES.len()));
    }
    Ok(runtime)
}

impl Runtime {
    /// Signal-safe.
    #[inline]
    pub fn known(&self) -> Option<&BuildInfo> {
        self.build.get()?.as_ref()
    }

    /// Runs `probe`, the first time.
    pub fn learn(&self, probe: impl FnOnce() -> Option<BuildInfo>) -> Option<&BuildInfo> {
        self.build.get_or_init(probe).as_ref()
    }

    /// # Safety
    /// The state must be live.
    #[inline]
    pub unsafe fn global_of(&self, state: State) -> Option<u64> {
        // SAFETY: only the state's header is read.
        let memory = unsafe { Trusted::new() };
        Heap { memory: &memory, layout: &self.known()?.layout }.global_of(state.address())
    }
}
