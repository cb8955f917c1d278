//! Settings that GDB's users and front ends habitually send, and that mean nothing here.

use super::{Field, Setting, setting};

const fn inert(name: &'static str, subject: &'static str, first: &'static str) -> Setting {
    setting(name, subject, Field::Inert(first))
}

/// For those that nobody reads back.
const fn ignored(name: &'static str, first: &'static str) -> Setting {
    inert(name, "This setting, which has no effect,", first)
}

pub(super) const SETTINGS: &[Setting] = &[
    inert("pagination", "State of pagination", "off"),
    inert("height", "Number of lines in a page", "unlimited"),
    inert("width", "Number of characters in a line", "unlimited"),
    inert("charset", "The host and target character set", "UTF-8"),
    inert("host-charset", "The host character set", "UTF-8"),
    inert("target-charset", "The target character set", "UTF-8"),
    inert("target-wide-charset", "The target wide character set", "UTF-32"),
    ignored("annotate", "0"),
    ignored("arm", "auto"),
    ignored("auto-load", "off"),
    ignored("auto-solib-add", "on"),
    ignored("backtrace past-entry", "off"),
    ignored("breakpoint always-inserted", "on"),
    ignored("breakpoint auto-hw", "on"),
    ignored("complaints", "0"),
    ignored("debug", "off"),
    ignored("disassemble-next-line", "off"),
    ignored("displaced-stepping", "auto"),
    ignored("dprintf-style", "gdb"),
    ignored("editing", "on"),
    ignored("exec-done-display", "off"),
    ignored("follow-exec-mode", "same"),
    ignored("history expansion", "off"),
    ignored("history remove-duplicates", "1"),
    ignored("index-cache", "off"),
    ignored("interactive-mode", "auto"),
    ignored("max-value-size", "unlimited"),
    ignored("mem inaccessible-by-default", "off"),
    ignored("multiple-symbols", "all"),
    ignored("overload-resolution", "on"),
    ignored("print array", "off"),
    ignored("print asm-demangle", "on"),
    ignored("print demangle", "on"),
    ignored("print entry-values", "no"),
    ignored("print sevenbit-strings", "off"),
    ignored("print symbol-filename", "off"),
    ignored("print symbol-loading", "off"),
    ignored("print union", "on"),
    ignored("print vtbl", "off"),
    ignored("python", "off"),
    ignored("remote", "auto"),
    ignored("remotelogfile", "off"),
    ignored("startup-with-shell", "on"),
    ignored("step-mode", "off"),
    ignored("style", "default"),
    ignored("tcp", "auto"),
    ignored("unwind-on-signal", "on"),
    ignored("unwindonsignal", "on"),
    ignored("verbose", "off"),
];
