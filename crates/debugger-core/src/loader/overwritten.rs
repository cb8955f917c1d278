//! Files that are overwritten in place while they are in use, as `cp` does.

use crate::Debugger;
use crate::target::Role;

impl Debugger {
    /// Stops reading the files that have been overwritten, and reads the program afresh if there is no
    /// process. Says whether there were any. This costs no system call, so it is done before each request.
    pub fn notice_overwritten_files(&mut self) -> bool {
        let (mut paths, mut is_program) = (Vec::new(), false);
        for loaded in self.target.modules.iter() {
            let found = loaded.module.take_overwritten_files();
            is_program |= loaded.role == Role::Executable && !found.is_empty();
            paths.extend(found);
        }
        let program = self.loader.program.clone().filter(|_| is_program && self.target.process.is_none());
        let outcome = match program.map(|program| self.load_program(&program)) {
            Some(Ok(())) => "the program has been read again",
            _ => "what had not yet been read from it is lost until \"run\" or \"file\"",
        };
        for path in &paths {
            self.warn(format!("{} has been overwritten, so {outcome}.", path.display()));
        }
        !paths.is_empty()
    }
}
