//! The hooks' part of the session, and what they tell the layers above.

use std::sync::Mutex;
use std::sync::atomic::AtomicU32;

use rustc_hash::FxHashSet;

use crate::registry::lua_api::State;
use crate::registry::vms::Vm;
use crate::sys::current::Current;

pub static HOOKS: Current<Hooks> = Current::none();

pub struct Hooks {
    pub listener: &'static dyn Listener,
    pub origin: Origin,
    /// How many calls are starting a program that must inherit an ignored signal.
    pub(super) spawns: AtomicU32,
    /// The global states of the first VMs. It is held while one is taken in, if we have come late.
    pub(super) adopted: Mutex<FxHashSet<u64>>,
}

/// How the library came into the process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// Before any of the host's code ran.
    Preload,
    /// Through `dlopen`, when there may be VMs already.
    Late,
}

/// Called on the host's threads.
pub trait Listener: Sync {
    /// Before a LuaJIT is patched.
    fn luajit_found(&self);
    /// Before a VM is hooked. On our own stack.
    fn vm_found(&self, is_late: bool);
    /// After `luaL_openlibs`, or at the first call into a VM that is older than we are. On the host's stack.
    fn libraries_opened(&self, vm: &Vm, state: State, is_late: bool);
    /// Before `lua_close`, on the host's stack.
    fn vm_closing(&self, vm: &Vm);
}

impl Hooks {
    pub fn new(listener: &'static dyn Listener, origin: Origin) -> Self {
        Self { listener, origin, spawns: 0.into(), adopted: Mutex::default() }
    }
}
