//! The executable and the libraries, as they come and go.

mod list;
mod loaded;
mod remembered;
mod rules;
mod table;
mod unwinder;

pub use self::list::{OBJECTS, Objects};
pub use self::loaded::{Loaded, counts, each};
pub use self::table::{Lease, Table};
pub use self::unwinder::Unwinder;
