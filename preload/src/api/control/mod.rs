//! Takes requests from the `ljprof` command.

mod access;
mod answer;
mod server;
mod socket;
mod stream;

pub use self::server::Server;
pub use self::socket::SharedListener;
