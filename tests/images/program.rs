//! A made-up program, and what it can do next.

use proptest::prelude::*;

pub const LUA_FUNCTIONS: u64 = 3;
pub const C_FUNCTIONS: u64 = 2;
pub const COROUTINES: usize = 4;
/// The lines of a Lua function that come before this one make plain calls.
pub const METAMETHOD_LINE: u64 = 4;
/// From here on they allocate, and the collector calls a finalizer from C.
pub const FINALIZER_LINE: u64 = 5;
pub const LINES: u64 = 6;

pub const PCALL: Function = Function::Builtin(21);
pub const RESUME: Function = Function::Builtin(35);
/// It calls Lua from C.
pub const SORT: Function = Function::Builtin(99);
/// It calls Lua through an FFI callback.
pub const FFI_CALL: Function = Function::Builtin(165);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    Lua(u64),
    Builtin(u8),
    C(u64),
}

/// How a call is linked to its caller follows from the caller, and from a change of coroutine.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub function: Function,
    pub line: u64,
    /// How many, if the function is Lua's and takes `...`.
    pub varargs: Option<u64>,
    pub coroutine: usize,
}

pub fn call(function: Function) -> Call {
    Call { function, line: 1, varargs: None, coroutine: 0 }
}

pub fn lua(function: u64, line: u64) -> Call {
    Call { line, ..call(Function::Lua(function)) }
}

#[derive(Clone, Debug, Default)]
pub struct Program {
    /// Root first.
    pub calls: Vec<Call>,
    /// Whether the innermost function runs as a trace, if it is Lua's.
    pub is_compiled: bool,
    /// Which of a few places each coroutine's stack is in.
    pub stacks: [u64; COROUTINES],
    /// Likewise for the C stack.
    pub fiber: u64,
    /// Which native function has called the VM.
    pub host: u64,
    suspended: [Vec<Call>; COROUTINES],
}

#[derive(Clone, Debug)]
pub enum Action {
    Call(Call),
    TailCall(Call),
    Return(usize),
    /// The frame at this depth is now on this line, and has made the same calls from there.
    Line(usize, u64),
    /// The frame at this depth now runs another function, which has made the same calls.
    Replace(usize, Call),
    Resume(usize),
    Yield,
    MoveStack(usize, u64),
    Compile(bool),
    Fiber(u64),
    Host(u64),
}

impl Program {
    pub fn of(calls: &[Call]) -> Self {
        Self { calls: calls.to_vec(), ..Self::default() }
    }

    pub fn after(actions: &[Action]) -> Self {
        let mut program = Self::of(&[lua(0, 1)]);
        actions.iter().for_each(|action| program.act(action));
        program
    }

    /// An action that is not possible now does nothing.
    pub fn act(&mut self, action: &Action) {
        let (depth, leaf) = (self.calls.len(), self.calls[self.calls.len() - 1]);
        match *action {
            Action::Call(call) => {
                // It calls nothing in its own coroutine, so it has returned.
                self.calls.pop_if(|leaf| leaf.function == RESUME);
                self.calls.push(Call { coroutine: leaf.coroutine, ..call });
            }
            Action::TailCall(call) => self.act(&Action::Replace(depth - 1, call)),
            Action::Return(count) => self.calls.truncate(depth.saturating_sub(count).max(1)),
            Action::Line(at, line) => self.calls[at % depth].line = line,
            Action::Replace(at, call) => {
                let at = at % depth;
                let coroutine = self.calls[at].coroutine;
                if self.calls.get(at + 1).is_none_or(|next| next.coroutine == coroutine) {
                    self.calls[at] = Call { coroutine, ..call };
                }
            }
            Action::Resume(coroutine) if self.calls.iter().all(|c| c.coroutine != coroutine) => {
                if !matches!(leaf.function, Function::C(_)) {
                    self.act(&Action::Call(call(RESUME)));
                }
                let calls = std::mem::take(&mut self.suspended[coroutine]);
                let fresh = calls.is_empty().then_some(Call { coroutine, ..lua(1, 1) });
                self.calls.extend(calls.into_iter().chain(fresh));
            }
            Action::Yield if leaf.coroutine != 0 => {
                let first = self.calls.iter().position(|c| c.coroutine == leaf.coroutine).unwrap();
                self.suspended[leaf.coroutine] = self.calls.split_off(first);
            }
            Action::MoveStack(coroutine, place) => self.stacks[coroutine] = place,
            Action::Compile(is_compiled) => self.is_compiled = is_compiled,
            Action::Fiber(fiber) => self.fiber = fiber,
            Action::Host(host) => self.host = host,
            Action::Resume(_) | Action::Yield => {}
        }
    }
}

fn any_call() -> impl Strategy<Value = Call> {
    let function = prop_oneof![
        5 => (0..LUA_FUNCTIONS).prop_map(Function::Lua),
        2 => prop::sample::select(&[PCALL, SORT, FFI_CALL][..]),
        1 => (0..C_FUNCTIONS).prop_map(Function::C),
    ];
    (function, 1..=LINES, prop::option::weighted(0.25, 0..2_u64))
        .prop_map(|(function, line, varargs)| Call { function, line, varargs, coroutine: 0 })
}

pub fn any_actions(most: usize) -> impl Strategy<Value = Vec<Action>> {
    let action = prop_oneof![
        8 => any_call().prop_map(Action::Call),
        2 => any_call().prop_map(Action::TailCall),
        4 => (1..4_usize).prop_map(Action::Return),
        5 => (0..64_usize, 1..=LINES).prop_map(|(at, line)| Action::Line(at, line)),
        5 => (0..64_usize, any_call()).prop_map(|(at, call)| Action::Replace(at, call)),
        2 => (1..COROUTINES).prop_map(Action::Resume),
        1 => Just(Action::Yield),
        2 => (0..COROUTINES, 0..3_u64).prop_map(|(which, place)| Action::MoveStack(which, place)),
        1 => any::<bool>().prop_map(Action::Compile),
        1 => (0..2_u64).prop_map(Action::Fiber),
        1 => (0..2_u64).prop_map(Action::Host),
    ];
    prop::collection::vec(action.boxed(), 1..most)
}
