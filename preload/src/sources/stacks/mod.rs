//! What every source needs to walk a stack and send it.

mod describe;
mod inlined;
mod label_state;
mod labels;
mod numbered;
mod searches;
mod sender;
mod view;
mod waiting;

pub use self::numbered::NumberedStacks;
pub use self::sender::{SHALLOW_DEPTH, StackSender};
pub use self::view::{Scratch, View, Workspace};
