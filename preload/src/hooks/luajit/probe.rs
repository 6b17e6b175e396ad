//! Asks a scratch VM of the host's own LuaJIT for its layout, and checks the answer.
//! Runs on the thread that makes the host's first VM.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::fmt::Write;
use std::ops::Range;

use ljprof_core::event::VmState;
use ljprof_core::luajit::heap::{Activity, Callee, Heap};
use ljprof_core::luajit::layout::{Compiler, Objects, Strings};
use ljprof_core::luajit::learn::{self, Evidence, Snapshot};
use ljprof_core::luajit::names;
use ljprof_core::luajit::trace::{parameters, watch};
use ljprof_core::luajit::walk::{self, Code, Machine, NativeFrame, RawFrame, Start, Step};
use ljprof_core::notes::POINTERS_ARE_UNTESTABLE;

use super::probe_script::{self, CHUNK};
use crate::registry::lua_api::{Allocator, State};
use crate::registry::runtimes::{BuildInfo, Runtime};
use crate::sources::stacks::{Scratch, View, Workspace};
use crate::sys::pages::Pages;
use crate::sys::{arch, guard};

thread_local! {
    static PROBE: RefCell<Option<Box<Probe>>> = const { RefCell::new(None) };
}

struct Probe {
    runtime: &'static Runtime,
    main_thread: u64,
    first_sp: u64,
    objects: Objects,
    allocator: (Allocator, *mut c_void),
    workspace: Box<Workspace>,
    snapshots: Vec<Snapshot>,
    version: Vec<u8>,
    strings: Option<Strings>,
    awaited: Awaited,
    resumer_lines: Vec<u8>,
    loads: u32,
    compiler: Option<Compiler>,
    /// What the script has given to `jit.opt`.
    jit_settings: Vec<u8>,
    build: Option<BuildInfo>,
    stacks_agree: bool,
    failure: Option<String>,
}

/// The moment that the allocator is to catch.
#[derive(PartialEq, Eq)]
enum Awaited {
    Nothing,
    Sweep,
    Trace,
}

/// Whether this thread's calls of the Lua API are the probe's.
pub fn is_running() -> bool {
    PROBE.try_with(|probe| probe.try_borrow().map_or(true, |probe| probe.is_some())) == Ok(true)
}

pub fn note_load() {
    with_probe(|probe| probe.loads += 1);
}

/// The scratch VM has made a protected call. Those of its recorder are given the compiler's state.
pub fn note_protected_call(state: State, argument: u64, step: u64) {
    with_probe(|probe| {
        if probe.awaited == Awaited::Trace && probe.compiler.is_none() {
            probe.compiler = probe
                .heap()
                .and_then(|(heap, _)| learn::compiler(heap, state.address(), argument, step));
        }
    });
}

fn with_probe<T>(work: impl FnOnce(&mut Probe) -> T) -> Option<T> {
    PROBE.try_with(|probe| probe.try_borrow_mut().ok()?.as_deref_mut().map(work)).ok()?
}

pub fn run(runtime: &'static Runtime) -> Result<BuildInfo, String> {
    if !Pages::are_trustworthy() {
        return Err(POINTERS_ARE_UNTESTABLE.into());
    }
    let api = &runtime.api;
    // SAFETY: it takes no arguments.
    let state = unsafe { (api.new_state)() };
    if state.address() == 0 {
        return Err("there is no memory for a scratch VM".into());
    }
    let objects = learn::objects(&Pages::new(), state.address());
    // SAFETY: the state is live.
    let allocator = unsafe { api.allocator(state) };
    PROBE.set(Some(Box::new(Probe {
        runtime,
        main_thread: state.address(),
        first_sp: arch::registers().sp,
        objects: objects.unwrap_or(Objects::GC64),
        allocator,
        workspace: Workspace::new(),
        snapshots: Vec::new(),
        version: Vec::new(),
        strings: None,
        awaited: Awaited::Nothing,
        resumer_lines: Vec::new(),
        loads: 0,
        compiler: None,
        jit_settings: Vec::new(),
        build: None,
        stacks_agree: false,
        failure: objects.is_none().then(|| "its threads have an unknown layout".into()),
    })));
    // SAFETY: the state is ours alone, errors end in the protected call, and the state gets its
    // own allocator back before it closes.
    let error = unsafe {
        (api.set_allocator)(state, watch_allocation, allocator.1);
        let failed = (api.protected_c_call)(state, run_script, std::ptr::null_mut()) != 0;
        let error = failed.then(|| String::from_utf8_lossy(api.string(state, -1)).into_owned());
        (api.set_allocator)(state, allocator.0, allocator.1);
        (api.close)(state);
        error
    };
    let probe = PROBE.take().ok_or("the probe was lost")?;
    match (error.or(probe.failure), probe.build) {
        (Some(reason), _) => Err(reason),
        (None, Some(build)) if probe.stacks_agree => Ok(build),
        _ => Err("its stacks could not be checked".into()),
    }
}

unsafe extern "C-unwind" fn run_script(state: State) -> c_int {
    if let Some(api) = with_probe(|probe| &probe.runtime.api) {
        // SAFETY: the state is ours, and this runs in a protected call.
        unsafe { probe_script::run(api, state, look) };
    }
    0
}

unsafe extern "C-unwind" fn look(state: State) -> c_int {
    guard::contain(|| with_probe(|probe| probe.attempt(|probe| probe.look(state))));
    0
}

unsafe extern "C-unwind" fn watch_allocation(
    data: *mut c_void,
    block: *mut c_void,
    old_size: usize,
    new_size: usize,
) -> *mut c_void {
    let Some((original, _)) = with_probe(|probe| probe.allocator) else {
        return std::ptr::null_mut();
    };
    guard::contain(|| with_probe(|probe| probe.attempt(|probe| probe.allocate(new_size))));
    if !block.is_null() {
        // The block's pages may be about to go.
        with_probe(|probe| probe.workspace.pages.forget());
    }
    // SAFETY: the VM's own call, passed on.
    unsafe { original(data, block, old_size, new_size) }
}

fn unknown(what: &str) -> String {
    format!("{what} is not where any known LuaJIT has it")
}

impl Probe {
    fn attempt(&mut self, step: impl FnOnce(&mut Self) -> Result<(), String>) {
        if self.failure.is_none() {
            self.failure = step(self).err();
        }
    }

    fn look(&mut self, state: State) -> Result<(), String> {
        let api = &self.runtime.api;
        // SAFETY: the script passes strings, which stay on the stack during its call.
        let (moment, text) = unsafe { (api.string(state, 1), api.string(state, 2)) };
        match moment {
            b"on the main thread, in a C function" => {
                let (memory, bytes) = (&self.workspace.pages, moment.as_ptr() as u64);
                self.strings =
                    learn::strings(memory, &self.objects, state.address(), (bytes, moment.len()));
                self.version = text.into();
                self.snapshot(state.address())?;
            }
            b"coroutine" | b"nested" => self.snapshot(state.address())?,
            b"collecting" => self.awaited = Awaited::Sweep,
            b"learn" => self.build = Some(self.learn()?),
            b"expect" => self.resumer_lines = text.into(),
            b"check" => self.check_lines(&[text, &self.resumer_lines].concat())?,
            b"loads" => self.loads = 0,
            b"loaded" => {
                self.build.iter_mut().for_each(|known| known.shows_loads = self.loads == 2)
            }
            // SAFETY: the state is live.
            b"builtin" => _ = self.name_builtin(text, unsafe { (api.to_pointer)(state, 3) } as u64),
            _ => (self.awaited, self.jit_settings) = (Awaited::Trace, text.into()),
        }
        Ok(())
    }

    fn allocate(&mut self, size: usize) -> Result<(), String> {
        if self.awaited == Awaited::Sweep && size == 0 {
            self.awaited = Awaited::Nothing;
            self.snapshot(self.main_thread)?;
        } else if self.awaited == Awaited::Trace
            && let Some((heap, global)) = self.heap()
            && let Some(Activity::Trace(number)) = heap.activity(global)
        {
            // It is the first, if it does not say.
            let number = number.max(1);
            let traces =
                learn::traces(heap, global, number).ok_or_else(|| unknown("the list of traces"))?;
            self.build.iter_mut().for_each(|known| known.layout.global.traces = Some(traces));
            self.awaited = Awaited::Nothing;
            self.learn_compiler(number);
            let is_right = self.walk() == Some(VmState::Trace)
                && matches!(self.workspace.frames[..], [RawFrame::Trace { proto, .. }, RawFrame::Lua(lua), ..] if lua.proto == proto);
            is_right.then_some(()).ok_or("the stack of its compiled code cannot be walked")?;
        }
        Ok(())
    }

    fn learn_compiler(&mut self, trace: u32) -> Option<()> {
        let (heap, global) = self.heap()?;
        let compiler =
            watch::learn_from_trace(heap, self.compiler?, heap.trace_address(global, trace)?)?;
        let parameters =
            parameters::learn(heap.memory, global + compiler.state, &self.jit_settings);
        self.build.as_mut()?.compiler = Some(Compiler { parameters, ..compiler });
        Some(())
    }

    fn snapshot(&mut self, thread: u64) -> Result<(), String> {
        let snapshot = Snapshot::take(&self.workspace.pages, &self.objects, thread);
        self.snapshots.push(snapshot.ok_or_else(|| unknown("the global state"))?);
        Ok(())
    }

    fn learn(&mut self) -> Result<BuildInfo, String> {
        let [on_main, in_coroutine, nested, collecting] = std::mem::take(&mut self.snapshots)
            .try_into()
            .map_err(|_| "it did not run our probe")?;
        let evidence = Evidence {
            objects: self.objects,
            on_main,
            in_coroutine,
            nested,
            collecting,
            allocator: (watch_allocation as Allocator as usize as u64, self.allocator.1 as u64),
            strings: self.strings.ok_or_else(|| unknown("a string's text"))?,
            interpreter: self.interpreter().ok_or("its interpreter has no unwind information")?,
        };
        let layout = learn::layout(&evidence).map_err(unknown)?;
        let heap = Heap { memory: &self.workspace.pages, layout: &layout };
        // A full collection has just ended.
        let collector = heap.global_of(self.main_thread).and_then(|global| heap.gc_state(global));
        if !collector.is_some_and(|c| c.paused && c.bytes.abs_diff(c.estimate) < c.bytes / 8) {
            return Err(unknown("the collector's state"));
        }
        Ok(BuildInfo {
            layout,
            compiler: None,
            version: self.version[..].into(),
            builtins: Default::default(),
            lua_builtins: Default::default(),
            shows_loads: false,
        })
    }

    /// The interpreter is the function that has called us, and its unwind entry bounds it.
    fn interpreter(&self) -> Option<Range<u64>> {
        let view = View::new(&self.workspace.pages, &self.workspace.unwinding, None);
        let mut frame = NativeFrame::new(arch::registers(), true);
        while matches!(view.code(frame.registers.pc), Code::Profiler) {
            let Step::Caller = view.step(&view, &mut frame) else { return None };
        }
        let registers = frame.registers;
        let object = &self.runtime.object;
        let bounds = object.unwind_info?.function_at(registers.pc.checked_sub(object.bias)?)?;
        Some(bounds.start + object.bias..bounds.end + object.bias)
    }

    fn heap(&self) -> Option<(Heap<'_, Pages>, u64)> {
        let heap = Heap { memory: &self.workspace.pages, layout: &self.build.as_ref()?.layout };
        Some((heap, heap.global_of(self.main_thread)?))
    }

    fn walk(&mut self) -> Option<VmState> {
        let global = self.heap()?.1;
        let Workspace { frames, pages, unwinding } = &mut *self.workspace;
        let scratch = Scratch { layout: &self.build.as_ref()?.layout, global, root: self.first_sp };
        let view = View::new(pages, unwinding, None).of_scratch_vm(scratch);
        let start = Start::Called { registers: arch::registers(), cframe: 0 };
        Some(walk::walk(&view, start, false, frames).state)
    }

    fn check_lines(&mut self, expected: &[u8]) -> Result<(), String> {
        self.walk();
        let mut walked = String::new();
        for frame in &self.workspace.frames {
            if let (RawFrame::Lua(frame), Some((heap, _))) = (frame, self.heap()) {
                let proto = heap.proto(frame.proto);
                let is_ours =
                    proto.chunk().is_some_and(|chunk| heap.string_is(chunk, CHUNK.to_bytes()));
                let _ =
                    write!(walked, "{} ", proto.line(frame.pc).filter(|_| is_ours).unwrap_or(0));
            }
        }
        self.stacks_agree = walked.as_bytes() == expected;
        self.stacks_agree.then_some(()).ok_or_else(|| {
            format!(
                "we read the lines {walked}where it has {}",
                expected.trim_ascii().escape_ascii()
            )
        })
    }

    fn name_builtin(&mut self, name: &[u8], function: u64) -> Option<()> {
        let (heap, _) = self.heap()?;
        match heap.callee(function)? {
            Callee::Builtin { number } => {
                // Of two names for one builtin, the shorter is the usual one.
                let known =
                    self.build.as_mut()?.builtins.entry(number).or_insert_with(|| name.into());
                if (name.len(), name) < (known.len(), known) {
                    *known = name.into();
                }
            }
            Callee::Lua { proto } if heap.proto(proto).is_builtin() => {
                let chunk = names::copy(heap.memory, heap.string(heap.proto(proto).chunk()?)?)?;
                self.build.as_mut()?.lua_builtins.insert(chunk[..].into(), name.into());
            }
            _ => {}
        }
        Some(())
    }
}
