//! Making a backtrace short enough for a person to read.

use std::borrow::Cow;
use std::ops::Range;

use scry_debugger_core::LoadAddress;

/// Fewer frames than this are not worth a line that stands for them.
const SHORTEST_FOLD: usize = 3;
/// The most frames in one turn of a recursion that is looked for.
const LONGEST_CYCLE: usize = 32;
/// Longer template arguments are left out.
const LONGEST_ARGUMENTS: usize = 24;

/// What folding needs to know of a frame.
#[derive(Clone, Copy)]
pub(crate) struct Outline {
    pub(crate) pc: LoadAddress,
    pub(crate) is_library: bool,
    /// It is shown whatever it is.
    pub(crate) is_kept: bool,
}

/// Frames that one line stands for.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Fold {
    pub(crate) frames: Range<usize>,
    /// How many frames each turn has, if they are a recursion.
    pub(crate) cycle: Option<usize>,
}

/// The folds, in order. A recursion keeps its first and last turns, and a library the frame that was called.
pub(crate) fn folds(frames: &[Outline]) -> Vec<Fold> {
    let has_user_code = frames.iter().any(|frame| !frame.is_library);
    let (mut folds, mut at) = (Vec::new(), 0);
    while at < frames.len() {
        let foldable = |frame: &&Outline| has_user_code && frame.is_library && !frame.is_kept;
        let library = frames[at..].iter().take_while(foldable).count();
        let is_called = at + library < frames.len() && !frames[at + library].is_library;
        let hidden = library.saturating_sub(is_called.into());
        if let Some((cycle, turns)) =
            recursion(&frames[at..]).filter(|(cycle, turns)| cycle * turns > library)
        {
            // Each of the turns that are shown may have folds of its own.
            let first_turn = self::folds(&frames[at..at + cycle]).into_iter();
            folds.extend(
                first_turn.map(|fold| Fold { frames: at + fold.frames.start..at + fold.frames.end, ..fold }),
            );
            folds.push(Fold { frames: at + cycle..at + cycle * (turns - 1), cycle: Some(cycle) });
            at += cycle * (turns - 1);
        } else if hidden >= SHORTEST_FOLD {
            folds.push(Fold { frames: at..at + hidden, cycle: None });
            at += hidden;
        } else {
            at += 1;
        }
    }
    folds
}

/// The length of the cycle that `frames` begin with, and how many turns it has, if they are many.
fn recursion(frames: &[Outline]) -> Option<(usize, usize)> {
    (1..=LONGEST_CYCLE.min(frames.len())).find_map(|cycle| {
        let pairs = frames.iter().zip(&frames[cycle..]);
        let turns = 1 + pairs.take_while(|(a, b)| a.pc == b.pc && !b.is_kept).count() / cycle;
        (turns >= SHORTEST_FOLD + 2).then_some((cycle, turns))
    })
}

/// A function's name without its long template arguments.
pub(crate) fn shortened(name: &str) -> Cow<'_, str> {
    let (mut short, mut copied) = (String::new(), 0);
    let (mut depth, mut start) = (0, 0);
    for (index, character) in name.char_indices() {
        let before = &name[..index];
        let is_operator = before.trim_end_matches(['<', '>', '=']).ends_with("operator");
        match character {
            '<' if !is_operator => {
                start = if depth == 0 { index + 1 } else { start };
                depth += 1;
            }
            '>' if depth > 0 && !is_operator && !before.ends_with('-') => {
                depth -= 1;
                // Rust's `<Type as Trait>::method` begins with what matters most.
                if depth == 0 && start > 1 && index - start > LONGEST_ARGUMENTS {
                    short.extend([&name[copied..start], "…"]);
                    copied = index;
                }
            }
            _ => {}
        }
    }
    if copied == 0 { name.into() } else { (short + &name[copied..]).into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A letter is a place in the code, and a capital one is in a library.
    fn folded(stack: &str) -> Vec<(Range<usize>, Option<usize>)> {
        let outline = |(level, letter): (usize, u8)| Outline {
            pc: LoadAddress(letter.into()),
            is_library: letter.is_ascii_uppercase(),
            is_kept: level == 0,
        };
        let frames: Vec<_> = stack.bytes().enumerate().map(outline).collect();
        folds(&frames).into_iter().map(|fold| (fold.frames, fold.cycle)).collect()
    }

    #[test]
    fn the_innermost_frame_and_the_one_that_the_user_called_stay() {
        assert_eq!(folded("ABCDEf"), [(1..4, None)]);
        assert_eq!(folded("aBCd"), []);
        assert_eq!(folded("aBCD"), [(1..4, None)]);
        assert_eq!(folded("ABCDEF"), []);
    }

    #[test]
    fn a_recursion_keeps_its_first_and_last_turns() {
        assert_eq!(folded("xaaaaaam"), [(2..6, Some(1))]);
        assert_eq!(folded("abababababam"), [(2..8, Some(2))]);
        assert_eq!(folded(&"aBCDE".repeat(5)), [(1..5, None), (5..20, Some(5)), (21..25, None)]);
    }

    #[test]
    fn only_long_template_arguments_are_left_out() {
        let long = "std::basic_string<char, std::allocator<char> >";
        for (name, short) in [
            (format!("std::vector<{long}>::push_back"), "std::vector<…>::push_back"),
            (format!("max<int>::operator<< <{long}>"), "max<int>::operator<< <…>"),
            (format!("call<fn({long}) -> u8>"), "call<…>"),
        ] {
            assert_eq!(shortened(&name), short);
        }
    }
}
