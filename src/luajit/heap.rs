//! Typed reads of LuaJIT's objects.

use super::Memory;
use super::arch::{ADDRESS_MASK, cframe};
use super::layout::{Layout, kind};

/// The size of a Lua value, and so of a stack slot.
pub const SLOT: u64 = 8;
/// The bits of a GC64 value that lie below its tag. LuaJIT keeps its heap within them.
pub(super) const OBJECT_MASK: u64 = (1 << 47) - 1;
const NODE_SIZE: u64 = 24;
/// The number of any trace, on a processor where traces do not write their own.
pub const UNANNOUNCED: u32 = 0;

/// A VM's memory and the layout that explains it.
pub struct Heap<'a, M> {
    pub memory: &'a M,
    pub layout: &'a Layout,
}

impl<M> Clone for Heap<'_, M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<M> Copy for Heap<'_, M> {}

/// What a function object runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callee {
    Lua { proto: u64 },
    Builtin { number: u8 },
    C { address: u64 },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Primitive {
    Nil,
    Boolean(bool),
    Number(f64),
}

/// The VM's own word on what it is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Interpreting,
    C,
    Collecting,
    LeavingTrace,
    Recording,
    Optimizing,
    Assembling,
    Trace(u32),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GcState {
    pub bytes: u64,
    /// Flips each time that marking ends.
    pub white: u8,
    /// Sweeping, or running the finalizers that follow.
    pub sweeping: bool,
    /// Between two collections.
    pub paused: bool,
    /// The bytes that the last collection found live.
    pub estimate: u64,
}

impl GcState {
    /// Changes whenever a collection has finished marking or sweeping, even if two have run since.
    #[inline]
    pub fn phase(self) -> (u8, bool, u64) {
        (self.white, self.sweeping, if self.sweeping { 0 } else { self.estimate })
    }
}

/// A few raw words of a VM's collector, which are cheap to compare at each allocation.
#[derive(Clone, Copy)]
pub struct GcFingerprint {
    phase: (u64, u16),
    /// With a mask, which is 0 while a sweep keeps changing it.
    estimate: (u64, u32, u32),
    collecting: (u64, u32),
}

impl GcFingerprint {
    /// Whether the words are unchanged, and so [`GcState::phase`] too.
    #[inline(always)]
    pub fn is_current(&self, memory: &impl Memory) -> bool {
        let (address, estimate, mask) = self.estimate;
        memory.u16(self.phase.0) == Some(self.phase.1)
            && memory.u32(address).is_some_and(|now| (now ^ estimate) & mask == 0)
    }

    #[inline(always)]
    pub fn is_collecting(&self, memory: &impl Memory) -> bool {
        memory.u32(self.collecting.0) == Some(self.collecting.1)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trace {
    pub number: u32,
    pub proto: u64,
    /// The instruction at which it starts.
    pub start: u64,
    pub code: std::ops::Range<u64>,
}

impl<M: Memory> Heap<'_, M> {
    /// A reference, which is 32 or 64 bits wide.
    #[inline(always)]
    pub fn reference(self, address: u64) -> Option<u64> {
        if self.layout.objects.gc64 {
            Some(self.memory.u64(address)? & OBJECT_MASK)
        } else {
            self.memory.u32(address).map(u64::from)
        }
    }

    #[inline(always)]
    pub fn pointer(self, address: u64) -> Option<u64> {
        Some(self.memory.u64(address)? & ADDRESS_MASK)
    }

    #[inline(always)]
    pub fn is(self, object: u64, kind: u8) -> bool {
        object.is_multiple_of(4) && self.memory.u8(object + self.layout.objects.kind) == Some(kind)
    }

    /// The object in a value, if it is of that kind.
    pub fn value(self, address: u64, kind: u8) -> Option<u64> {
        let bits = self.memory.u64(address)?;
        let (tag, object) = if self.layout.objects.gc64 {
            ((bits as i64 >> 47) as u32, bits & OBJECT_MASK)
        } else {
            ((bits >> 32) as u32, bits & 0xffff_ffff)
        };
        (!tag == u32::from(kind)).then_some(object)
    }

    /// The value at `address`, if it is not an object.
    pub fn primitive(self, address: u64) -> Option<Primitive> {
        let bits = self.memory.u64(address)?;
        let tag = !(bits as i64 >> if self.layout.objects.gc64 { 47 } else { 32 }) as u32;
        match tag {
            0 => Some(Primitive::Nil),
            1 | 2 => Some(Primitive::Boolean(tag == 2)),
            // Only a build that keeps integers apart has this tag.
            13 => Some(Primitive::Number((bits as i32).into())),
            _ => Some(f64::from_bits(bits)).filter(|it| !it.is_nan()).map(Primitive::Number),
        }
    }

    /// The address and length of a string's bytes.
    pub fn string(self, string: u64) -> Option<(u64, usize)> {
        let length = self.memory.u32(string + self.layout.strings.length)? as usize;
        self.is(string, kind::STRING).then_some((string + self.layout.strings.header, length))
    }

    pub fn string_is(self, string: u64, text: &[u8]) -> bool {
        self.string(string).is_some_and(|(bytes, length)| {
            length == text.len()
                && (bytes..).zip(text).all(|(at, &b)| self.memory.u8(at) == Some(b))
        })
    }

    #[inline(always)]
    pub fn callee(self, function: u64) -> Option<Callee> {
        let objects = &self.layout.objects;
        let [kind, number] = self.memory.array(function + objects.kind)?;
        if kind != kind::FUNCTION {
            return None;
        }
        Some(match number {
            0 => {
                let code = self.reference(function + objects.function_code)?;
                Callee::Lua { proto: code.checked_sub(objects.proto_size)? }
            }
            1 => Callee::C { address: self.pointer(function + objects.function_pointer)? },
            _ => Callee::Builtin { number },
        })
    }

    #[inline(always)]
    pub fn has_upvalues(self, function: u64) -> Option<bool> {
        Some(self.memory.u8(function + self.layout.objects.kind + 2)? != 0)
    }

    /// What a name belongs to: the function object, or the code of a C function that is nothing more.
    #[inline(always)]
    pub fn identity(self, function: u64) -> Option<u64> {
        Some(match self.callee(function)? {
            Callee::C { address } if !self.has_upvalues(function)? => address,
            _ => function,
        })
    }

    pub(super) fn environment(self, function: u64) -> Option<u64> {
        self.reference(function + self.layout.objects.function_environment)
    }

    /// That of the table or userdata in a value. The two keep it in the same place.
    pub(super) fn metatable_of(self, value: u64) -> Option<u64> {
        let object =
            self.value(value, kind::TABLE).or_else(|| self.value(value, kind::USERDATA))?;
        self.reference(object + self.layout.objects.table_metatable)
    }

    /// The function of the frame at `base`.
    #[inline(always)]
    pub fn frame_function(self, base: u64) -> Option<u64> {
        self.reference(base.checked_sub(self.layout.objects.frame_slots * SLOT)?)
    }

    /// Where a Lua function keeps an upvalue's value.
    pub fn upvalue(self, function: u64, index: u64) -> Option<u64> {
        let objects = &self.layout.objects;
        let slot = function + objects.function_upvalues + index * objects.reference;
        self.reference(self.reference(slot)? + objects.upvalue_pointer)
    }

    /// A table's string keys, each with the address of its value. A table of more than `limit`
    /// nodes gives none.
    pub fn fields(self, table: u64, limit: u32) -> impl Iterator<Item = (u64, u64)> {
        self.nodes(table, limit).filter_map(move |node| Some((self.key_of(node)?, node)))
    }

    /// The nodes of a table's hash part, unless it has more than `limit`. Each is a value and a key.
    pub(super) fn nodes(self, table: u64, limit: u32) -> impl Iterator<Item = u64> {
        let objects = &self.layout.objects;
        let nodes = self.reference(table + objects.table_nodes).unwrap_or(0);
        let mask = self.memory.u32(table + objects.table_mask).filter(|&mask| mask < limit);
        (0..mask.map_or(0, |mask| mask + 1)).map(move |index| nodes + u64::from(index) * NODE_SIZE)
    }

    pub(super) fn node(self, table: u64, index: u32) -> Option<u64> {
        let objects = &self.layout.objects;
        let nodes = self.reference(table + objects.table_nodes)?;
        (index <= self.memory.u32(table + objects.table_mask)?)
            .then_some(nodes + u64::from(index) * NODE_SIZE)
    }

    /// A node's key, if that is a string.
    pub(super) fn key_of(self, node: u64) -> Option<u64> {
        self.value(node + SLOT, kind::STRING)
    }

    #[inline(always)]
    pub fn global_of(self, thread: u64) -> Option<u64> {
        self.reference(thread + self.layout.objects.thread_global)
    }

    pub fn has_yielded(self, thread: u64) -> bool {
        const YIELDED: u8 = 1;
        self.is(thread, kind::THREAD)
            && self.memory.u8(thread + self.layout.objects.kind + 2) == Some(YIELDED)
    }

    /// While Lua code runs, this is its coroutine.
    #[inline]
    pub fn running_coroutine(self, global: u64) -> Option<u64> {
        self.reference(global + self.layout.global.current_thread)
    }

    /// Whether a coroutine that is within a call has been resumed, and not just called from C.
    pub fn is_resumed(self, thread: u64) -> bool {
        const RESUMED: u64 = 1;
        let innermost = self.pointer(thread + self.layout.objects.thread_cframe);
        let previous = |&link: &u64| {
            (link & !3 != 0).then(|| self.pointer((link & !3) + self.layout.cframe_previous))?
        };
        std::iter::successors(innermost, previous).any(|link| link & RESUMED != 0)
    }

    /// The coroutine that the VM last ran, if the stack at `sp` is within a call from it.
    #[inline]
    pub fn calling_coroutine(self, global: u64, sp: u64) -> Option<u64> {
        /// Less than lies between two fibers' frames.
        const NEAR: u64 = 32 << 10;
        let thread = self.running_coroutine(global)?;
        (self.cframe_of(thread)?.wrapping_sub(sp) < NEAR).then_some(thread)
    }

    /// The heap's size at which the collector next takes a step. Each step ends by changing it.
    pub fn gc_threshold(self, global: u64) -> Option<u64> {
        self.reference(global + self.layout.global.collector + self.layout.objects.reference)
    }

    /// A thread's innermost C frame, or 0.
    #[inline(always)]
    pub fn cframe_of(self, thread: u64) -> Option<u64> {
        Some(self.pointer(thread + self.layout.objects.thread_cframe)? & !3)
    }

    /// The C frame of the coroutine that the VM last ran, or 0.
    #[inline(always)]
    pub fn likely_cframe(self, global: u64) -> u64 {
        let thread = self.reference(global + self.layout.global.current_thread);
        thread.and_then(|thread| self.cframe_of(thread)).unwrap_or(0)
    }

    /// The Lua stack of the coroutine that the VM last ran, if that is within a call.
    #[inline(always)]
    pub fn likely_stack(self, global: u64) -> Option<u64> {
        let thread = self.reference(global + self.layout.global.current_thread)?;
        (self.cframe_of(thread)? != 0)
            .then(|| self.reference(thread + self.layout.objects.thread_stack))?
    }

    #[inline(always)]
    pub fn activity(self, global: u64) -> Option<Activity> {
        let state = self.memory.u32(global + self.layout.global.vmstate)?;
        if state as i32 >= 0 {
            return Some(Activity::Trace(state));
        }
        Some(match (!state).checked_sub(self.layout.global.c_state) {
            None => Activity::Interpreting,
            Some(0) => Activity::C,
            Some(1) => Activity::Collecting,
            Some(2) => Activity::LeavingTrace,
            Some(3) => Activity::Recording,
            Some(4) => Activity::Optimizing,
            Some(_) => Activity::Assembling,
        })
    }

    #[inline]
    pub fn gc_state(self, global: u64) -> Option<GcState> {
        let objects = &self.layout.objects;
        let collector = global + self.layout.global.collector;
        let [white, phase] = self.memory.array(collector + 2 * objects.reference)?;
        Some(GcState {
            bytes: self.reference(collector)?,
            white: white & 3,
            sweeping: phase >= 3,
            paused: phase == 0,
            estimate: self.reference(collector + objects.collector_estimate)?,
        })
    }

    pub fn gc_fingerprint(self, global: u64) -> Option<GcFingerprint> {
        let (objects, offsets) = (&self.layout.objects, &self.layout.global);
        let phase = global + offsets.collector + 2 * objects.reference;
        let estimate = global + offsets.collector + objects.collector_estimate;
        let mask = if self.gc_state(global)?.sweeping { 0 } else { u32::MAX };
        Some(GcFingerprint {
            phase: (phase, self.memory.u16(phase)?),
            estimate: (estimate, self.memory.u32(estimate)?, mask),
            collecting: (global + offsets.vmstate, !(offsets.c_state + 1)),
        })
    }

    /// Every trace's number is below this.
    pub fn trace_capacity(self, global: u64) -> Option<u32> {
        Some(self.memory.u32(global + self.layout.global.traces? + 12)?.min(1 << 16))
    }

    /// Where a trace's object is.
    #[inline(always)]
    pub fn trace_address(self, global: u64, number: u32) -> Option<u64> {
        let traces = self.pointer(global + self.layout.global.traces?)?;
        self.reference(traces + u64::from(number) * self.layout.objects.reference)
    }

    /// The return address of the call that the trace at `trace` is making, given its C frame.
    #[inline(always)]
    pub fn return_address_in_trace(self, cframe: u64, trace: u64) -> Option<u64> {
        let spills = self.memory.u16(trace + self.layout.objects.trace_code + 14)?;
        Some(cframe::return_address_of_trace(self.memory, cframe, spills)? & ADDRESS_MASK)
    }

    /// A finished trace.
    #[inline]
    pub fn trace(self, global: u64, number: u32) -> Option<Trace> {
        let objects = &self.layout.objects;
        let trace = self.trace_address(global, number)?;
        let code_field = trace + objects.trace_code;
        if !self.is(trace, kind::TRACE) || u32::from(self.memory.u16(code_field + 16)?) != number {
            return None;
        }
        let code = self.pointer(code_field)?;
        Some(Trace {
            number,
            proto: self.reference(trace + objects.trace_proto)?,
            start: self.reference(trace + objects.trace_proto + objects.reference)?,
            code: code..code + u64::from(self.memory.u32(code_field - 4)?),
        })
    }
}
