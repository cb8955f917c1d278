//! Settings for how values, frames and code are shown.

use scry_debugger_core::FileNames;
use scry_debugger_core::{Flavor, Language};

use super::{Field, FrameArguments, Setting, choice, parse_limit, parse_switch, setting};

pub(super) const SETTINGS: &[Setting] = &[
    setting(
        "print elements",
        "Limit on string chars or array elements to print",
        Field::Limit(|app| &mut app.settings.print.elements),
    ),
    setting(
        "print repeats",
        "Threshold for repeated print elements",
        Field::Limit(|app| &mut app.settings.print.repeats),
    ),
    setting(
        "print max-depth",
        "Maximum recursion depth",
        Field::Custom(
            |app| app.settings.print.max_depth.map_or("unlimited".to_owned(), |depth| depth.to_string()),
            |app, text| parse_limit(app, text).map(|depth| app.settings.print.max_depth = depth),
        ),
    ),
    setting(
        "print pretty",
        "Pretty formatting of structures",
        Field::Switch(|app| &mut app.settings.print.pretty),
    ),
    setting(
        "print raw-values",
        "Printing of library types as they are laid out",
        Field::Switch(|app| &mut app.settings.print.raw),
    ),
    setting(
        "print object",
        "Printing of an object's derived type based on vtable info",
        Field::Switch(|app| &mut app.settings.print.object),
    ),
    setting(
        "print symbol",
        "Printing of symbols when printing pointers",
        Field::Switch(|app| &mut app.settings.print.symbols),
    ),
    setting("print address", "Printing of addresses", Field::Switch(|app| &mut app.settings.print.addresses)),
    setting(
        "print null-stop",
        "Printing of char arrays to stop at first null char",
        Field::Switch(|app| &mut app.settings.print.null_stop),
    ),
    setting(
        "print array-indexes",
        "Printing of array indexes",
        Field::Switch(|app| &mut app.settings.print.array_indexes),
    ),
    setting(
        "print static-members",
        "Printing of C++ static members",
        Field::Switch(|app| &mut app.settings.print.static_members),
    ),
    setting(
        "print finish",
        "Printing of return value after `finish'",
        Field::Switch(|app| &mut app.settings.print_finish),
    ),
    setting(
        "print thread-events",
        "Printing of thread events",
        Field::Switch(|app| &mut app.settings.thread_events),
    ),
    setting(
        "print inferior-events",
        "Printing of inferior events",
        Field::Switch(|app| &mut app.settings.inferior_events),
    ),
    setting(
        "print frame-arguments",
        "Printing of frame arguments",
        choice!(|app| app.settings.frame_arguments,
            "scalars" => FrameArguments::Scalars, "all" => FrameArguments::All,
            "none" => FrameArguments::None, "presence" => FrameArguments::Presence),
    ),
    setting("output-radix", "Default output radix for printing of values", OUTPUT_RADIX),
    setting("radix", "The radix of output, though not of input,", OUTPUT_RADIX),
    setting(
        "filename-display",
        "The form in which source files are named",
        choice!(|app| app.debugger.settings.file_names,
            "relative" => FileNames::Relative, "basename" => FileNames::Base,
            "absolute" => FileNames::Absolute),
    ),
    setting(
        "backtrace limit",
        "An upper bound on the number of backtrace levels",
        Field::Limit(|app| &mut app.debugger.settings.backtrace_limit),
    ),
    setting(
        "backtrace fold",
        "Folding of library frames, recursion and long names on a terminal",
        Field::Switch(|app| &mut app.settings.fold_frames),
    ),
    setting(
        "backtrace past-main",
        "Whether backtraces should continue past \"main\"",
        Field::Switch(|app| &mut app.debugger.settings.backtrace_past_main),
    ),
    setting(
        "backtrace scan",
        "Whether backtraces search the stack to guess their way past a module whose file is missing",
        Field::Custom(
            |app| if app.debugger.scans_stacks() { "on" } else { "off" }.into(),
            |app, text| parse_switch(text).map(|scans| app.debugger.set_scans_stacks(scans)),
        ),
    ),
    setting(
        "disassembly-flavor",
        "The disassembly flavor",
        choice!(|app| app.debugger.settings.disassembly_flavor,
            "att" => Flavor::Att, "intel" => Flavor::Intel),
    ),
    setting(
        "language",
        "The language of expressions",
        Field::Choice(
            &["auto", "c", "c++", "rust", "asm"],
            |app| {
                LANGUAGES.iter().position(|&language| language == app.debugger.chosen_language()).unwrap_or(0)
            },
            |app, index| {
                app.debugger.choose_language(LANGUAGES[index]);
                Ok(())
            },
        ),
    ),
];

const LANGUAGES: [Option<Language>; 5] =
    [None, Some(Language::C), Some(Language::Cpp), Some(Language::Rust), Some(Language::Assembly)];

const OUTPUT_RADIX: Field = Field::Custom(
    |app| match app.settings.print.radix {
        Some('x') => "16".to_owned(),
        Some('o') => "8".to_owned(),
        _ => "10".to_owned(),
    },
    |app, text| {
        app.settings.print.radix = match if text.is_empty() { 10 } else { app.integer(text)? } {
            10 => None,
            16 => Some('x'),
            8 => Some('o'),
            other => bail!("Unsupported output radix ``decimal {other}''; output radix unchanged."),
        };
        Ok(())
    },
);

/// A language as `set language` spells it.
pub(crate) fn language_name(language: Language) -> &'static str {
    match language {
        Language::C => "c",
        Language::Cpp => "c++",
        Language::Rust => "rust",
        Language::Assembly => "asm",
        Language::Other => "unknown",
    }
}
