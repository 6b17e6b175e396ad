//! LuaJIT's reasons for giving up on a trace, in words.

use self::Bearing::{Cause, Indirect, Routine};

/// How much an abort says about why code stays in the interpreter, most first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bearing {
    /// It will happen again, until the program or a limit changes.
    Cause,
    /// The trace ran into code that is not compiled, for reasons of its own.
    Indirect,
    /// Healthy programs have these, and a later try mostly succeeds.
    Routine,
}

#[derive(Clone, Copy)]
pub struct Reason {
    /// Captures hold this text, and reports find the rest by it.
    pub(super) text: &'static str,
    pub bearing: Bearing,
    /// The standard remedy, if there is one.
    pub hint: Option<&'static str>,
}

impl Reason {
    pub fn find(text: &[u8]) -> Option<Self> {
        let mut all = REASONS.into_iter().flatten().chain((0..=u8::MAX).filter_map(unsupported));
        all.find(|reason| reason.text.as_bytes() == text)
    }
}

const fn reason(bearing: Bearing, text: &'static str) -> Option<Reason> {
    Some(Reason { text, bearing, hint: None })
}

const fn curable(text: &'static str, hint: &'static str) -> Option<Reason> {
    Some(Reason { text, bearing: Cause, hint: Some(hint) })
}

const SPLIT: &str = "split the loop's body into shorter loops";

/// By LuaJIT's numbers, which hold in every 2.1. With `None` it only tries again.
pub(super) const REASONS: [Option<Reason>; 35] = [
    reason(Cause, "an error was raised, or a debug hook ran"),
    reason(Routine, "the trace would be too short"),
    curable(
        "the trace would be too long (maxrecord)",
        "shorten the path, or raise the limit: jit.opt.start('maxrecord=16000')",
    ),
    curable("the inlined calls need too many stack slots", "use fewer locals or nested calls"),
    curable(
        "the trace would have too many exits (maxsnap)",
        "use fewer branches, or raise the limit: jit.opt.start('maxsnap=2000')",
    ),
    reason(Indirect, "the compiler has given up on this code (blacklisted)"),
    None,
    reason(Cause, "an operation cannot be compiled"),
    reason(Routine, "the loop ended while it was being recorded"),
    reason(Indirect, "an inner loop is not compiled yet"),
    curable(
        "a loop's types keep changing, or it would be unrolled too often",
        "keep each variable to one type, or raise the limit: jit.opt.start('loopunroll=60')",
    ),
    reason(Cause, "a builtin got an argument of the wrong type"),
    curable("the JIT is switched off for this function", "look for a jit.off that covers it"),
    curable("recursion would be inlined too deeply", "turn the recursion into a loop"),
    None,
    reason(Cause, "a builtin cannot be compiled with these arguments"),
    reason(Routine, "a return to this kind of caller cannot be compiled"),
    reason(Cause, "a table is stored into with a nil or NaN key"),
    reason(Cause, "a metamethod is missing"),
    reason(Cause, "a chain of __index or __newindex is too long"),
    curable(
        "a table that mixes sparse and dense keys cannot be compiled",
        "fill the array from 1 up, or size it first with table.new",
    ),
    reason(Routine, "an FFI symbol has not been looked up yet"),
    curable(
        "this FFI conversion cannot be compiled",
        "make the object or callback once, outside the hot path, and set fields one by one",
    ),
    curable("an FFI call of this type cannot be compiled", "pass and return structs by pointer"),
    reason(Routine, "a check in the trace would always fail"),
    curable("too many variables change in the loop", SPLIT),
    curable("a variable's type keeps changing in the loop", "keep each variable to one type"),
    curable(
        "there is no memory for machine code (maxmcode)",
        "raise the limit, in KiB: jit.opt.start('maxmcode=40960')",
    ),
    curable(
        "the machine code would be too long",
        "shorten the path, or raise the limit, in KiB: jit.opt.start('sizemcode=256')",
    ),
    None,
    curable("too many values would be spilled from registers", SPLIT),
    reason(Cause, "registers could not be allocated"),
    reason(Cause, "an instruction cannot be assembled"),
    reason(Cause, "the loop's variables are shuffled in too complex a way"),
    reason(Cause, "the registers of a side trace cannot be matched to its parent's"),
];
pub(super) const UNSUPPORTED_BYTECODE: usize = 7;
pub(super) const UNKNOWN: Option<Reason> = reason(Cause, "a reason that ljprof does not know");

pub(super) fn unsupported(op: u8) -> Option<Reason> {
    match op {
        38 => reason(Cause, "concatenation (CAT) cannot be compiled"),
        50 => curable(
            "closing an upvalue (UCLO) cannot be compiled",
            "a closure captures a local of this block: pass the value as an argument instead",
        ),
        51 => curable(
            "creating a closure (FNEW) cannot be compiled",
            "define the function once, outside the hot path, and pass it what it needs",
        ),
        63 => curable(
            "a table constructor that ends in a call or ... (TSETM) cannot be compiled",
            "put the last call in parentheses, or name the values first",
        ),
        70 | 72 => curable(
            "a pairs or next loop (ITERN) cannot be compiled",
            "keep the items in an array, and use ipairs or a numeric for",
        ),
        71 => curable(
            "this use of ... (VARG) cannot be compiled",
            "take named parameters, or copy ... into locals before the loop",
        ),
        _ => None,
    }
}
