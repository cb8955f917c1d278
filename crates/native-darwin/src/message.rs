//! The `mach_exception_raise` request of `<mach/mach_exc.defs>` and its reply, as MIG lays them out.

use scry_target_api::darwin::Exception;

use crate::kernel::{Kernel, Port};

const REQUEST_ID: u32 = 2405;
const REPLY_ID: u32 = REQUEST_ID + 100;
/// The header's bit for a message that carries ports.
const COMPLEX: u32 = 1 << 31;
/// The header's bits that say what kind of right the sender gave us for the reply.
const REMOTE_RIGHT: u32 = 0x1f;
/// `NDR_record`: little-endian integers, ASCII and IEEE floats.
const DATA_FORMAT: [u32; 2] = [0, 1];
const SUCCESS: u32 = 0;
const FAILURE: u32 = 5;

/// An exception. Its thread waits until [`Message::answer`].
#[derive(Debug)]
#[must_use]
pub(crate) struct Message {
    pub(crate) thread: Port,
    pub(crate) task: Port,
    pub(crate) exception: Exception,
    reply_right: u32,
    reply_port: u32,
}

impl Message {
    /// The next exception. Other messages are dropped.
    pub(crate) fn receive(kernel: &dyn Kernel) -> Option<Message> {
        std::iter::from_fn(|| kernel.receive()).find_map(|bytes| Message::parse(&bytes))
    }

    /// A header of six words, a count of two ports with three words each, the data format, the kind of
    /// exception, and a count of codes, which are not aligned.
    fn parse(bytes: &[u8]) -> Option<Message> {
        let word = |index: usize| Some(u32::from_le_bytes(*bytes.get(index * 4..)?.first_chunk()?));
        if word(0)? & COMPLEX == 0 || word(5)? != REQUEST_ID || word(6)? != 2 {
            return None;
        }
        let mut codes = [0; 2];
        for (index, code) in codes.iter_mut().enumerate().take(word(16)? as usize) {
            *code = u64::from(word(17 + 2 * index)?) | u64::from(word(18 + 2 * index)?) << 32;
        }
        Some(Message {
            thread: Port(word(7)?),
            task: Port(word(10)?),
            exception: Exception { kind: word(15)?, codes },
            reply_right: word(0)? & REMOTE_RIGHT,
            reply_port: word(2)?,
        })
    }

    /// Lets the thread go on. An exception that is not `handled` goes to the system, which makes a signal
    /// of it, or if it was a signal already, kills the process.
    pub(crate) fn answer(self, kernel: &dyn Kernel, handled: bool) {
        let [format, byte_order] = DATA_FORMAT;
        let result = if handled { SUCCESS } else { FAILURE };
        let words = [self.reply_right, 36, self.reply_port, 0, 0, REPLY_ID, format, byte_order, result];
        kernel.send(words.map(u32::to_le_bytes).as_flattened());
        kernel.release(self.thread);
        kernel.release(self.task);
    }
}
