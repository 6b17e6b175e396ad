//! What a recording knows of a VM's JIT compiler, besides its aborts.

/// The parameters of `jit.opt` that can keep code from being compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Limit {
    MaxTrace,
    MaxRecord,
    MaxIrConst,
    MaxSide,
    MaxSnap,
    TrySide,
    LoopUnroll,
    SizeMcode,
    MaxMcode,
}

impl Limit {
    /// Every limit, such that `ALL[limit as usize] == limit`.
    pub const ALL: [Self; 9] = [
        Self::MaxTrace,
        Self::MaxRecord,
        Self::MaxIrConst,
        Self::MaxSide,
        Self::MaxSnap,
        Self::TrySide,
        Self::LoopUnroll,
        Self::SizeMcode,
        Self::MaxMcode,
    ];

    /// As `jit.opt.start` takes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::MaxTrace => "maxtrace",
            Self::MaxRecord => "maxrecord",
            Self::MaxIrConst => "maxirconst",
            Self::MaxSide => "maxside",
            Self::MaxSnap => "maxsnap",
            Self::TrySide => "tryside",
            Self::LoopUnroll => "loopunroll",
            Self::SizeMcode => "sizemcode",
            Self::MaxMcode => "maxmcode",
        }
    }
}

/// Indexed by [`Limit`].
pub type Limits = [u32; Limit::ALL.len()];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub is_on: bool,
    pub limits: Limits,
}

/// Why all of a VM's traces were thrown away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flush {
    MaxTrace,
    MaxMcode,
    /// The system gave no memory for machine code.
    NoMemory,
    /// By `jit.flush`, or by what implies it, such as a new metatable for all strings.
    Requested,
}

impl Flush {
    /// Every cause, such that `ALL[flush as usize] == flush`.
    pub const ALL: [Self; 4] = [Self::MaxTrace, Self::MaxMcode, Self::NoMemory, Self::Requested];
}

/// What a compiler has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// With those that are stitched on after a call.
    pub root_traces: u64,
    pub side_traces: u64,
    /// Indexed by [`Flush`].
    pub flushes: [u64; Flush::ALL.len()],
}

impl Counts {
    /// Each count of one, with the same of the other.
    pub fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            root_traces: with(self.root_traces, other.root_traces),
            side_traces: with(self.side_traces, other.side_traces),
            flushes: std::array::from_fn(|at| with(self.flushes[at], other.flushes[at])),
        }
    }
}

/// A place where the compiler has left code to the interpreter, with no abort to show for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Barrier {
    /// An exit gets no side trace, since its root has `maxside` of them.
    MaxSide,
    /// An exit gets no side trace, since `tryside` tries have failed.
    TrySide,
    /// A loop or a function is tried no more.
    Blacklisted,
    /// A function has got hot, and `jit.off` covers it.
    SwitchedOff,
    /// A trace ends at a builtin that it cannot take in.
    Builtin,
}

impl Barrier {
    /// Every kind, such that `ALL[barrier as usize] == barrier`.
    pub const ALL: [Self; 5] =
        [Self::MaxSide, Self::TrySide, Self::Blacklisted, Self::SwitchedOff, Self::Builtin];
}

/// Whether the lines that a trace was running are known, or why not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Lines {
    Known,
    /// Nobody watched it being compiled, or the sample is on the way into it or out of it.
    Unknown,
    /// It is past a limit on the notes on one trace, or on the work of aligning it.
    TooLarge,
    /// New traces got samples faster than they may be aligned.
    OverBudget,
}

impl Lines {
    /// Every case, such that `ALL[lines as usize] == lines`.
    pub const ALL: [Self; 4] = [Self::Known, Self::Unknown, Self::TooLarge, Self::OverBudget];

    /// What a report says of it.
    pub fn text(self) -> &'static str {
        match self {
            Self::Known => "lines known",
            Self::Unknown => "lines unknown",
            Self::TooLarge => "lines unknown: too large",
            Self::OverBudget => "lines unknown: too many new traces",
        }
    }
}
