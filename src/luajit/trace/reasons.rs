//! LuaJIT's reasons for giving up on a trace, in words.

use self::Bearing::{Cause, Indirect, Routine};
use crate::jit::{Flush, Limit};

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
    /// The change to the program that cures it, if there is one.
    pub hint: Option<&'static str>,
    /// The limit that was met.
    pub limit: Option<Limit>,
    /// The flush that follows it.
    pub flush: Option<Flush>,
}

impl Reason {
    pub fn find(text: &[u8]) -> Option<Self> {
        let all = REASONS.into_iter().chain(CLOSER).chain((0..=u8::MAX).map(unsupported));
        all.flatten().find(|reason| reason.text.as_bytes() == text)
    }
}

const fn plain(bearing: Bearing, text: &'static str) -> Reason {
    Reason { text, bearing, hint: None, limit: None, flush: None }
}

const fn reason(bearing: Bearing, text: &'static str) -> Option<Reason> {
    Some(plain(bearing, text))
}

const fn curable(text: &'static str, hint: &'static str) -> Option<Reason> {
    Some(Reason { hint: Some(hint), ..plain(Cause, text) })
}

const fn limited(limit: Limit, text: &'static str, hint: &'static str) -> Option<Reason> {
    Some(Reason { hint: Some(hint), limit: Some(limit), ..plain(Cause, text) })
}

/// The trace that happens to meet it is no more to blame than the others.
const fn flushing(flush: Flush, text: &'static str) -> Option<Reason> {
    Some(Reason { flush: Some(flush), ..plain(Routine, text) })
}

const SPLIT: &str = "split the loop's body into shorter loops";

/// LuaJIT's numbers that stand for more than one reason.
pub(super) mod number {
    pub const TOO_LONG: usize = 2;
    pub const TOO_MANY_EXITS: usize = 4;
    pub const BLACKLISTED: usize = 5;
    pub const UNSUPPORTED_BYTECODE: usize = 7;
    pub const UNROLLING: usize = 10;
    pub const NO_CODE_MEMORY: usize = 27;
}

pub(super) const TOO_MANY_INSTRUCTIONS: Option<Reason> =
    limited(Limit::MaxRecord, "the trace would have too many instructions (maxrecord)", SPLIT);
pub(super) const TOO_MANY_CONSTANTS: Option<Reason> =
    limited(Limit::MaxIrConst, "the trace would have too many constants (maxirconst)", SPLIT);
pub(super) const LONG_FORMAT: Option<Reason> =
    curable("a format of over 100 parts cannot be compiled", "format the text in pieces");
pub(super) const PAST_MOST_EXITS: Option<Reason> =
    curable("the trace would have over 511 exits, which no setting allows", SPLIT);
pub(super) const CALLS_BACK: Option<Reason> =
    reason(Cause, "a C function that calls back into Lua cannot be compiled (blacklisted)");
pub(super) const TAIL_CALLS: Option<Reason> = limited(
    Limit::LoopUnroll,
    "the trace would make too many tail calls (loopunroll)",
    "put the call in parentheses, so that it is no tail call",
);
pub(super) const CODE_IS_FULL: Option<Reason> =
    flushing(Flush::MaxMcode, "the room for machine code was used up (maxmcode)");
pub(super) const CODE_REFUSED: Option<Reason> =
    flushing(Flush::NoMemory, "the system gave no memory for machine code");
const CLOSER: [Option<Reason>; 8] = [
    TOO_MANY_INSTRUCTIONS,
    TOO_MANY_CONSTANTS,
    LONG_FORMAT,
    PAST_MOST_EXITS,
    CALLS_BACK,
    TAIL_CALLS,
    CODE_IS_FULL,
    CODE_REFUSED,
];

/// By LuaJIT's numbers, which hold in every 2.1. With `None` it only tries again.
pub(super) const REASONS: [Option<Reason>; 35] = [
    reason(Cause, "an error was raised, or a debug hook ran"),
    reason(Routine, "the trace would be too short"),
    curable("the trace would be too long", SPLIT),
    curable("the inlined calls need too many stack slots", "use fewer locals or nested calls"),
    limited(Limit::MaxSnap, "the trace would have too many exits (maxsnap)", SPLIT),
    reason(Indirect, "the compiler has given up on this code (blacklisted)"),
    None,
    reason(Cause, "an operation cannot be compiled"),
    reason(Routine, "the loop ended while it was being recorded"),
    reason(Indirect, "an inner loop is not compiled yet"),
    reason(Indirect, "an inner loop is not compiled yet, and would be unrolled too often"),
    reason(Cause, "a builtin got an argument of the wrong type"),
    curable("the JIT is switched off for this function", "look for a jit.off that covers it"),
    reason(Routine, "recursion would be inlined too deeply"),
    None,
    reason(Cause, "a builtin cannot be compiled with these arguments"),
    reason(Routine, "a return to this kind of caller cannot be compiled"),
    reason(Cause, "a table is stored into with a nil or NaN key"),
    reason(Cause, "a metamethod is missing"),
    reason(Cause, "a chain of __index or __newindex is too long"),
    curable(
        "a table that mixes sparse and dense keys cannot be compiled",
        "keep negative, fractional and huge keys in a table that holds no array",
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
    reason(Cause, "there is no memory for machine code (maxmcode)"),
    limited(Limit::SizeMcode, "the machine code would be too long", SPLIT),
    None,
    curable("too many values would be spilled from registers", SPLIT),
    reason(Cause, "registers could not be allocated"),
    reason(Cause, "an instruction cannot be assembled"),
    reason(Cause, "the loop's variables are shuffled in too complex a way"),
    reason(Cause, "the registers of a side trace cannot be matched to its parent's"),
];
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
