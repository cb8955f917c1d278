//! C++ exceptions, as the Itanium ABI lays them out: a header that ends with the unwinder's, and then the object.

use scry_expr_eval::{CompileOptions, FormatOptions, Program, format_value};
use scry_target_api::LoadAddress;

use super::{Effort, Explanation, plain};
use crate::{Debugger, ThreadNumber};

/// The size of `_Unwind_Exception`.
const UNWIND_HEADER: u64 = 32;
/// The marks of GNU's runtime and of LLVM's. The byte after them is 1 for an exception that stands for another.
const VENDORS: [u64; 2] = [u64::from_be_bytes(*b"\0GNUCC++"), u64::from_be_bytes(*b"\0CLNGC++")];
/// How many words of a runtime's thread-locals are searched for the exception being handled.
const MOST_THREAD_LOCALS: u64 = 4096;
const DEEPEST_HIERARCHY: usize = 32;
/// These keep a pointer to their message right after the one to their vtable.
const PLAIN_WHATS: [&str; 2] = ["std::runtime_error::what", "std::logic_error::what"];

#[derive(Clone, Copy)]
pub(crate) struct Thrown {
    object: LoadAddress,
    pub(crate) type_info: LoadAddress,
}

impl Debugger {
    /// The thread is entering `__cxa_throw`.
    pub(super) fn being_thrown(&mut self, thread: ThreadNumber) -> Option<Thrown> {
        let mut argument = |index| self.target.argument(thread, index).ok().map(LoadAddress);
        Some(Thrown { object: argument(0)?, type_info: argument(1)? })
    }

    /// The thread is entering `__cxa_begin_catch`.
    pub(crate) fn being_caught(&mut self, thread: ThreadNumber) -> Option<Thrown> {
        let header = self.target.argument(thread, 0).ok()?;
        self.thrown_with(LoadAddress(header))
    }

    /// The runtime's variable for this has no symbol, and is known by what it points to.
    pub(super) fn being_handled(&mut self, thread: ThreadNumber) -> Option<Thrown> {
        let runtime =
            self.target.modules.iter().find(|it| it.find_function("__cxa_get_globals").is_some())?.clone();
        let (template, _) = runtime.module.tls_segment()?;
        let (block, word) =
            (self.target.thread_local_block(thread, &runtime).ok()?, self.target.arch().ok()?.pointer_size());
        let count = ((template.end - template.start) / word as u64).min(MOST_THREAD_LOCALS);
        let pointers: Vec<_> = (0..count as i64).filter_map(|index| self.word_at(block, index)).collect();
        let headers = pointers
            .into_iter()
            .filter(|it| it.0 != 0)
            .flat_map(|it| (10..=12).map(move |n| it + (n * word) as u64));
        headers.into_iter().find_map(|header| self.thrown_with(header))
    }

    /// The exception whose header for the unwinder is at `header`, if one is.
    fn thrown_with(&mut self, header: LoadAddress) -> Option<Thrown> {
        let class = self.target.read_integer(header, 8).ok()?;
        let vendor = VENDORS.iter().position(|&vendor| vendor == class >> 8)?;
        let word = self.target.arch().ok()?.pointer_size() as u64;
        let type_field = |header: LoadAddress| header - (9 * word + 8).next_multiple_of(16);
        let object = match class & 0xff {
            0 => header + UNWIND_HEADER,
            // GNU's has the first exception's object in the place of the type, and LLVM's just before it.
            _ => self.word_at(type_field(header), -(vendor as i64))?,
        };
        Some(Thrown { object, type_info: self.word_at(type_field(object - UNWIND_HEADER), 0)? })
    }

    pub(super) fn describe_exception(
        &mut self,
        thread: ThreadNumber,
        thrown: Thrown,
        verb: &str,
        effort: Effort,
    ) -> Option<Explanation> {
        let name = plain(&self.type_info_name(thrown.type_info.0).ok()??);
        let place = self.in_user_code(thread);
        let contents = match self.standard_part(thrown, 0) {
            Some(part) => {
                self.what(thread, part, effort).map(|what| format!(": what() is \"{}\"", plain(&what)))
            }
            None => None,
        };
        let contents = contents.or_else(|| Some(format!(": {}", self.contents_of(thread, thrown, &name)?)));
        let summary = format!("An exception of type {name} {verb}{place}{}.", contents.unwrap_or_default());
        Some(Explanation::new(&name, summary))
    }

    fn contents_of(&mut self, thread: ThreadNumber, thrown: Thrown, type_name: &str) -> Option<String> {
        let frame = self.first_user_frame(thread).ok()?;
        let mut scope = self.scope(frame).ok()?;
        let text = format!("*({type_name} *){}", thrown.object);
        let program =
            Program::compile(&mut scope, &text, CompileOptions { pure: true, statements: false }).ok()?;
        let value = program.run(&mut scope).ok().filter(|value| !value.ty().stripped().is_declaration())?;
        let options = FormatOptions { elements: Some(80), ..FormatOptions::default() };
        format_value(&mut scope, &value, &options).ok().filter(|text| !text.ends_with("<No data fields>}"))
    }

    /// The address of an object's `std::exception`, found through the bases that its `type_info` lists.
    fn standard_part(&mut self, Thrown { object, type_info }: Thrown, depth: usize) -> Option<LoadAddress> {
        if self.type_info_name(type_info.0).ok()?? == "std::exception" {
            return Some(object);
        }
        // A `type_info` is an object too, and its own type tells how it lists the bases.
        let vtable = self.word_at(type_info, 0).filter(|_| depth < DEEPEST_HIERARCHY)?;
        let own_type = self.word_at(vtable, -1)?;
        let kind = self.type_info_name(own_type.0).ok()??;
        if kind.ends_with("__si_class_type_info") {
            let base = self.word_at(type_info, 2)?;
            return self.standard_part(Thrown { object, type_info: base }, depth + 1);
        }
        let word = self.target.arch().ok().filter(|_| kind.ends_with("__vmi_class_type_info"))?.pointer_size()
            as u64;
        let count = self.target.read_integer(type_info + 2 * word + 4, 4).ok()?.min(DEEPEST_HIERARCHY as u64);
        let signed = |value: LoadAddress| (value.0 << (64 - 8 * word)) as i64 >> (64 - 8 * word);
        (0..count).find_map(|index| {
            let entry = type_info + 2 * word + 8 + 2 * word * index;
            let (base, flags) = (self.word_at(entry, 0)?, signed(self.word_at(entry, 1)?));
            let mut offset = flags >> 8;
            // For a virtual base, that is where the vtable has the offset.
            if flags & 1 != 0 {
                let vtable = self.word_at(object, 0)?;
                offset = signed(self.word_at(vtable + offset as u64, 0)?);
            }
            self.standard_part(Thrown { object: object + offset as u64, type_info: base }, depth + 1)
        })
    }

    /// The message of the `std::exception` at `part`. `what` follows the two destructors in its vtable.
    fn what(&mut self, thread: ThreadNumber, part: LoadAddress, effort: Effort) -> Option<String> {
        let vtable = self.word_at(part, 0)?;
        let function = self.word_at(vtable, 2)?;
        let name = self.target.symbol_offset(function).map(|symbol| symbol.name).unwrap_or_default();
        let text = if PLAIN_WHATS.iter().any(|plain| name.starts_with(plain)) {
            self.word_at(part, 1)?
        } else if effort == Effort::Study && self.target.is_live() {
            LoadAddress(self.call_keeping_errno(thread, function, &[part.0]).ok()?)
        } else {
            return None;
        };
        self.message_at(text)
    }
}
