//! The numbers by which a client refers to frames and variables.

use crate::error::Result;

/// Things that hold until the program runs. No number is used twice, so an old one is never mistaken.
pub(super) struct Handles<T> {
    /// The number of the first item. The protocol keeps 0 for nothing.
    first: usize,
    items: Vec<T>,
}

impl<T> Default for Handles<T> {
    fn default() -> Self {
        Handles { first: 1, items: Vec::new() }
    }
}

impl<T: Clone> Handles<T> {
    pub(super) fn add(&mut self, item: T) -> usize {
        self.items.push(item);
        self.first + self.items.len() - 1
    }

    pub(super) fn get(&self, handle: usize) -> Result<T> {
        match handle.checked_sub(self.first) {
            Some(index) if index < self.items.len() => Ok(self.items[index].clone()),
            None if handle > 0 => bail!("The reference {handle} is stale: the program has run since."),
            _ => bail!("There is no reference {handle}."),
        }
    }

    pub(super) fn clear(&mut self) {
        self.first += self.items.len();
        self.items.clear();
    }
}
