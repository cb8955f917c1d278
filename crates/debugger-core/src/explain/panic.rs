//! Rust's panics. The standard library comes with no types, so a payload is known by its size and its shape.

use scry_target_api::LoadAddress;

use super::{Explanation, RUNTIME_FRAMES, plain};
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

    /// A panic that aborts has its payload at the bottom of the frame that made it, after at most a word of padding.
    pub(super) fn aborted_panic_message(&mut self, thread: ThreadNumber) -> Option<String> {
        let mut frames =
            (0..RUNTIME_FRAMES).map_while(|level| self.target.frame(thread, level).ok().flatten());
        let is_maker = |name: &str| name.contains("panic_handler::{") && !name.contains('<');
        let sp = frames.find(|frame| frame.name().is_some_and(|name| is_maker(name)))?.machine.sp;
        let words = self.words_at(sp, 4)?;
        self.text_in(&words).or_else(|| self.text_in(&words[1..3])).or_else(|| self.text_in(&words[..2]))
    }

    fn words_at(&mut self, address: LoadAddress, count: u64) -> Option<Vec<u64>> {
        (0..count as i64).map(|index| Some(self.word_at(address, index)?.0)).collect()
    }

    fn panic_message(&mut self, thread: ThreadNumber) -> Option<String> {
        // `panic_any` takes any type, and a `Vec` has the shape of a `String`.
        let calls = self.library_calls(thread);
        let mut given = calls.iter().filter_map(|name| name.strip_prefix("std::panicking::begin_panic<"));
        if given.any(|ty| !matches!(ty, "&str>" | "alloc::string::String>")) {
            return None;
        }
        let mut argument = |index| self.target.argument(thread, index).ok().map(LoadAddress);
        let (payload, vtable) = (argument(0)?, argument(1)?);
        // A vtable has the destructor and then the size.
        let size = self.word_at(vtable, 1).filter(|_| self.target.modules.at(vtable).is_some())?.0;
        let words = self.words_at(payload, (size / self.target.arch().ok()?.pointer_size() as u64).min(5))?;
        self.text_in(&words)
    }

    fn text_in(&mut self, words: &[u64]) -> Option<String> {
        let texts = match *words {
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
