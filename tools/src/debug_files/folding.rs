//! Makes one frame of a C function that only Lua has a name for, and of the callees that would say
//! nothing more: those with no name, and the Lua API. They become plumbing, which views can show.

use ljprof_core::event::{Frame, Function, Role, StackId};

/// Follows a source's functions and stacks, in the order of their numbers.
#[derive(Default)]
pub struct Folding {
    functions: Vec<Part>,
    /// Whether each stack ends in such a C function, or in the native code that it has called.
    is_within: Vec<bool>,
}

#[derive(Clone, Copy)]
enum Part {
    NamedByLua,
    Folded,
    OtherNative,
    NotNative,
}

impl Folding {
    pub fn define(&mut self, function: &Function) {
        self.functions.push(match function {
            Function::Native { lua_name, .. } if !lua_name.is_empty() => Part::NamedByLua,
            Function::Native { name, .. } if name.is_empty() || is_lua_api(name) => Part::Folded,
            Function::Native { .. } => Part::OtherNative,
            _ => Part::NotNative,
        });
    }

    /// Takes the next stack.
    pub fn fold(&mut self, parent: StackId, frame: &mut Frame) {
        let is_callee = frame.role != Role::CFunction
            && parent.0.checked_sub(1).is_some_and(|index| self.is_within[index as usize]);
        self.is_within.push(match self.functions[frame.function.0 as usize] {
            Part::NamedByLua => true,
            Part::Folded if is_callee => {
                frame.role = Role::Plumbing;
                true
            }
            Part::Folded | Part::OtherNative => is_callee,
            Part::NotNative => false,
        });
    }
}

pub fn is_lua_api(symbol: &[u8]) -> bool {
    symbol.starts_with(b"lua_") || symbol.starts_with(b"luaL_")
}
