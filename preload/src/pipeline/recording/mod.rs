//! One recording: a subscriber that chooses its events, and an output that takes them to a sink.

mod file;
mod governor;
mod output;
mod subscriber;
mod terms;

pub use self::file::describe_process;
pub use self::governor::Spent;
pub use self::output::{Counts, Output};
pub use self::subscriber::{NativeCall, Subscriber};
pub use self::terms::Terms;

pub struct Recording {
    pub number: u64,
    pub subscriber: Box<dyn Subscriber>,
    pub output: Output,
}

impl Recording {
    pub fn terms(&self) -> &Terms {
        &self.output.terms
    }
}
