//! Which code a step stops in.

use std::path::Path;

use regex_lite::Regex;
use scry_symbols::Subprogram;

use super::Place;
use crate::provenance::home_of;
use crate::target::Target;
use crate::{LoadAddress, Provenance, Settings};

/// Code that `step` is to treat as `next` does. With both patterns, a function must match both.
#[derive(Clone, Debug)]
pub struct Skip {
    /// For the function's qualified name.
    pub function: Option<Regex>,
    /// For the path of its source file.
    pub file: Option<Regex>,
}

impl Skip {
    fn covers(&self, name: Option<&str>, file: &Path) -> bool {
        self.function.as_ref().is_none_or(|pattern| name.is_some_and(|name| pattern.is_match(name)))
            && self.file.as_ref().is_none_or(|pattern| pattern.is_match(&file.to_string_lossy()))
    }
}

/// What a step does with a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Interest {
    Stop,
    /// It does not stop there, but does in any of the user's code that the function calls.
    Through,
    /// It stops neither there nor in anything that the function calls.
    Over,
}

/// How one step judges functions.
#[derive(Clone, Copy)]
pub(super) struct Judge {
    /// False if the user wants to see libraries, or is in one already.
    pub(super) hides_libraries: bool,
    /// False if the user is in skipped code already.
    pub(super) obeys_skips: bool,
}

impl Judge {
    /// The judge for a step that starts `depth` inlined calls deep at `place`.
    pub(super) fn starting_at(settings: &Settings, place: &Place, depth: usize) -> Judge {
        let only = |hides_libraries, obeys_skips| {
            Judge { hides_libraries, obeys_skips }.of(settings, place, depth) == Interest::Stop
        };
        // Code with no lines at all is no library that the user has chosen to be in.
        let is_nowhere = place.row.is_none() && !place.is_in_system_library();
        Judge {
            hides_libraries: !settings.step_into_system_code && (is_nowhere || only(true, false)),
            obeys_skips: is_nowhere || only(false, true),
        }
    }

    /// The place at `address`. A system library's debug file is not opened just to learn that it is one.
    pub(super) fn look_at(self, target: &Target, address: LoadAddress) -> Place {
        let unread = Place::unread(target, address);
        if self.hides_libraries && unread.is_in_system_library() {
            unread
        } else {
            Place::at(target, address)
        }
    }

    /// For the function that is `depth` inlined calls deep at `place`.
    pub(super) fn of(self, settings: &Settings, place: &Place, depth: usize) -> Interest {
        if self.hides_libraries && place.is_in_system_library() {
            return Interest::Through;
        }
        let function = place.subprogram(depth);
        self.of_function(settings, function, home_of(function, place.position(depth)))
    }

    pub(super) fn of_function(
        self,
        settings: &Settings,
        function: Option<&Subprogram>,
        home: Option<&Path>,
    ) -> Interest {
        let Some(home) = home else { return Interest::Through };
        let name = function.map(|function| function.qualified_name.as_str());
        if self.obeys_skips && settings.skips.iter().any(|skip| skip.covers(name, home)) {
            Interest::Over
        } else if self.hides_libraries && Provenance::of_file(home) == Provenance::System {
            Interest::Through
        } else {
            Interest::Stop
        }
    }

    /// The outermost depth, from `from` inwards, at which a step stops.
    pub(super) fn first_stop(self, settings: &Settings, place: &Place, from: usize) -> Option<usize> {
        let mut judged = (from..=place.inlined.len()).map(|depth| (depth, self.of(settings, place, depth)));
        let (depth, interest) = judged.find(|&(_, interest)| interest != Interest::Through)?;
        (interest == Interest::Stop).then_some(depth)
    }

    /// The innermost depth, from `from` outwards, at which a step stops.
    pub(super) fn last_stop(self, settings: &Settings, place: &Place, from: usize) -> Option<usize> {
        (0..=from).rfind(|&depth| self.of(settings, place, depth) == Interest::Stop)
    }
}
