//! The protocol, from its bytes up.

mod codec;
mod connection;
mod host_io;
