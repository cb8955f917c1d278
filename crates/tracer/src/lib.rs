//! A backend in a process of its own, so that an attached program outlives the debugger.
//!
//! When a tracer dies, the kernel lets its threads go at once, with every trap still in their code. No
//! bystander can be quick enough to mend that, so the tracer itself must survive. [`serve`] runs the native
//! backend in a small process that does nothing else, and [`Tracer`] forwards each call to it over a socket.
//! When the socket closes, for whatever reason, the backend is dropped, which releases the program.
//!
//! Both ends are the same executable, so the messages have no version.

mod client;
mod service;
mod wire;

pub use client::Tracer;
pub use service::serve;
