//! Rust's panics. The standard library comes with no types, so a payload is known by its size and its shape.

use scry_target_api::LoadAddress;

use super::{Explanation, plain};
use crate::{Debugger, ThreadNumber};

const LONGEST_MESSAGE: u64 = 1 << 16;

impl Debugger {
    /// If the thread is entering `rust_panic`, which is called once the message is made and before unwinding.
    pub(super) fn explain_panic(&mut self, thread: ThreadNumber) -> Option<Explanation> {
        let frame = self.target.frame(thread, 0).ok()??;
        frame.code.levels[0].name.as_ref().filter(|name| name.rsplit("::").next() == Some("rust_panic"))?;
        let message =
            self.panic_message(thread).map_or(".".to_owned(), |message| format!(": {}", plain(&message)));
        Some(Explanation::new("panic", format!("Panicked{}{message}", self.in_user_code(thread))))
    }

    fn panic_message(&mut self, thread: ThreadNumber) -> Option<String> {
        let mut argument = |index| self.target.argument(thread, index).ok().map(LoadAddress);
        let (payload, vtable) = (argument(0)?, argument(1)?);
        // A vtable has the destructor and then the size.
        let size = self.word_at(vtable, 1).filter(|_| self.target.modules.at(vtable).is_some())?.0;
        let count = (size / self.target.arch().ok()?.pointer_size() as u64).min(5) as i64;
        let words: Vec<_> =
            (0..count).map(|index| Some(self.word_at(payload, index)?.0)).collect::<Option<_>>()?;
        let texts = match words[..] {
            // A `&str`.
            [pointer, length] => vec![(pointer, length)],
            // A `String`, alone or beside the arguments that it was formatted from.
            [_, _, _] | [_, _, _, _] => {
                words.windows(3).filter(|it| it[2] <= it[0]).map(|it| (it[1], it[2])).collect()
            }
            _ => Vec::new(),
        };
        texts.into_iter().find_map(|(pointer, length)| {
            let mut bytes =
                vec![0; usize::try_from(length).ok().filter(|_| (1..=LONGEST_MESSAGE).contains(&length))?];
            self.target.read_exact(LoadAddress(pointer), &mut bytes).ok()?;
            String::from_utf8(bytes).ok()
        })
    }
}
