//! Naming threads and frames, and the ones that commands act on.

use std::rc::Rc;

use scry_target_api::ThreadId;

use crate::stack::Frame;
use crate::{Debugger, Error, Result, ThreadNumber};

/// Names a frame until its thread is next resumed. Calls made by expressions do not count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FrameId {
    /// Its thread.
    pub thread: ThreadNumber,
    /// How many frames are inside it.
    pub level: usize,
    pub(crate) generation: u64,
}

/// One thread, for listing.
#[derive(Clone, Debug)]
pub struct ThreadInfo {
    /// Scry's number for it.
    pub number: ThreadNumber,
    /// The system's.
    pub id: ThreadId,
    /// The name that the user or the program gave it.
    pub name: Option<String>,
    /// Whether it is running.
    pub running: bool,
}

#[derive(Default)]
pub(crate) struct Selection {
    pub(crate) thread: Option<ThreadNumber>,
    pub(crate) level: usize,
    /// The place that a bare line number refers to, if not the selected frame's.
    pub(crate) source: Option<(std::path::PathBuf, u32)>,
}

impl Debugger {
    /// Every thread, by number.
    pub fn threads(&mut self) -> Result<Vec<ThreadInfo>> {
        self.refresh_threads()?;
        let (Some(process), Some(backend)) = (&self.target.process, &mut self.target.backend) else {
            return Ok(Vec::new());
        };
        let threads = process.threads.iter().map(|thread| ThreadInfo {
            number: thread.number,
            id: thread.id,
            name: thread.name.clone().or_else(|| backend.thread_name(thread.id)),
            running: thread.control.running,
        });
        Ok(threads.collect())
    }

    /// One thread.
    pub fn thread(&mut self, number: ThreadNumber) -> Result<ThreadInfo> {
        let thread = self.target.thread(number)?;
        let (id, running, name) = (thread.id, thread.control.running, thread.name.clone());
        let name = name.or_else(|| self.backend()?.thread_name(id));
        Ok(ThreadInfo { number, id, name, running })
    }

    /// The thread that commands act on.
    pub fn selected_thread(&self) -> Option<ThreadNumber> {
        self.selection.thread.filter(|&number| self.target.thread(number).is_ok())
    }

    /// Makes commands act on the innermost frame of a thread.
    pub fn select_thread(&mut self, number: ThreadNumber) -> Result<()> {
        if self.target.thread(number).is_err() {
            self.refresh_threads()?;
        }
        self.target.thread(number)?;
        self.selection = Selection { thread: Some(number), ..Selection::default() };
        Ok(())
    }

    /// Gives a thread a name of the user's, or with `None` its own name back.
    pub fn rename_thread(&mut self, number: ThreadNumber, name: Option<String>) -> Result<()> {
        self.target.thread_mut(number)?.name = name;
        Ok(())
    }

    /// The frame that commands act on.
    pub fn selected_frame(&self) -> Result<FrameId> {
        self.frame_id(self.selected_thread().ok_or(Error::NoStack)?, self.selection.level)
    }

    /// Makes commands act on a frame and its thread.
    pub fn select_frame(&mut self, id: FrameId) -> Result<()> {
        self.frame(id)?;
        if (self.selection.thread, self.selection.level) != (Some(id.thread), id.level) {
            self.selection = Selection { thread: Some(id.thread), level: id.level, source: None };
        }
        Ok(())
    }

    /// Names a frame of a stopped thread, without checking that the stack is that deep.
    pub fn frame_id(&self, thread: ThreadNumber, level: usize) -> Result<FrameId> {
        if self.target.thread(thread)?.control.running {
            return Err(Error::Running);
        }
        self.paused_frame_id(thread, level)
    }

    /// The same for a thread that counts as running, but is paused while the engine looks at it.
    pub(crate) fn paused_frame_id(&self, thread: ThreadNumber, level: usize) -> Result<FrameId> {
        Ok(FrameId { thread, level, generation: self.target.thread(thread)?.generation })
    }

    /// Fails unless `id` still names what it did.
    pub(crate) fn check_frame(&self, id: FrameId) -> Result<()> {
        match self.target.thread(id.thread) {
            Ok(thread) if thread.generation == id.generation => Ok(()),
            _ => Err(Error::StaleFrame),
        }
    }

    pub(crate) fn frame(&mut self, id: FrameId) -> Result<Rc<Frame>> {
        self.check_frame(id)?;
        let frame = self.target.frame(id.thread, id.level)?;
        frame.ok_or_else(|| Error::Other(format!("No frame at level {}.", id.level)))
    }
}
