//! Opens captures for a report, as one profile.

mod checks;
mod files;
mod filters;
mod merged;
mod origin;
mod progress;
mod read;
mod warning;

pub use files::{is_capture, recording_in};
pub use filters::{Filters, check_key};
pub use merged::{Input, InputFile, not_recorded};
pub use origin::{Opened, Origin, tolerate_cut};
pub use read::Inputs;
pub use warning::{
    Code, ENDED_EARLY, UNSAMPLED_REMEDY, Warning, cut_message, dropped_memory_message,
    print_warning, unsampled_message,
};
