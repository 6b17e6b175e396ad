//! Takes requests from the `ljprof` command.

mod access;
mod answer;
mod server;
mod socket;

pub use self::server::launch;
pub use self::socket::SharedListener;
