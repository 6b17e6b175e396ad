//! How frames are shown.

use clap::Args;

use super::values::choices;
use crate::view::{By, Frames, ViewOptions};

#[derive(Args)]
pub struct ViewArgs {
    /// Which line a frame shows
    #[arg(long, value_enum, default_value_t = By::Function)]
    by: By,
    /// Which native frames are shown
    #[arg(long, value_enum, default_value_t = Frames::Mixed)]
    frames: Frames,
}

impl From<ViewArgs> for ViewOptions {
    fn from(args: ViewArgs) -> Self {
        Self { by: args.by, frames: args.frames }
    }
}

choices!(By {
    Function => "function": "The line that defines the function",
    Line => "line": "The line that was running; in native code too, if it has DWARF",
});

choices!(Frames {
    Lua => "lua": "Only the C functions that Lua calls",
    Mixed => "mixed": "All but the machinery of LuaJIT and ljprof",
    All => "all": "Every one",
});
