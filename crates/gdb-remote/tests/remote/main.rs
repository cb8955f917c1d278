//! The protocol, from its bytes up.

mod codec;
mod connection;
mod downloads;
mod host_io;
mod minimal_stub;
mod platform;
