//! Lists every object of a frozen VM, with no symbols and no help from the VM. Allocates.
//!
//! Any word may be wrong, since the VM can have been frozen in the middle of a change. So the sizes
//! must add up to the collector's own count before any reference is followed.

mod count;
mod index;
mod keys;
mod own;
mod references;
mod remains;
mod search;
mod shape;
mod sizes;
mod teller;
mod threads;

pub use self::count::Census;
pub use self::search::{Call, Place, calls_on, find_in};
pub use self::shape::Image;
