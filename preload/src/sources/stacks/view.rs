//! The process, as the stack walker sees it. Signal-safe.

use std::cell::{OnceCell, RefCell};

use ljprof_core::luajit::Memory;
use ljprof_core::luajit::heap::Trace;
use ljprof_core::luajit::layout::Layout;
use ljprof_core::luajit::walk::{Code, Frames, Machine, NativeFrame, RawFrame, Step, VmSlot};

use crate::registry::context::Walking;
use crate::registry::objects::{Lease, OBJECTS, Table, Unwinder};
use crate::registry::vms::{self, CodeLease, Vm};
use crate::registry::{epochs, runtimes};
use crate::sys::pages::Pages;
use crate::sys::stack;

/// The frames of any more VMs in one stack go unnamed.
const MOST_VMS: usize = 16;

type Leases<'a> = [OnceCell<(VmSlot, Option<CodeLease<'a>>)>; MOST_VMS];

/// What a walk needs, made ahead of time.
pub struct Workspace {
    pub frames: Frames,
    pub pages: Pages,
    pub unwinding: RefCell<Unwinder>,
}

impl Workspace {
    pub fn new() -> Box<Self> {
        let mut workspace = Box::<Self>::new_uninit();
        let fields = workspace.as_mut_ptr();
        // SAFETY: each field is written before the whole is used. Built in place, the unused
        // part of `frames` is never touched, and takes no memory.
        unsafe {
            (&raw mut (*fields).frames).write(Frames::new());
            (&raw mut (*fields).pages).write(Pages::new());
            (&raw mut (*fields).unwinding).write(RefCell::new(Unwinder::new()));
            workspace.assume_init()
        }
    }
}

pub struct View<'a> {
    pub pages: &'a Pages,
    /// Taken at first need, since that costs two locked instructions.
    objects: OnceCell<Option<Lease>>,
    unwinding: &'a RefCell<Unwinder>,
    /// Without it, none of the VMs that we have hooked can be seen.
    walking: Option<Walking<'a>>,
    /// The notes of the VM that this thread is known to be running, which need no lock.
    running: Option<(VmSlot, &'a vms::Code)>,
    /// Those of the other VMs, each taken at first need.
    leases: OnceCell<Leases<'a>>,
    /// The probe's VM, in place of those.
    scratch: Option<Scratch<'a>>,
    /// The global state that this thread was last found in, or 0.
    usual_global: u64,
}

#[derive(Clone, Copy)]
pub struct Scratch<'a> {
    pub layout: &'a Layout,
    pub global: u64,
    /// The stack pointer of the function that runs the VM. A walk ends there.
    pub root: u64,
}

impl<'a> View<'a> {
    #[inline]
    pub fn new(
        pages: &'a Pages,
        unwinding: &'a RefCell<Unwinder>,
        walking: Option<Walking<'a>>,
    ) -> Self {
        pages.resume();
        Self {
            pages,
            objects: OnceCell::new(),
            unwinding,
            walking,
            running: None,
            leases: OnceCell::new(),
            scratch: None,
            usual_global: 0,
        }
    }

    pub fn objects(&self) -> Option<&Table> {
        self.objects.get_or_init(|| OBJECTS.get()?.table()).as_deref()
    }

    #[inline]
    pub fn running(mut self, slot: VmSlot, code: &'a vms::Code) -> Self {
        self.running = Some((slot, code));
        self
    }

    pub fn usually_in(&mut self, global: u64) {
        self.usual_global = global;
    }

    pub fn running_vm(&self) -> Option<VmSlot> {
        self.running.map(|(slot, _)| slot)
    }

    pub fn of_scratch_vm(self, scratch: Scratch<'a>) -> Self {
        Self { scratch: Some(scratch), ..self }
    }

    /// The VM that a frame of this walk names.
    #[inline]
    pub fn vm_at(&self, slot: VmSlot) -> Option<&'a Vm> {
        vms::get(slot, self.walking?.in_vm())
    }

    #[inline]
    pub fn notes_of(&self, slot: VmSlot) -> Option<&vms::Code> {
        match self.running {
            Some((running, code)) if running == slot => Some(code),
            _ => self.lease(slot),
        }
    }

    fn lease(&self, slot: VmSlot) -> Option<&vms::Code> {
        let (vm, walking) = (self.vm_at(slot)?, self.walking?);
        let take = || {
            let lease = vm.read_code(walking);
            // What this walk makes of the VM's frames must not be remembered.
            lease.is_none().then(epochs::invalidate_all);
            (slot, lease)
        };
        let leases = self.leases.get_or_init(Leases::default);
        let mut leases = leases.iter().map(|lease| lease.get_or_init(take));
        leases.find(|(leased, _)| *leased == slot)?.1.as_deref()
    }
}

impl Memory for View<'_> {
    #[inline(always)]
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        self.pages.read(address, into)
    }
}

impl Machine for View<'_> {
    #[inline]
    fn layouts(&self) -> impl Iterator<Item = &Layout> {
        let known = runtimes::all().filter_map(|runtime| Some(&runtime.known()?.layout));
        self.scratch
            .map(|scratch| scratch.layout)
            .into_iter()
            .chain(known.map(|layout| layout as _))
    }

    fn vm(&self, global: u64, layout: &Layout) -> Option<VmSlot> {
        if let Some(scratch) = self.scratch {
            return (global == scratch.global).then_some(0);
        }
        let vm = vms::by_global(global, self.walking?.in_vm())?;
        std::ptr::eq(&vm.build.layout, layout).then_some(vm.slot)
    }

    fn usual_global(&self) -> Option<u64> {
        // Another thread may be closing that VM.
        Some(self.usual_global).filter(|&global| global != 0 && self.pages.are_faults_caught())
    }

    fn is_shared(&self, vm: VmSlot) -> bool {
        self.vm_at(vm).is_some_and(Vm::is_shared)
    }

    fn expect_wild_pointers(&self) {
        self.pages.doubt();
    }

    fn code(&self, address: u64) -> Code {
        if self.layouts().any(|layout| layout.interpreter.contains(&address)) {
            return Code::Interpreter;
        }
        match self.objects().and_then(|objects| objects.is_ours(address)) {
            Some(true) => Code::Profiler,
            Some(false) => Code::Native,
            None => Code::Generated,
        }
    }

    fn are_in_one_object(&self, addresses: [u64; 2]) -> bool {
        let object = self.objects().and_then(|objects| objects.find(addresses[0]));
        object.is_some_and(|object| object.code.contains(&addresses[1]))
    }

    fn step(&self, memory: &impl Memory, frame: &mut NativeFrame) -> Step {
        if self.scratch.is_some_and(|scratch| frame.registers.sp >= scratch.root) {
            return Step::Root;
        }
        let step = |objects: &Table| self.unwinding.borrow_mut().step(objects, memory, frame);
        self.objects().map_or(Step::Lost, step)
    }

    fn own_stack(&self) -> u64 {
        stack::of_thread()
    }

    fn trace_at(&self, vm: VmSlot, address: u64) -> Option<u32> {
        self.notes_of(vm)?.traces.number_at(address)
    }

    fn inlined(
        &self,
        vm: VmSlot,
        trace: &Trace,
        address: u64,
    ) -> Option<impl Iterator<Item = RawFrame>> {
        super::inlined::frames(self.vm_at(vm)?, self.notes_of(vm)?, self, trace, address)
    }
}
