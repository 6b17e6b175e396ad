//! Reads the compiler's settings, and how much machine code it holds.

use crate::jit::{Limit, Limits, Settings};
use crate::luajit::Memory;
use crate::luajit::arch::SHARED_EXITS;
use crate::luajit::layout::{Compiler, Parameters};

/// More than any `jit_State` takes, and less than what is left of its block.
const STATE_BYTES: u64 = 4096;
/// Enough to hold all the parameters, which lie together.
const PARAMETER_BYTES: u64 = 128;
const IS_ON: u32 = 1;

/// One VM's `jit_State`.
pub struct State<'a, M> {
    memory: &'a M,
    address: u64,
    flags: u64,
    parameters: &'a Parameters,
}

impl<'a, M: Memory> State<'a, M> {
    /// `None` for a LuaJIT whose parameters were not found.
    #[inline]
    pub fn of(memory: &'a M, compiler: &'a Compiler, global: u64) -> Option<Self> {
        let (address, flags) = (global + compiler.state, compiler.frame + 8);
        Some(Self { memory, address, flags, parameters: compiler.parameters.as_ref()? })
    }

    pub fn limit(&self, limit: Limit) -> Option<u32> {
        self.memory.u32(self.address + self.parameters.limits[limit as usize])
    }

    /// `None` until the `jit` library is opened, which sets them.
    pub fn settings(&self) -> Option<Settings> {
        let is_on = self.memory.u32(self.address + self.flags)? & IS_ON != 0;
        let mut limits = Limits::default();
        for limit in Limit::ALL {
            limits[limit as usize] = self.limit(limit)?;
        }
        (limits != Limits::default()).then_some(Settings { is_on, limits })
    }

    /// The first trace makes exit stubs and an area of code, which nothing but a flush takes away.
    #[inline]
    pub fn has_code(&self) -> bool {
        self.memory.u64(self.address + self.parameters.exit_stubs).is_some_and(|stubs| stubs != 0)
    }

    /// Whether `maxmcode` forbids another area of machine code.
    pub fn is_full(&self) -> Option<bool> {
        let used = self.memory.u64(self.address + self.parameters.code_bytes)?;
        let area = (u64::from(self.limit(Limit::SizeMcode)?) << 10).next_multiple_of(4096);
        Some(used.saturating_add(area) > u64::from(self.limit(Limit::MaxMcode)?) << 10)
    }
}

/// `jit_State` is at `state`, and has compiled one trace. It has been given `settings`, such as
/// `maxtrace=70001 maxside=70002`, whose values nothing else in it has.
pub fn learn(memory: &impl Memory, state: u64, settings: &[u8]) -> Option<Parameters> {
    let value = |limit: Limit| {
        let mut pairs = str::from_utf8(settings).ok()?.split(' ').filter_map(|s| s.split_once('='));
        pairs.find(|&(name, _)| name == limit.name())?.1.parse::<u32>().ok()
    };
    let find = |limit, within: std::ops::Range<u64>| {
        let value = value(limit)?;
        within.step_by(4).find(|at| memory.u32(state + at) == Some(value))
    };
    let first = find(Limit::MaxTrace, 0..STATE_BYTES)?;
    let mut limits = [0; Limit::ALL.len()];
    for limit in Limit::ALL {
        limits[limit as usize] = find(limit, first..first + PARAMETER_BYTES)?;
    }
    // Only the first group of stubs is made so far.
    let exit_stubs = (limits[Limit::MaxMcode as usize] + 4).next_multiple_of(8);
    let has_stubs =
        memory.u64(state + exit_stubs)? != 0 && memory.u64(state + exit_stubs + 8)? == 0;
    // The size of the one area, and then that of all.
    let area = Some(u64::from(value(Limit::SizeMcode)?) << 10);
    let code_bytes = (exit_stubs..exit_stubs + STATE_BYTES)
        .step_by(8)
        .find(|at| [at - 8, *at].iter().all(|at| memory.u64(state + at) == area))?;
    let exit_stubs = SHARED_EXITS.map_or(Some(code_bytes), |_| has_stubs.then_some(exit_stubs))?;
    Some(Parameters { limits, exit_stubs, code_bytes })
}
