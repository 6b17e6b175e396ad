//! Follows a stack from one allocation to the next.
//!
//! Between two allocations, most of a stack stays as it is. So the cache keeps the words that the
//! last walk depended on. Checking them takes independent loads, where walking takes a chain.
//!
//! [`StackCache::recall`] neither allocates nor needs much stack. [`StackCache::locate`] does both.

mod closures;
mod interner;
mod leaf;
mod levels;
mod miss;
mod site;
mod tables;

use self::closures::Closures;
pub use self::interner::{Interner, Node};
use self::levels::{Level, LuaStack};
use self::miss::{GiveUp, OnMiss, WalkAgain};
use self::site::Top;
pub use self::site::{Reach, Site};
use self::tables::{Generation, OUTER_STACK_BITS, OuterStack, Step, Steps, hash, table};
use super::cframe::CFrame;
use super::dependency::all_hold;
use super::{Frames, Machine};
use crate::luajit::Memory;
use crate::luajit::heap::{Activity, Heap};
use crate::luajit::layout::{Layout, Objects};

/// Within this distance of the stack pointer, a C frame is on the running stack.
const NEAR: u64 = 4096;
pub struct StackCache {
    natives: bool,
    lua: LuaStack,
    outer_stacks: Box<[Option<Box<OuterStack>>; 1 << OUTER_STACK_BITS]>,
    steps: Box<Steps>,
    closures: Closures,
    generation: Generation,
}

impl StackCache {
    /// Without `natives`, the only native frames are the C functions that Lua has called.
    pub fn new(natives: bool) -> Self {
        Self {
            natives,
            lua: LuaStack::new(),
            outer_stacks: table(),
            steps: table(),
            closures: Closures::new(),
            generation: 1,
        }
    }

    /// The Lua stack that was last followed.
    #[inline(always)]
    pub fn lua_stack(&self) -> u64 {
        self.lua.address
    }

    /// To be called when nodes lose their meaning, or addresses of code may have.
    pub fn forget(&mut self) {
        self.lua.address = 0;
        self.closures.start_era();
        match self.generation.checked_add(1) {
            Some(next) => self.generation = next,
            None => *self = Self::new(self.natives),
        }
    }

    /// To be called when the collector's phase changes, after which a closure's address can be another's.
    pub fn forget_closures(&mut self) {
        if !self.closures.start_era() {
            self.forget();
        }
    }

    /// The stack, if each step of it has been seen before.
    #[inline(always)]
    pub fn recall<M: Memory, T: Memory>(
        &mut self,
        site: &Site<M, T>,
        reach: Reach,
    ) -> Option<Node> {
        // In each branch the offsets are constants.
        if site.heap.layout.objects.gc64 {
            self.recall_with(Objects::GC64, site, reach)
        } else {
            self.recall_with(Objects::GC32, site, reach)
        }
    }

    #[inline(always)]
    fn recall_with<M: Memory, T: Memory>(
        &mut self,
        objects: Objects,
        site: &Site<M, T>,
        reach: Reach,
    ) -> Option<Node> {
        let layout = Layout { objects, ..site.heap.layout.clone() };
        self.follow(
            &Site { heap: Heap { layout: &layout, ..site.heap }, ..*site },
            reach,
            &mut GiveUp,
        )
    }

    /// As `recall`, for any stack. `None` when it takes a full walk.
    pub fn locate<M: Machine, T: Memory>(
        &mut self,
        site: &Site<M, T>,
        reach: Reach,
        interner: &mut impl Interner,
        scratch: &mut Frames,
    ) -> Option<Node> {
        self.follow(site, reach, &mut WalkAgain { natives: self.natives, interner, scratch })
    }

    #[inline(always)]
    fn follow<M: Memory, T: Memory>(
        &mut self,
        site: &Site<M, T>,
        reach: Reach,
        on_miss: &mut impl OnMiss<M>,
    ) -> Option<Node> {
        let (layout, global) = (site.heap.layout, site.global);
        let state = Heap { memory: site.trusted, layout };
        let thread =
            state.reference(global + layout.global.current_thread).filter(|&thread| thread != 0)?;
        let address =
            state.cframe_of(thread).filter(|cframe| cframe.wrapping_sub(site.sp) < NEAR)?;
        let cframe = CFrame { heap: site.heap, address, thread, global, vm: site.vm };
        let own = CFrame { heap: state, address, thread, global, vm: site.vm };
        own.has_lua_frames()?.then_some(())?;
        let jit_base = state.reference(global + layout.global.jit_base)?;
        let (base, trace, pc) = match state.activity(global)? {
            Activity::Trace(number) if jit_base != 0 => {
                let trace = state.trace_address(global, number)?;
                (jit_base, Some(number), state.return_address_in_trace(address, trace)?)
            }
            Activity::Interpreting | Activity::C if jit_base == 0 => {
                (state.reference(thread + layout.objects.thread_base)?, None, own.saved_pc()?)
            }
            _ => return None,
        };
        let stack = state.reference(thread + layout.objects.thread_stack)?;
        if std::mem::replace(&mut self.lua.address, stack) != stack {
            self.lua.levels.clear();
        }
        if reach == Reach::Leaf {
            let top = Top { base, pc, trace };
            return leaf::follow(&mut self.steps, self.generation, &cframe, (stack, top), on_miss);
        }
        if self.lua.update(site, base).is_none() {
            self.lua.address = 0;
            return None;
        }

        let outside = self.outer_stack(site, &cframe, on_miss)?;
        let first = self.lua.levels.first_mut()?;
        let closure = (first.base, state.frame_function(first.base)?);
        let is_other = self.closures.update_first(&cframe, closure, on_miss)?;
        if std::mem::replace(&mut first.below, outside) != outside
            || is_other
            || self.lua.named == 0
        {
            self.lua.named = 1;
        }
        while let Some(&Level { caller_pc, .. }) = self.lua.levels.get(self.lua.named) {
            let is_proof = caller_pc != 0 && caller_pc & 1 == 0;
            let function = if self.lua.named == 1 {
                self.closures.first()
            } else if is_proof {
                0
            } else {
                self.closures.word(site.heap, self.lua.levels[self.lua.named - 1].base)?
            };
            self.lua.levels[self.lua.named].below =
                self.step(&cframe, self.lua.named - 1, (function, caller_pc & !1), None, on_miss)?;
            self.lua.named += 1;
        }
        // While a C function runs, the saved place is left over from some other.
        let leaf = self.lua.levels.len() - 1;
        let function = match (leaf, trace) {
            (0, _) => self.closures.first(),
            (_, None) => self.closures.word(site.heap, base)?,
            _ => 0,
        };
        self.step(&cframe, leaf, (function, pc), trace, on_miss)
    }

    #[inline(always)]
    fn outer_stack<M: Memory, T: Memory>(
        &mut self,
        site: &Site<M, T>,
        cframe: &CFrame<M>,
        on_miss: &mut impl OnMiss<M>,
    ) -> Option<Node> {
        let known = &mut self.outer_stacks[hash(cframe.address ^ cframe.thread, OUTER_STACK_BITS)];
        let known = match known {
            Some(known) => known,
            None => known.insert(on_miss.new_outer_stack()?),
        };
        let key = (cframe.address, self.lua.resumes_at, self.generation);
        if (known.cframe, known.resumes_at, known.generation) != key
            || (known.has_lua && known.era != self.closures.era)
            || !all_hold(site.trusted, &known.dependencies)
        {
            (known.cframe, known.resumes_at) = (0, self.lua.resumes_at);
            known.node = on_miss.outer_stack(cframe, known)?;
            (known.cframe, known.resumes_at, known.generation) = key;
            known.era = self.closures.era;
        }
        Some(known.node)
    }

    /// The stack whose leaf is the frame at a level.
    #[inline(always)]
    fn step<M>(
        &mut self,
        cframe: &CFrame<M>,
        index: usize,
        (function, pc): (u64, u64),
        trace: Option<u32>,
        on_miss: &mut impl OnMiss<M>,
    ) -> Option<Node> {
        let (Level { caller_pc, below, .. }, generation) =
            (self.lua.levels[index], self.generation);
        let step = Step { caller_pc, function, pc, below, generation };
        step.take(&mut self.steps, || on_miss.step(cframe, &self.lua.levels[..=index], pc, trace))
    }
}
