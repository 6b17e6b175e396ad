//! Opens captures for a report, as one profile.

mod checks;
mod files;
mod filters;
mod listing;
mod merged;
mod origin;
mod progress;
mod read;
mod scope;
mod warning;

pub use files::{is_capture, is_named_as_capture, recording_in};
pub use filters::{Filters, check_key};
pub use listing::{Listing, identity};
pub use merged::{Input, InputFile, not_recorded};
pub use origin::{BoxedSource, Opened, Origin, tolerate_cut};
pub use read::Inputs;
pub use scope::Scope;
pub use warning::{
    Code, ENDED_EARLY, UNSAMPLED_REMEDY, Warning, cut_message, dropped_memory_message,
    print_warning, unsampled_message,
};
