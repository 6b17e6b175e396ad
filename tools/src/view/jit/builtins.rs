//! What compiling does for a call of each builtin, in every LuaJIT 2.1.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Prospect {
    /// It ends a trace, whatever its arguments.
    Never,
    /// It does work in proportion to its data, in a trace as well.
    OwnWork,
    /// A trace takes it in, and spares most of its cost.
    Compiles,
}

const OWN_WORK: &str = "string.find string.format string.rep string.reverse string.lower \
    string.upper table.concat tostring io.write io.flush file:write file:flush ffi.copy ffi.fill \
    ffi.string buffer:encode buffer:decode string.buffer.encode string.buffer.decode";
const NEVER: &str = "string.match string.gmatch string.gsub string.dump table.sort table.maxn \
    table.pack math.frexp math.fmod math.randomseed error print load loadstring loadfile dofile \
    collectgarbage gcinfo newproxy setfenv ffi.cdef ffi.load ffi.metatype ffi.__tostring";
const NEVER_IN: [&str; 6] = ["coroutine.", "debug.", "file:", "io.", "jit.", "os."];

pub fn prospect(name: &str) -> Prospect {
    let name = name.trim_end_matches(" iterator");
    let is_in = |list: &str| list.split(' ').any(|listed| listed == name);
    if is_in(OWN_WORK) {
        Prospect::OwnWork
    } else if name == "debug.getmetatable" {
        Prospect::Compiles
    } else if is_in(NEVER) || NEVER_IN.iter().any(|library| name.starts_with(library)) {
        Prospect::Never
    } else {
        Prospect::Compiles
    }
}
